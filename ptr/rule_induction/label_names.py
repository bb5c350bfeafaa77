"""Inferring from labeled data each label's spelling, words and inverse, and the negative label."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from more_itertools import map_reduce

from ptr.schema.documents import Example
from ptr.utils.errors import FileError, truncate_repr
from ptr.utils.file_io import read_json

_NEGATIVE_NAMES = (
    *("no relation", "norelation", "no rel", "na", "n a", "none", "unrelated", "not related"),
    *("negative", "null", "nil", "other", "o"),
)
_DIRECTION = re.compile(r"\s*\(e([12]), ?e[12]\)$", re.IGNORECASE)
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?<!Sub)(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SEPARATOR = re.compile(r"[\s_\-./:,;|()\[\]{}<>\"'&=^\\]+")
_ABBREVIATIONS = {
    **{"per": "person", "pers": "person", "peop": "person", "org": "organization"},
    **{"loc": "location", "misc": "thing", "num": "number"},
}
_GENERIC_TYPE_WORDS = ("entity", "mention", "name", "type")
_LABEL_NAMES_FILE = "rel_info.json"
_MIN_INVERSE_PAIR_COUNT = 3


def read_label_names(input_path: str | Path) -> dict[str, str]:
    """Read the names of labels such as P17 from the file that DocRED has beside its data."""
    directory = Path(input_path) if Path(input_path).is_dir() else Path(input_path).parent
    path = directory / _LABEL_NAMES_FILE
    names = read_json(path) if path.is_file() else {}
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise FileError(
            f'expected label names such as {{"P17": "country"}}, found {truncate_repr(names)}. '
            "Correct the file, or remove it.",
            path,
        )
    return {label: name for label, name in names.items() if name.strip()}


def split_words(name: str) -> list[str]:
    """Return the lowercase words of `name`, or its separators if it has nothing else."""
    words = _SEPARATOR.split(_CAMEL_CASE_BOUNDARY.sub(" ", name).lower())
    return [word for word in words if word] or name.split()


def get_type_word(entity_type: str) -> str:
    """Return the last word of `entity_type` that says something: "person" for Person-Name."""
    words = split_words(entity_type)
    word = next((word for word in reversed(words) if word not in _GENERIC_TYPE_WORDS), words[-1])
    return _ABBREVIATIONS.get(word, word)


def assign_type_words(entity_types: Iterable[str]) -> dict[str, str]:
    """Give each type a word of its own. Types that differ only in case are one type."""
    spellings = map_reduce(sorted(set(entity_types)), str.casefold)
    word_counts = Counter(get_type_word(first) for first, *_ in spellings.values())
    words: dict[str, str] = {}
    for first, *others in spellings.values():
        parts = split_words(first)
        specific_parts = [part for part in parts if part not in _GENERIC_TYPE_WORDS]
        candidates = [get_type_word(first), *reversed(specific_parts), "-".join(parts)]
        if len(parts) > 1 and word_counts[candidates[0]] > 1:
            candidates = [word for word in candidates if word not in word_counts]
        candidates = [word for word in candidates if word not in words.values()]
        word = next(iter(candidates), f"{parts[-1]}_{len(words)}")
        words |= dict.fromkeys([first, *others], word)
    return words


def split_label(label: str) -> tuple[str | None, list[str]]:
    """Return the subject type that a label such as org:founded_by names, and its other words."""
    prefix, _, suffix = _DIRECTION.sub("", label).partition(":")
    if prefix.strip() and suffix.strip():
        return get_type_word(prefix), split_words(suffix)
    name = prefix.rsplit("/", 1)[-1] if prefix.startswith("/") else prefix
    return None, split_words(name) or split_words(label)


def is_reversed(label: str) -> bool | None:
    """Whether `label` ends in (e2,e1) and not in (e1,e2). None if it ends in neither."""
    direction = _DIRECTION.search(label)
    return direction[1] == "2" if direction else None


def find_canonical_labels(labels: Sequence[str]) -> dict[str, str]:
    """Map each label to the most frequent of those that differ from it only in case."""
    by_casefold: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        by_casefold.setdefault(label.casefold(), label)
    return {label: by_casefold[label.casefold()] for label in labels}


def find_negative(labels: Sequence[str]) -> str | None:
    by_words = {" ".join(split_words(label)): label for label in labels}
    return next((by_words[name] for name in _NEGATIVE_NAMES if name in by_words), None)


def strip_direction(label: str) -> str:
    return _DIRECTION.sub("", label) or label


def find_inverses(examples: Sequence[Example]) -> dict[str, str]:
    """Match labels that are named as two directions, or that always annotate swapped pairs."""
    labels = map_reduce(
        examples, lambda each: (each.text, each.subject, each.object), lambda e: str(e.relation)
    )
    swapped_labels = defaultdict(list)
    for (text, subject, object_), pair_labels in labels.items():
        for label in set(pair_labels):
            swapped_labels[label].append(set(labels.get((text, object_, subject), ())))
    inverses = {
        label: common.pop()
        for label, swapped in swapped_labels.items()
        if len(swapped) >= _MIN_INVERSE_PAIR_COUNT
        and len(common := set.intersection(*swapped)) == 1
    }
    inverses = {label: other for label, other in inverses.items() if inverses.get(other) == label}
    groups = defaultdict(list)
    for label in filter(_DIRECTION.search, swapped_labels):
        groups[strip_direction(label)].append(label)
    for group in groups.values():
        if len(group) == 2 and inverses.keys().isdisjoint(group):
            inverses.update(zip(group, reversed(group), strict=True))
    return inverses
