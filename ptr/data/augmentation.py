"""Additional training pairs: the inverses that the rules imply, and synthetic negatives."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ptr.data.gazetteer import Gazetteer
from ptr.data.pairing import generate_pairs
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair, Context, Document, Mention, Relation

_MAX_DISTRACTORS = 3
_MIN_CONTENT_WORD_LENGTH = 5
_WORD = re.compile(r"[^\W_]+(?:[.'-][^\W_]+)*")


def generate_inverse_pairs(pairs: Sequence[CandidatePair], rules: Rules) -> list[CandidatePair]:
    """Return the swapped pairs that the rules imply, unless their prompt is already labeled."""

    def get_prompt_fields(pair: CandidatePair) -> tuple[str | None, ...]:
        return tuple(map(pair.get_template_fields().get, rules.fields))

    labeled_prompts = set(map(get_prompt_fields, pairs))
    inverses = []
    for pair in pairs:
        # Pairing has already given a document's pairs their inverse labels.
        if not pair.is_from_document and (label := rules[pair.labels[0]].inverse):
            swapped = replace(pair, subject=pair.object, object=pair.subject, labels=(label,))
            fields = get_prompt_fields(swapped)
            is_new = None not in fields and fields not in labeled_prompts
            if is_new and rules[label].allows_types(*swapped.types):
                inverses.append(swapped)
    return inverses


def generate_synthetic_negatives(
    pairs: Sequence[CandidatePair], rules: Rules
) -> list[CandidatePair]:
    """Treat each text as a document, and return its unannotated pairs.

    The document has the mentions of all of the text's pairs, and a few distractors. Without
    those, a model would learn that any two entities of the right types are related.
    """
    pairs_by_text = defaultdict(list)
    for pair in pairs:
        pairs_by_text[pair.context.text].append(pair)
    terms = [
        (pair.context.text[mention.start : mention.end], mention.type)
        for pair in pairs
        for mention in pair.mentions.values()
    ]
    gazetteer, types = Gazetteer(terms), sorted({type_ for _, type_ in terms if type_})
    negatives = []
    for text, group in pairs_by_text.items():
        by_offsets = {each.offsets: each for pair in group for each in pair.mentions.values()}
        indices = {offsets: index for index, offsets in enumerate(by_offsets)}
        relations = tuple(
            Relation(indices[pair.subject.offsets], indices[pair.object.offsets], pair.labels[0])
            for pair in group
            if pair.subject and pair.object
        )
        mentions = _add_distractors(text, list(by_offsets.values()), gazetteer, types)
        document = Document(group[0].id, text, mentions, relations, group[0].source)
        # A negative keeps the full text. Otherwise its length would reveal its label.
        context = Context(text)
        for pair in generate_pairs([document], rules):
            if pair.is_implicit_negative:
                subject, object_ = (m.shift(pair.context.start) for m in pair.mentions.values())
                negatives.append(replace(pair, context=context, subject=subject, object=object_))
    return negatives


def _add_distractors(
    text: str, mentions: list[Mention], gazetteer: Gazetteer, types: list[str]
) -> tuple[Mention, ...]:
    """Prefer the entities of other texts, then names and numbers, then one content word."""
    generator, original_count = random.Random(text), len(mentions)
    # Another mention of a related entity may well have the same relation.
    names = {text[mention.start : mention.end].casefold() for mention in mentions}

    def add_candidates(candidates: list[Mention], max_distractors: int) -> None:
        for candidate in generator.sample(candidates, len(candidates)):
            start, end = candidate.offsets
            overlaps = any(start < other.end and other.start < end for other in mentions)
            is_full = len(mentions) - original_count >= max_distractors
            if not (is_full or overlaps or text[start:end].casefold() in names):
                # A missing type would reveal that the mention is a distractor.
                type_ = candidate.type or (generator.choice(types) if types else None)
                mentions.append(Mention(start, end, type_))

    add_candidates(gazetteer.find_mentions(text), _MAX_DISTRACTORS)
    add_candidates(find_names_and_numbers(text), _MAX_DISTRACTORS)
    words = (match for match in _WORD.finditer(text) if len(match[0]) >= _MIN_CONTENT_WORD_LENGTH)
    add_candidates([Mention(*word.span()) for word in words], 1)
    return tuple(mentions)


def find_names_and_numbers(text: str) -> list[Mention]:
    """Find runs of words that begin with a capital or a digit, except the first word alone."""
    runs: list[Mention] = []
    for match in _WORD.finditer(text):
        if match[0][0].isupper() or match[0][0].isdigit():
            extends_run = runs and text[runs[-1].end : match.start()].isspace()
            runs.append(Mention(runs.pop().start if extends_run else match.start(), match.end()))
    first_word = _WORD.search(text)
    return [run for run in runs if first_word and run.offsets != first_word.span()]
