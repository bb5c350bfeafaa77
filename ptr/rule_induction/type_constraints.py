"""Inferring type constraints that generalize to unseen texts."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from ptr.schema.documents import Example

_MAX_EXCLUDED_FRACTION = 0.02
_MIN_TEXT_COUNTS = (3, 5, 10, 20, 50)
_MIN_CONSTRAINED_FRACTION = 0.25
_MIN_TEXT_COUNT_IF_ATYPICAL = 20

type LabelRole = tuple[str, str]
"""A label, and "subject" or "object"."""


def infer_type_constraints(examples: Sequence[Example]) -> dict[LabelRole, list[str]]:
    """Return the allowed entity types of each label and role that can be constrained.

    A few texts may have the same type by chance. So the number of texts that a constraint needs
    is raised until leave-one-out validation excludes under 2% of `examples`. The unit that is
    left out is a text, because the examples of one text are correlated.
    """
    statistics: dict[LabelRole, _TypeStatistics] = defaultdict(_TypeStatistics)
    canonical_types: dict[str, str] = {}
    for index, example in enumerate(examples):
        for role, mention in example.to_pair().mentions.items():
            if mention.type:
                canonical_types.setdefault(type_ := mention.type.casefold(), mention.type)
                statistics[str(example.relation), role].add_example(type_, example.text, index)
    for min_text_count in _MIN_TEXT_COUNTS:
        selected = {key: s for key, s in statistics.items() if s.can_constrain(min_text_count)}
        excluded = {i for each in statistics.values() for i in each.find_excluded(min_text_count)}
        excluded |= {i for each in selected.values() for i in each.find_singletons()}
        # Where most roles have varied types, the few that have not yet varied are likely to.
        is_typical = len(selected) >= _MIN_CONSTRAINED_FRACTION * len(statistics)
        is_supported = is_typical or min_text_count >= _MIN_TEXT_COUNT_IF_ATYPICAL
        if is_supported and len(excluded) < _MAX_EXCLUDED_FRACTION * len(examples):
            return {
                key: sorted(canonical_types[type_] for type_ in each.by_type)
                for key, each in selected.items()
            }
    return {}


class _TypeStatistics:
    """The example indices of one label and role, by entity type and text."""

    def __init__(self) -> None:
        self.by_type: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._counts_by_text: Counter[str] = Counter()

    def add_example(self, type_: str, text: str, index: int) -> None:
        self.by_type[type_][text].append(index)
        self._counts_by_text[text] += 1

    def can_constrain(self, min_text_count: int, held_out: str | None = None) -> bool:
        """Whether there are enough texts besides `held_out`, and almost no singleton types."""
        counts = self._counts_by_text
        text_count = len(counts) - (held_out is not None)
        example_count = counts.total() - (0 if held_out is None else counts[held_out])
        type_count = sum(len(by_text) > (held_out in by_text) for by_text in self.by_type.values())
        # The more types are observed, the more likely it is that others exist.
        return (
            text_count >= min_text_count * type_count**2
            and len(self.find_singletons(held_out)) < _MAX_EXCLUDED_FRACTION * example_count
        )

    def find_singletons(self, held_out: str | None = None) -> list[int]:
        """Return the indices whose type occurs in only one text besides `held_out`."""
        return [
            index
            for by_text in self.by_type.values()
            if len(texts := [text for text in by_text if text != held_out]) == 1
            for index in by_text[texts[0]]
        ]

    def find_excluded(self, min_text_count: int) -> list[int]:
        """Return the indices that a constraint inferred without their text would exclude."""
        return [
            index
            for by_text in self.by_type.values()
            if len(by_text) == 1
            for text, indices in by_text.items()
            if self.can_constrain(min_text_count, held_out=text)
            for index in indices
        ]
