"""The spellings of an entity type that mean the same type."""

import unicodedata
from functools import lru_cache


@lru_cache(maxsize=4096)
def normalize_type_name(name: str) -> str:
    """Unify Unicode forms, and remove invisible characters and stray trailing punctuation."""
    visible = "".join(char for char in name if unicodedata.category(char) != "Cf")
    normalized = " ".join(unicodedata.normalize("NFKC", visible).split())
    stripped = normalized.rstrip(" .,;:。")
    # The last period of "U.S." belongs to the name.
    return normalized if "." in stripped or not stripped else stripped


def fold_type_name(name: str) -> str:
    return normalize_type_name(name).casefold()
