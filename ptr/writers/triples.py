"""The output of `extract`: triples, documents or an annotation tool's import, and an HTML page."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any

from ptr.schema.documents import Document
from ptr.utils.file_io import write_json_lines
from ptr.writers.annotations import build_annotation
from ptr.writers.doccano import build_doccano_record
from ptr.writers.documents import TripleRecord, build_document_record
from ptr.writers.html import write_html
from ptr.writers.label_studio import LabelSet, write_tasks
from ptr.writers.passages import build_passages
from ptr.writers.tabular import write_csv
from ptr.writers.triple_rows import generate_triple_rows


def write_triples(
    results: Iterable[tuple[Document, Sequence[TripleRecord]]],
    path: str | Path | None,
    output_format: str,
    html_path: str | Path | None = None,
    has_explanations: bool = False,
    model_labels: LabelSet = LabelSet(),  # noqa: B008
) -> None:
    """Stream `results` to `path`, or to standard output. The page is written at the end."""
    passages: list[dict[str, Any]] = []

    def iter_results() -> Iterator[tuple[Document, Sequence[TripleRecord]]]:
        for document, triples in results:
            passages.extend(build_passages(document, triples) if html_path else ())
            yield document, triples

    def iter_triples() -> Iterator[TripleRecord]:
        return (triple for _, triples in iter_results() for triple in triples)

    if output_format == "documents":
        write_json_lines(path, starmap(build_document_record, iter_results()))
    elif output_format == "label-studio":
        write_tasks(starmap(build_annotation, iter_results()), path, model_labels)
    elif output_format == "doccano":
        write_json_lines(path, map(build_doccano_record, starmap(build_annotation, iter_results())))
    elif output_format == "csv":
        write_csv(path, generate_triple_rows(iter_triples(), has_explanations))
    else:
        write_json_lines(path, iter_triples())
    if html_path:
        write_html(html_path, "triples.html", passages=passages)
