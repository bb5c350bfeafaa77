"""Size limits far above real use. Larger input is rejected before any model reads it."""

from ptr.utils.errors import LimitError

MAX_DOCUMENT_LENGTH = 20_000_000
MAX_CONTEXT_LENGTH = 1_000_000
"""The maximum length of one model context: an example, or a sentence with entities."""
MAX_ESSAY_LENGTH = 200_000
MAX_ENTITIES_PER_SENTENCE = 500
MAX_PAGE_EDGE_COUNT = 100_000
MAX_RULE_COUNT = 5000
MAX_EXTENDS_DEPTH = 20


def check_size(name: str, size: int, unit: str, limit: int, fix: str) -> None:
    if size > limit:
        raise LimitError(f"{name} has {size:,} {unit}, and the limit is {limit:,}. {fix}")


def check_pair_count(count: int, limit: int | None) -> None:
    if limit is not None and count > limit:
        raise LimitError(
            f"the input has over {limit:,} pairs of mentions, which is the limit. Split it into "
            "several requests."
        )
