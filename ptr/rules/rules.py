"""Rules: each label as a conjunction of sub-prompts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ptr.rules.files import find_rule_file, read_rule_file
from ptr.rules.template import TemplateSegment, parse_hypothesis, parse_template
from ptr.utils import limits
from ptr.utils.errors import (
    LabelError,
    RulesError,
    add_error_location,
    suggest_closest_name,
    truncate_repr,
)
from ptr.utils.type_names import fold_type_name

EMPTY_WORD = ""
"""Pads a phrase that is shorter than its sub-prompt. The model learns it like any other word."""

_TYPE_KEYS = ("subject_types", "object_types")
_RESERVED_KEYS = (*_TYPE_KEYS, "inverse", "group")


@dataclass(frozen=True)
class Rule:
    phrases: dict[str, tuple[str, ...]]
    """The words of each sub-prompt."""
    subject_types: frozenset[str]
    """Case-folded. Empty means any type."""
    object_types: frozenset[str]
    inverse: str | None
    group: str
    hypothesis: tuple[TemplateSegment, ...] = field(compare=False)
    """The hypothesis for an entailment model. No trained model depends on it."""

    def allows_types(self, subject_type: str | None, object_type: str | None) -> bool:
        sides = ((subject_type, self.subject_types), (object_type, self.object_types))
        return all(
            not actual or not allowed or fold_type_name(actual) in allowed
            for actual, allowed in sides
        )


class Rules:
    """A validated template and its rules. `table` has the shape of a rule file."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        from ptr.rules.schema import RulesTable, validate_rules_table

        self._table = validate_rules_table(RulesTable, table)
        self.template: str = table["template"]
        self.negative: str | None = table.get("negative")
        with add_error_location("template"):
            self.segments = parse_template(self.template)
            self.sub_prompts = [
                segment.value for segment in self.segments if segment.kind == "sub_prompt"
            ]
            for name in set(self.sub_prompts) & set(_RESERVED_KEYS):
                raise RulesError(f"[{name}] is a reserved key of a rule. Rename the sub-prompt.")
        rule_count, fix = len(self._table["rules"]), "Merge labels, or train several models."
        limits.check_size("[rules]", rule_count, "rules", limits.MAX_RULE_COUNT, fix)
        self._rules = dict(self._parse_rules())
        self.labels = list(self._rules)
        self._check_labels()
        self._check_inverses()

    @classmethod
    def load(cls, name_or_path: str | Path) -> Rules:
        """Load a built-in rule file by name, or any other by path."""
        path = find_rule_file(name_or_path)
        table = read_rule_file(path)
        with add_error_location(path):
            return cls(table)

    def check_matches_model(self, trained_rules: Rules, model_name: str) -> None:
        if self != trained_rules:
            raise RulesError(
                f"{model_name} was trained with other rules. Omit `rules` to use its own, or "
                "train with the new ones."
            )

    def to_dict(self) -> dict[str, Any]:
        return self._table

    def __getitem__(self, label: str) -> Rule:
        return self._rules[label]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rules) and (self.segments, self.negative, self._rules) == (
            other.segments,
            other.negative,
            other._rules,
        )

    @cached_property
    def fields(self) -> frozenset[str]:
        """The fields that the template requires of an example."""
        return frozenset(
            segment.value
            for segment in self.segments
            if segment.kind == "field" and not segment.fallback
        )

    @cached_property
    def has_entity_fields(self) -> bool:
        return self.fields >= {"subject", "object"}

    @cached_property
    def relations(self) -> list[str]:
        """All labels except the negative label."""
        return [label for label in self.labels if label != self.negative]

    @cached_property
    def constrained_types(self) -> dict[str, str]:
        """The entity types that any rule lists, by case-folded name."""
        entries = self._table["rules"].values()
        names = [name for entry in entries for key in _TYPE_KEYS for name in entry.get(key, [])]
        return {fold_type_name(name): name.strip() for name in names}

    @cached_property
    def mask_counts(self) -> dict[str, int]:
        """The number of masks of each sub-prompt."""
        rules = self._rules.values()
        return {name: max(len(rule.phrases[name]) for rule in rules) for name in self.sub_prompts}

    @cached_property
    def mask_names(self) -> list[str]:
        """The sub-prompt that each mask belongs to."""
        return [name for name, mask_count in self.mask_counts.items() for _ in range(mask_count)]

    @cached_property
    def mask_words(self) -> list[list[str]]:
        """The candidate words of each mask. Saved weights depend on this order."""
        return [
            sorted(set(words))
            for words in zip(*map(self.get_label_words, self.labels), strict=True)
        ]

    def get_label_words(self, label: str) -> list[str]:
        """Return the word of `label` at each mask."""
        words: list[str] = []
        for name, mask_count in self.mask_counts.items():
            phrase = self[label].phrases[name]
            words += [*phrase, *[EMPTY_WORD] * (mask_count - len(phrase))]
        return words

    def render_template(self, label: str, fields: Mapping[str, str] | None = None) -> str:
        """Render the template for `label`. Fields absent from `fields` stay in braces."""
        return self._render(self.segments, label, fields)

    def render_hypothesis(self, label: str, fields: Mapping[str, str]) -> str:
        return self._render(self[label].hypothesis, label, {**fields, "text": ""})

    def _render(
        self, segments: Sequence[TemplateSegment], label: str, fields: Mapping[str, str] | None
    ) -> str:
        parts = []
        for segment in segments:
            if segment.kind == "sub_prompt":
                value = " ".join(self[label].phrases[segment.value])
            elif segment.kind == "field":
                default = (
                    segment.fallback if fields and segment.fallback else f"{{{segment.value}}}"
                )
                value = (fields or {}).get(segment.value, default)
            else:
                value = segment.value
            parts.append(segment.leading_space + value if value else "")
        return "".join(parts).strip()

    def accepts_type(self, entity_type: str | None) -> bool:
        """Whether any relation allows an entity of `entity_type`."""
        rules = [self[label] for label in self.relations]
        return any(
            rule.allows_types(entity_type, None) or rule.allows_types(None, entity_type)
            for rule in rules
        )

    def find_label(self, label: str) -> str | None:
        """Return the rule label that matches a `label` from the data, if any."""
        if label in self._rules:
            return label
        if label == "NA" and self.negative is not None:
            return self.negative
        matches = [name for name in self.labels if name.casefold() == label.casefold()]
        return matches[0] if len(matches) == 1 else None

    def resolve_label(self, label: str) -> str:
        """Like `find_label`, but raise `LabelError` if no rule matches."""
        if rule_label := self.find_label(label):
            return rule_label
        raise LabelError(
            f"no rule has the label {truncate_repr(label)}. "
            f"{suggest_closest_name(label, self.labels)} "
            "Correct the label, or add a rule for it."
        )

    def _parse_rules(self) -> Iterator[tuple[str, Rule]]:
        from ptr.rules.schema import create_rule_model
        from ptr.utils.validation import validate_table

        rule_model = create_rule_model(tuple(self.sub_prompts))
        for label, entry in self._table["rules"].items():
            with add_error_location(f"rule {label!r}"):
                if not label or label != label.strip():
                    raise RulesError("a label cannot be empty, or begin or end with a space.")
                options = validate_table(rule_model, entry, RulesError)
                hypothesis = self.segments
                if "hypothesis" in entry and "hypothesis" not in self.sub_prompts:
                    hypothesis = parse_hypothesis(entry["hypothesis"], self.segments)
            rule = Rule(
                phrases={name: tuple(entry[name].split()) for name in self.sub_prompts},
                subject_types=_normalize_types(options.subject_types),
                object_types=_normalize_types(options.object_types),
                inverse=options.inverse or None,
                group=options.group or label,
                hypothesis=hypothesis,
            )
            yield label, rule

    def _check_labels(self) -> None:
        if len(self.labels) < 2:
            raise RulesError(f"expected at least two rules, found {len(self.labels)}.")
        labels_by_words: dict[tuple[str, ...], str] = {}
        for label in self.labels:
            first_label = labels_by_words.setdefault(tuple(self.get_label_words(label)), label)
            if first_label != label:
                raise RulesError(
                    f"the rules {first_label!r} and {label!r} have the same words, so the model "
                    "cannot distinguish them. Change a phrase of one."
                )
        if self.negative is None:
            return
        self._check_has_rule(self.negative, "the negative label")
        if self[self.negative].subject_types or self[self.negative].object_types:
            raise RulesError(
                "the negative label must allow every pair. Remove its types.",
                f"rule {self.negative!r}",
            )

    def _check_has_rule(self, label: str, role: str, location: str | None = None) -> None:
        if label not in self._rules:
            raise RulesError(
                f"{role} {label!r} has no rule. {suggest_closest_name(label, self.labels)}",
                location,
            )

    def _check_inverses(self) -> None:
        for label, rule in self._rules.items():
            if rule.inverse is None:
                continue
            location = f"rule {label!r}"
            self._check_has_rule(rule.inverse, "its inverse", location)
            if (double_inverse := self[rule.inverse].inverse) not in (None, label):
                raise RulesError(
                    f"its inverse is {rule.inverse!r}, whose inverse is {double_inverse!r}. "
                    "Inverses must be mutual: correct one of the two.",
                    location,
                )


def _normalize_types(entity_types: list[str]) -> frozenset[str]:
    return frozenset(map(fold_type_name, entity_types))
