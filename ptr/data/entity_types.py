"""Entity types: mapping their names to a model's, and the labels that they allow."""

from collections.abc import Iterable, Mapping

from ptr.rules import Rules
from ptr.schema.documents import CandidatePair
from ptr.utils.diagnostics import Diagnostics
from ptr.utils.errors import LabelError
from ptr.utils.type_names import fold_type_name

_SYNONYMS = (
    ("per", "person", "peop", "people", "pers", "persons", "human"),
    ("org", "organization", "organisation", "company", "institution"),
    ("loc", "location", "place", "gpe", "city", "town", "country"),
    ("misc", "miscellaneous"),
)
"""Names for the types of the default entity tagger, the closest first."""

type LabelMask = tuple[bool, ...]
"""Whether each label is allowed, in the order of `Rules.labels`."""


def get_type_synonyms(type_: str) -> tuple[str, ...]:
    """Return () for a type that the default entity tagger does not recognize."""
    return next((names for names in _SYNONYMS if type_.casefold() in names), ())


class TypeMapper:
    """Renames entity types to those of `rules` and of the training set."""

    def __init__(
        self, rules: Rules, training_types: Iterable[str], type_map: Mapping[str, str]
    ) -> None:
        self.known_types = rules.constrained_types | {fold_type_name(t): t for t in training_types}
        self._type_map = {fold_type_name(old): new for old, new in type_map.items()}

    def map_type(self, type_: str | None) -> str | None:
        if type_ is None:
            return None
        type_ = self._type_map.get(fold_type_name(type_), type_)
        synonyms = get_type_synonyms(type_)
        # A city is a location but not a country, so only a general name maps to a specific one.
        if type_.casefold() in ("city", "town", "country"):
            synonyms = synonyms[: synonyms.index("city")]
        names = (fold_type_name(type_), *synonyms)
        return next((self.known_types[name] for name in names if name in self.known_types), type_)


def compute_label_masks(
    pairs: Iterable[CandidatePair],
    rules: Rules,
    use_types: bool,
    diagnostics: Diagnostics | None = None,
) -> list[LabelMask]:
    """Return the labels that each pair's entity types allow: all of them unless `use_types`."""
    masks_by_types: dict[tuple[str | None, str | None], LabelMask] = {}
    masks = []
    for pair in pairs:
        types = pair.types if use_types else (None, None)
        if types not in masks_by_types:
            mask = masks_by_types[types] = tuple(
                rules[x].allows_types(*types) for x in rules.labels
            )
            if not any(mask):
                raise LabelError(
                    f"no rule allows the types {types[0]} and {types[1]}. Add them to a rule, or "
                    "add a negative rule.",
                    pair.source,
                )
            # A document often has entities of types that no relation takes.
            is_expected = pair.is_from_document or pair.is_implicit_negative
            is_expected |= all(t.casefold() in rules.constrained_types for t in types if t)
            if diagnostics and sum(mask) == 1 and rules.negative and not is_expected:
                diagnostics.warn_once(
                    types,
                    f"{pair.source}: pairs of the types {types[0]} and {types[1]} can only be "
                    f"{rules.negative}. If that is not intended, spell the types as the rules do.",
                )
        masks.append(masks_by_types[types])
    return masks
