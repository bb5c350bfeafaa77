"""What the commands that find entities share: their flags, and writing documents and triples."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ptr.cli.inference import run_extractor
from ptr.schema.documents import Document, InputRecord
from ptr.storage.output_paths import check_outputs
from ptr.utils.errors import ArgumentError

if TYPE_CHECKING:
    from ptr.inference.extractor import RelationExtractor

type Results = Iterator[tuple[Document, list[dict[str, Any]]]]


def add_entity_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--ner_model", help="a token-classification model that recognizes the entities")
    add("--entities", help="a file of entity names to recognize, each with an optional type")
    add("--type_map", default="", help="renames entity types: PER=Peop,GPE=Loc")


def get_entity_options(arguments: argparse.Namespace) -> dict[str, Any]:
    parts = filter(str.strip, arguments.type_map.split(","))
    pairs = [[name.strip() for name in part.split("=")] for part in parts]
    if any(len(pair) != 2 or not all(pair) for pair in pairs):
        raise ArgumentError(
            f"expected `type_map` as OLD=NEW,OLD=NEW; found {arguments.type_map!r}."
        )
    sources = {"ner_model": arguments.ner_model, "entities": arguments.entities}
    return sources | {"type_map": dict(pairs)}


def run_extraction(
    arguments: argparse.Namespace,
    infer: Callable[[RelationExtractor, Iterator[InputRecord]], Results],
    output_format: str,
    html: str | None = None,
    has_explanations: bool = False,
    other_inputs: Sequence[str] = (),
) -> None:
    from ptr.writers.label_studio import LabelSet, get_config_path
    from ptr.writers.triples import write_triples

    output = arguments.output
    config_path = get_config_path(output) if output_format == "label-studio" else None
    inputs = [arguments.input, arguments.entities, arguments.rules, *other_inputs]
    check_outputs([output, html, config_path], inputs, [arguments.model, arguments.ner_model])

    def write(extractor: RelationExtractor, results: Results) -> None:
        labels = LabelSet(extractor.entity_types, extractor.rules.relations)
        write_triples(results, output, output_format, html, has_explanations, labels)

    run_extractor(arguments, infer, write, raw_text=True, **get_entity_options(arguments))
