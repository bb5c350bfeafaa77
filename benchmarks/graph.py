"""Measure the CPU time and the peak memory of `graph` on generated triples."""

import argparse
import random
import resource
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tables import Rows, print_table
from timing import run_command

from ptr.utils.file_io import write_json_lines
from ptr.writers.tabular import write_csv
from ptr.writers.triple_rows import generate_triple_rows

_TRIPLES_PER_DOCUMENT, _FACTS_PER_ENTITY, _RELATION_COUNT = 20, 5, 30


def generate_triples(triple_count: int, fact_count: int) -> Iterator[dict[str, Any]]:
    """Yield triples as `extract` writes them, each with a sentence of its own."""
    generator, entity_count = random.Random(0), fact_count // _FACTS_PER_ENTITY

    def build_mention(number: int, start: int) -> dict[str, Any]:
        name = f"Norvale Holding{number}"
        text = generator.choice([name, name, f"Holding{number}"])
        offsets = {"start": start, "end": start + len(text)}
        return {"text": text, **offsets, "type": "ORG", "entity_id": f"E{number}", "name": name}

    for index in range(triple_count):
        fact = index * 7919 % fact_count
        start = index % _TRIPLES_PER_DOCUMENT * 150
        subject = build_mention(fact // _FACTS_PER_ENTITY, start)
        object_ = build_mention(fact * 31 % entity_count, start + 60)
        text = (
            f"{subject['text']} said in statement {index} that it would buy {object_['text']}, "
            "subject to the approval of the regulators."
        )
        yield {
            "id": f"document-{index // _TRIPLES_PER_DOCUMENT}",
            "subject": subject,
            "object": object_,
            "relation": f"relation_{fact % _RELATION_COUNT}",
            "score": round(generator.random(), 6),
            "evidence": [{"start": start, "end": start + len(text), "text": text}],
        }


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--triples", type=int, default=1_000_000)
    add("--facts", type=int, nargs="+", default=[1000, 100_000], help="distinct facts")
    add("--input_format", choices=("jsonl", "csv"), default="jsonl")
    add("--output_formats", nargs="+", default=["json", "csv", "graphml", "html"])
    arguments = parser.parse_args()
    rows: Rows = {}
    with TemporaryDirectory() as directory:
        path = Path(directory, f"triples.{arguments.input_format}")
        for fact_count in arguments.facts:
            triples = generate_triples(arguments.triples, fact_count)
            if arguments.input_format == "csv":
                write_csv(path, generate_triple_rows(triples, has_explanations=False))
            else:
                write_json_lines(path, triples)
            for suffix in arguments.output_formats:
                start = get_child_cpu_seconds()
                result = run_command("graph", input=path, output=Path(directory, f"graph.{suffix}"))
                rows[f"{fact_count:,} facts, .{suffix}"] = {
                    "CPU s": get_child_cpu_seconds() - start,
                    "peak MB": result.peak_megabytes,
                }
    print_table(f"{arguments.triples:,} triples", rows)


if __name__ == "__main__":
    main()
