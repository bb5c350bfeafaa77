"""The rows of a Hugging Face data set, as a file would have them."""

from collections.abc import Iterator, Mapping
from typing import Any

_LIST_COLUMNS = ("entities", "relations", "labels", "spans", "triples")


def iter_dataset_rows(dataset: Any) -> Iterator[dict[str, Any]]:
    """Yield rows with the names of `ClassLabel` features at any depth."""
    features = dataset.features or {}
    for raw in dataset.with_format(None):
        row = _decode(raw, features)
        for name in _LIST_COLUMNS:
            if _is_transposed(columns := row.get(name)):
                values = zip(*columns.values(), strict=True)
                row[name] = [dict(zip(columns, each, strict=True)) for each in values]
        yield row


def _decode(value: Any, feature: Any) -> Any:
    if isinstance(value, dict) and isinstance(feature, Mapping):
        return {key: _decode(element, feature.get(key)) for key, element in value.items()}
    if isinstance(value, list) and hasattr(feature, "feature"):
        return [_decode(element, feature.feature) for element in value]
    if isinstance(value, int) and hasattr(feature, "int2str"):
        # The Hub marks a withheld label as -1.
        return feature.int2str(value) if value >= 0 else None
    return value


def _is_transposed(value: Any) -> bool:
    """A `Sequence` of objects is stored as an object of equally long lists."""
    if not (isinstance(value, dict) and all(isinstance(each, list) for each in value.values())):
        return False
    return len(set(map(len, value.values()))) == 1
