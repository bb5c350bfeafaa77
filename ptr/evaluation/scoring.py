"""Scoring a file of predictions, triples or documents against a file of gold labels."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ptr.data.formats.containers import read_source_records
from ptr.data.formats.default_ids import separate_default_ids
from ptr.data.formats.records import parse_records
from ptr.data.formats.registry import ReadOptions
from ptr.data.loading import is_brat, read_input_records
from ptr.data.pairing import find_document_pairs, generate_pairs, log_unknown_labels
from ptr.data.validation import (
    check_unique_ids,
    generate_valid_pairs,
    prepare_evaluation_records,
    resolve_labels,
    validate_unique_ids,
)
from ptr.evaluation.alignment import align_documents, align_predictions
from ptr.evaluation.end_to_end import compute_entity_metrics
from ptr.evaluation.file_checks import (
    check_known_ids,
    check_same_texts,
    check_types,
    count_missing,
    to_gold_documents,
)
from ptr.evaluation.matching import DEFAULT_MATCH, INDEX_CLASSES_BY_MATCH
from ptr.evaluation.metrics import compute_metrics
from ptr.evaluation.prediction_files import (
    are_documents,
    are_triples,
    has_texts,
    parse_documents,
    parse_predictions,
    parse_triples,
)
from ptr.rules import Rules
from ptr.schema.documents import Document, Example, InputRecord, Mention
from ptr.schema.predictions import Triple
from ptr.storage.output_paths import check_outputs
from ptr.utils.errors import (
    ArgumentError,
    FileError,
    suggest_closest_name,
    truncate_repr,
)

type TriplesById = dict[str, list[Triple]]
type MentionsById = dict[str, tuple[Mention, ...]]


def score_files(
    rules: Rules | str | Path,
    gold: str | Path,
    predictions: str | Path,
    *,
    match: str = DEFAULT_MATCH,
    html: str | Path | None = None,
    input_format: str | None = None,
    skip_invalid: bool = False,
    offset_unit: str | None = None,
) -> dict[str, Any]:
    """Compute the metrics of the `score` command.

    Args:
        rules: The rules, a built-in name or a TOML file.
        gold: Labeled examples or documents, or `id<TAB>label` lines.
        predictions: The output of `predict` or `extract`, or `id<TAB>label` lines.
        match: What a triple must share with a gold one besides the relation: "strict" (spans
            and entity types), "boundaries" (spans) or "overlap" (part of each span).
        html: A file to write the report to.
        input_format: The format of `gold`. By default it is detected.
        skip_invalid: Whether to skip and count the invalid records of `gold`.
        offset_unit: What the offsets of a Doccano export count. By default it is detected.

    Returns:
        `micro_f1`, `macro_f1`, `precision`, `recall`, `calibration_error`, `per_relation`, and
        `missing`, the number of pairs or documents without a prediction. Predictions in a
        document format add `entity_f1`, `entity_precision` and `entity_recall`.

    Raises:
        InputError: A file is invalid, or a prediction has an id that `gold` lacks.
    """
    if not isinstance(match, str) or match not in INDEX_CLASSES_BY_MATCH:
        raise ArgumentError(
            f"unknown `match` {truncate_repr(match)}. "
            f"{suggest_closest_name(str(match), INDEX_CLASSES_BY_MATCH)}"
        )
    check_outputs([html], [gold, predictions, None if isinstance(rules, Rules) else rules])
    rules = rules if isinstance(rules, Rules) else Rules.load(rules)
    options = ReadOptions(input_format, skip_invalid, offset_unit)
    records = prepare_evaluation_records(_read_gold(gold, rules, options), rules)
    records, pairs = generate_valid_pairs(
        validate_unique_ids(records, skip_invalid),
        lambda each: resolve_labels(generate_pairs(each, rules), rules),
        skip_invalid,
    )
    log_unknown_labels(records)
    predicted_records = list(read_source_records(predictions, allow_id_labels=True, options=None))
    if not predicted_records and all(isinstance(record, Example) for record in records):
        raise FileError("the file has no predictions. Check its name.", predictions)

    check_ids = partial(
        check_known_ids, gold=gold, predictions=predictions, skip_invalid=skip_invalid
    )
    has_documents = are_documents(predicted_records)
    has_spans = has_documents or are_triples(predicted_records)
    entity_metrics, missing_count = {}, 0
    if has_spans:
        documents = to_gold_documents(records, gold)
        triples, mentions = (
            _index_documents(parse_documents(predicted_records, rules), documents)
            if has_documents
            else _index_triples(parse_triples(predicted_records, rules))
        )
        check_ids(triples, documents)
        predicted_mentions = [mentions.get(document.id, ()) for document in documents]
        check_types(documents, predicted_mentions, match, has_documents, predictions)
        aligned = align_documents(
            documents, [triples.get(d.id, []) for d in documents], rules, match
        )
        if has_documents:
            entity_metrics = compute_entity_metrics(documents, predicted_mentions)
            missing_count = count_missing(triples, documents, "documents")
    else:
        by_id = parse_predictions(predicted_records, rules)
        pairs += find_document_pairs(records, by_id.keys() - {pair.id for pair in pairs})
        check_ids(by_id, pairs)
        aligned = align_predictions(records, pairs, [by_id.get(p.id) for p in pairs], rules)
        missing_count = count_missing(by_id, pairs, "examples")
    if html:
        # Importing jinja2 takes about as long as scoring does.
        from ptr.evaluation.report import write_evaluation_report

        title = Path(gold).name
        write_evaluation_report(
            html,
            rules,
            {title: aligned},
            end_to_end_by_title={title: entity_metrics},
            match=match if has_spans else None,
        )
    return compute_metrics(rules, aligned) | entity_metrics | {"missing": missing_count}


def _read_gold(path: str | Path, rules: Rules, options: ReadOptions) -> list[InputRecord]:
    if options.input_format or Path(path).is_dir() or is_brat(path):
        return list(read_input_records(path, options=options))
    records = list(read_source_records(path, allow_id_labels=True, options=options))
    if not records:
        raise FileError("the file has no examples. Check its name.", path)
    if has_texts(records):
        return list(parse_records(separate_default_ids(records), options=options))
    labels = parse_predictions(records, rules, options)
    return [Example(id_, "", relation=prediction.label) for id_, prediction in labels.items()]


def _index_documents(
    results: Sequence[tuple[Document, list[Triple]]], gold: Sequence[Document]
) -> tuple[TriplesById, MentionsById]:
    documents = [document for document, _ in results]
    check_unique_ids(documents)
    check_same_texts(gold, documents)
    mentions = {document.id: document.mentions or () for document in documents}
    return {document.id: triples for document, triples in results}, mentions


def _index_triples(triples: TriplesById) -> tuple[TriplesById, MentionsById]:
    return triples, {
        id_: tuple(mention for each in members for mention in (each.subject, each.object))
        for id_, members in triples.items()
    }
