"""Input records as `datasets.Dataset` objects."""

from collections.abc import Sequence
from pathlib import Path

from datasets import Dataset, Features, List, Value

from ptr.data.formats.records import RawRecords, to_input_records
from ptr.data.formats.registry import ReadOptions
from ptr.data.loading import read_input_records
from ptr.data.pairing import generate_pairs
from ptr.data.sampling import draw_k_shot_examples
from ptr.rules import Rules
from ptr.schema.documents import Example, InputRecord, to_document

# Inferred features would turn strings that look like dates into datetimes.
_STRING, _INTEGER = Value("string"), Value("int64")
_MENTION = {"text": _STRING, "start": _INTEGER, "end": _INTEGER, "type": _STRING}
_RELATION = {"subject": _INTEGER, "object": _INTEGER, "relation": _STRING}


def load_examples(
    path: str | Path,
    input_format: str | None = None,
    skip_invalid: bool = False,
    offset_unit: str | None = None,
) -> Dataset:
    """Read a file or a directory of examples or documents.

    Args:
        path: A file in any supported format, or a directory of such files.
        input_format: The name of the format. By default it is detected once per file.
        skip_invalid: Whether to skip and count invalid records.
        offset_unit: What Doccano's offsets count: "utf-16", "graphemes" or "characters". By
            default it is detected.

    Returns:
        One row per record, with `id` and `text`, and then an example's `subject`, `object` and
        `relation`, or a document's `entities` and `relations`.

    Raises:
        InputError: A file cannot be read, or a record is invalid.
    """
    options = ReadOptions(input_format, skip_invalid, offset_unit)
    return to_dataset(list(read_input_records(path, options=options)))


def draw_k_shot(rows: RawRecords, k: int, seed: int, rules: Rules | None = None) -> Dataset:
    """Draw `k` examples per label, or all of a label that has fewer, in their original order.

    Args:
        rows: Examples or documents. From documents, pairs are drawn.
        k: The number of examples per label. A smaller `k` draws a subset of a larger one.
        seed: Selects the sample, which is the same on every machine.
        rules: Names the negative label and the inverses of a document's pairs.
    """
    pairs = list(generate_pairs(to_input_records(rows), rules))
    if rules is None:
        # Only the rules could tell whether the swap of an annotated pair is negative.
        annotated = {
            (p.context.text, p.subject, p.object) for p in pairs if not p.is_implicit_negative
        }
        pairs = [
            pair
            for pair in pairs
            if not pair.is_implicit_negative
            or (pair.context.text, pair.object, pair.subject) not in annotated
        ]
    return to_dataset(draw_k_shot_examples(pairs, k, seed))


def to_dataset(records: Sequence[InputRecord]) -> Dataset:
    features, rows = {"id": _STRING, "text": _STRING}, []
    mentions = (each for record in records for each in to_document(record).mentions or ())
    has_entity_ids = any(each.entity_id is not None for each in mentions)
    mention = _MENTION | ({"entity_id": _STRING} if has_entity_ids else {})
    example_features = {"subject": mention, "object": mention, "relation": _STRING}
    document_features = {"entities": List(mention), "relations": List(_RELATION)}
    for record in records:
        if isinstance(record, Example):
            features |= example_features
            rows.append(record.to_record() | {"relation": record.relation})
        else:
            features |= document_features
            rows.append(record.to_record() | {"has_all_entities": record.has_all_entities})
            if not record.has_all_entities:
                features["has_all_entities"] = Value("bool")
    columns = {name: [row.get(name) for row in rows] for name in features}
    return Dataset.from_dict(columns, features=Features(features))
