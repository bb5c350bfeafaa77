"""Triples as the rows of a CSV file, and their evidence as cells."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ptr.writers.documents import ROLES, TripleRecord
from ptr.writers.tabular import join_lines

_COLUMNS = (
    *("id", "subject", "relation", "object", "score"),
    *(f"{role}_{key}" for role in ROLES for key in ("type", "start", "end")),
    *(f"{role}_{key}" for role in ROLES for key in ("text", "entity_id")),
    *("evidence", "evidence_offsets"),
)
_OFFSETS = re.compile(r"\[(\d{1,9}), (\d{1,9})\]")


def generate_triple_rows(
    triples: Iterable[TripleRecord], has_explanations: bool
) -> Iterator[Sequence[object]]:
    """Yield the header, and a row for each of `triples`."""
    yield (columns := [*_COLUMNS, *["explanation"] * has_explanations])
    for triple in triples:
        row = {**triple, **format_evidence_cells(triple.get("evidence", ()))}
        row["explanation"] = triple.get("explanation", {}).get("sentence")
        for role in ROLES:
            row |= {f"{role}_{key}": value for key, value in triple[role].items()}
            row[role] = triple[role].get("name", triple[role]["text"])
        yield list(map(row.get, columns))


def format_evidence_cells(evidence: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    # The brackets keep a spreadsheet from reading the offsets as a date or a time.
    offsets = [[sentence["start"], sentence["end"]] for sentence in evidence]
    has_offsets = any(start is not None for start, _ in offsets)
    return {
        "evidence": join_lines(sentence["text"] for sentence in evidence),
        "evidence_offsets": json.dumps(offsets) if has_offsets else "",
    }


def parse_evidence_cells(
    evidence: str | None, evidence_offsets: str | None
) -> list[tuple[str, int | None, int | None]]:
    """Return the text, start and end of each sentence. Without offsets, `evidence` is one."""
    if not evidence:
        return []
    texts, offsets = evidence.splitlines(), _OFFSETS.findall(evidence_offsets or "")
    if len(texts) != len(offsets):
        return [(evidence, None, None)]
    return [(text, int(start), int(end)) for text, (start, end) in zip(texts, offsets, strict=True)]
