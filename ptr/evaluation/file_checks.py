"""Checking that a file of predictions can be compared with a gold file."""

import logging
from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path

from ptr.evaluation.end_to_end import has_types
from ptr.schema.documents import CandidatePair, Document, InputRecord, Mention, to_document
from ptr.utils.errors import (
    FileError,
    RecordError,
    truncate_repr,
)

logger = logging.getLogger(__name__)


def check_known_ids(
    ids: Collection[str],
    gold_items: Iterable[Document | CandidatePair],
    gold: str | Path,
    predictions: str | Path,
    skip_invalid: bool,
) -> None:
    known_ids = {item.id for item in gold_items}
    if unknown_ids := [id_ for id_ in ids if id_ not in known_ids]:
        message = f"{len(unknown_ids)} of its ids, such as {unknown_ids[0]!r}, are not in {gold}."
        if not skip_invalid or len(unknown_ids) == len(ids):
            fix = "Score predictions against the file that they were made from."
            raise RecordError(f"{message} {fix}", predictions)
        # They may be those of the skipped gold records.
        logger.warning("%s: %s They are ignored.", predictions, message)


def to_gold_documents(records: Iterable[InputRecord], path: str | Path) -> list[Document]:
    documents = list(map(to_document, records))
    if any(document.mentions is None for document in documents):
        raise FileError(
            "triples are matched by their spans, and this file has none. Give documents with "
            "entities and relations.",
            path,
        )
    return documents


def check_same_texts(gold: Iterable[Document], predicted: Iterable[Document]) -> None:
    gold_by_id = {document.id: document for document in gold}
    for actual in predicted:
        expected = gold_by_id.get(actual.id)
        if expected and expected.text != actual.text:
            same_characters = map(eq, expected.text, actual.text, strict=False)
            offset = sum(takewhile(bool, same_characters))
            raise RecordError(
                f"the text of {actual.id!r} differs from that at {expected.source}, from offset "
                f"{offset}: expected {truncate_repr(expected.text[offset:])}, found "
                f"{truncate_repr(actual.text[offset:])}. Extract from the gold file's texts.",
                actual.source,
            )


def check_types(
    gold: Iterable[Document],
    predicted: Sequence[Sequence[Mention]],
    match: str,
    has_documents: bool,
    path: str | Path,
) -> None:
    """Raise or warn if types are to be compared, and only `gold` has any."""
    if not any(predicted) or has_types(predicted) or not has_types(d.mentions or () for d in gold):
        return
    if match == "strict":
        raise FileError(
            "`match` 'strict' compares entity types, and the gold entities have them, but no "
            "predicted entity has a 'type'. Add the types, or set `match` to 'boundaries'.",
            path,
        )
    if has_documents:
        logger.warning("%s: no entity has a type, so entity_f1 compares spans only.", path)


def count_missing(
    ids: Collection[str], gold_items: Sequence[Document | CandidatePair], noun: str
) -> int:
    if missing_count := sum(item.id not in ids for item in gold_items):
        logger.warning(
            "%d of %d %s are missing a prediction, and count as negative.",
            missing_count,
            len(gold_items),
            noun,
        )
    return missing_count
