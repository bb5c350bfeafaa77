"""Drafting rules: phrases from label names and entity types, and inferred type constraints."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from ptr.data.languages import ENGLISH, find_dominant_language, measure_languages
from ptr.data.pairing import UNANNOTATED_LABEL
from ptr.rule_induction.label_names import (
    assign_type_words,
    find_inverses,
    find_negative,
    is_reversed,
    split_label,
    strip_direction,
)
from ptr.rule_induction.predicates import MAX_PHRASE_LENGTH, generate_predicates
from ptr.rule_induction.type_constraints import infer_type_constraints
from ptr.rule_induction.wording import Wording, get_wording
from ptr.rules import Rules
from ptr.schema.documents import Example
from ptr.utils.errors import ArgumentError, LabelError, suggest_closest_name, truncate_repr

_DEFAULT_NEGATIVE = "no_relation"
_ROLES = ("subject", "object")
_STOP_WORDS = frozenset(("a", "an", "and", "or", "the", "is", "was", "has", "of"))

type Entries = dict[str, dict[str, Any]]


def draft_rules(
    examples: Sequence[Example],
    negative: str | None = None,
    symmetric: Collection[str] = (),
    label_names: Mapping[str, str] | None = None,
) -> Rules:
    """Draft a rule for each label. The labels in `symmetric` become their own inverse.

    A label in `label_names` gets its phrase from that name.
    """
    labels = sorted({str(example.relation) for example in examples})
    has_pairs = all(example.subject for example in examples)
    negative = _resolve_negative(labels, negative, has_pairs)
    by_label = defaultdict(list)
    for example in sorted(examples, key=lambda example: str(example.relation)):
        if negative is None or example.relation not in (negative, UNANNOTATED_LABEL):
            by_label[str(example.relation)].append(example)
    if len(by_label) + bool(negative) < 2:
        raise LabelError(
            f"expected examples of at least {'one relation' if negative else 'two labels'}, found "
            f"{truncate_repr(labels)}. Label more examples."
        )
    if symmetric and not has_pairs:
        raise ArgumentError(
            "`symmetric` needs examples with a subject and an object, found texts without them. "
            "Omit it."
        )
    language = find_dominant_language(measure_languages(example.text for example in examples))
    wording = get_wording(language)
    if has_pairs:
        symmetric = {_resolve_symmetric(name, by_label, str(negative)) for name in symmetric}
        word, predicate = wording.entity_word, wording.negative_predicate
        entries = {str(negative): {"subject": word, "predicate": predicate, "object": word}}
        entries |= _build_relation_entries(by_label, symmetric, wording)
        needs_types = _needs_types(by_label, entries)
        template = wording.typed_template if needs_types else wording.pair_template
    else:
        entries = {label: {} for label in [*filter(None, [negative]), *by_label]}
        template = wording.text_template
    names = {label: (label_names or {}).get(label, label) for label in entries}
    needs_verb = has_pairs and language == ENGLISH
    _add_phrases(entries, "predicate" if has_pairs else "topic", names, needs_verb)
    return Rules(
        {"template": template, **({"negative": negative} if negative else {}), "rules": entries}
    )


def _resolve_negative(labels: list[str], requested: str | None, has_pairs: bool) -> str | None:
    detected = find_negative(labels)
    if requested is None:
        return (detected or _DEFAULT_NEGATIVE) if has_pairs else None
    if matches := [label for label in labels if label.casefold() == requested.casefold()]:
        return matches[0]
    if detected not in (None, UNANNOTATED_LABEL):
        raise ArgumentError(
            f"`negative` is {requested!r}, but no example has that label. "
            f"{suggest_closest_name(requested, [detected])}"
        )
    return requested


def _resolve_symmetric(name: str, relations: Collection[str], negative: str) -> str:
    for label in relations:
        if label.casefold() == name.casefold():
            return label
    is_negative = name.casefold() == negative.casefold()
    problem = "is the negative label" if is_negative else "no example has as its label"
    raise ArgumentError(
        f"`symmetric` lists {name!r}, which {problem}. {suggest_closest_name(name, relations)}"
    )


def _build_relation_entries(
    by_label: Mapping[str, list[Example]], symmetric: Collection[str], wording: Wording
) -> Entries:
    all_examples = [example for examples in by_label.values() for example in examples]
    # With both orders as evidence, the two roles of a symmetric label get the same constraint.
    swapped_examples = [
        replace(example, subject=example.object, object=example.subject)
        for example in all_examples
        if example.relation in symmetric
    ]
    constraints = infer_type_constraints([*all_examples, *swapped_examples])
    inverses = {
        label: inverse
        for label, inverse in find_inverses(all_examples).items()
        if inverse not in symmetric
    } | {label: label for label in symmetric}
    type_words = assign_type_words(t for role in _ROLES for t in _list_types(all_examples, role))
    entries: Entries = {}
    for label, examples in by_label.items():
        entry: dict[str, Any] = {
            "subject": split_label(label)[0],
            "predicate": None,
            "object": None,
        }
        for role in _ROLES:
            counts = Counter(type_words[type_] for type_ in _list_types(examples, role))
            word = max(sorted(counts), key=counts.__getitem__, default=entry[role])
            entry[role] = wording.type_words.get(word, word) or wording.entity_word
        entry |= {f"{r}_types": constraints[label, r] for r in _ROLES if (label, r) in constraints}
        if label in inverses:
            entry["inverse"] = inverses[label]
        if strip_direction(label) != label:
            entry["group"] = strip_direction(label)
        entries[label] = entry
    return entries


def _list_types(examples: list[Example], role: str) -> list[str]:
    return [type_ for example in examples if (type_ := getattr(example, role).type)]


def _needs_types(by_label: Mapping[str, list[Example]], entries: Entries) -> bool:
    """Whether any role has entity types but no type constraint."""
    return any(
        f"{role}_types" not in entries[label] and _list_types(examples, role)
        for label, examples in by_label.items()
        for role in _ROLES
    )


def _add_phrases(
    entries: Entries, sub_prompt: str, names: Mapping[str, str], needs_verb: bool
) -> None:
    """Set a unique phrase for each entry that lacks one for `sub_prompt`."""
    used_phrases = {entry.get(sub_prompt) for entry in entries.values()}
    # "member of" has no other phrase than the one that "member of sports team" prefers too.
    for label in sorted(entries, key=lambda label: len(split_label(names[label])[1])):
        if entries[label].get(sub_prompt) is None:
            phrases = map(" ".join, _generate_phrases(names[label], needs_verb))
            entries[label][sub_prompt] = next(p for p in phrases if p not in used_phrases)
            used_phrases.add(entries[label][sub_prompt])


def _generate_phrases(name: str, needs_verb: bool) -> Iterator[list[str]]:
    """Yield candidate phrases for the label `name`, in order of preference."""
    subject_type, words = split_label(name)
    if needs_verb:
        # In Cause-Effect(e1,e2), the last word is the role of e2.
        if (is_swapped := is_reversed(name)) is not None and words[-1].isalpha():
            yield ["is", words[-1], "of"] if is_swapped else ["has", words[-1]]
        yield from generate_predicates(words)
        yield from generate_predicates([*filter(None, [subject_type]), *words])
    if is_reversed(name):
        words = words[::-1]
    if len(words) > MAX_PHRASE_LENGTH:
        words = [word for word in words if word not in _STOP_WORDS] or words
    yield words[:MAX_PHRASE_LENGTH]
    yield words[-MAX_PHRASE_LENGTH:]
    prefix = words[: MAX_PHRASE_LENGTH - 1]
    if subject_type:
        yield [*prefix, subject_type]
    yield from ([*prefix, str(number)] for number in count(2))
