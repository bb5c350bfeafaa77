"""Measure time and memory at a typical input size and at ten times that. See docs/benchmarks.md."""

import argparse
import os
import random
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tables import Rows, print_table
from timing import Measurement, call_in_subprocess, run_command

from ptr.training import DEFAULT_ENCODER
from ptr.utils.file_io import write_json_lines, write_text

WORDS = ("the", "of", "river", "said", "old", "market", "went", "with", "before", "green", "and")
NAMES = [f"{stem}{vowel}" for stem in ("Ab", "Cor", "Del", "Fen", "Mar") for vowel in "aeiou"]
STEP_COUNT = 20
SIZES = {
    "characters": 1_000_000,
    "entities": 20,
    "relations": 50,
    "examples": 68_124,
    "unpunctuated_kb": 3,
}


def generate_examples(count: int, label_count: int) -> Iterator[dict[str, Any]]:
    """Yield synthetic examples of about TACRED's length."""
    generator = random.Random(0)
    for index in range(count):
        subject, object_ = generator.sample(NAMES, 2)
        before, between, after = (" ".join(generator.choices(WORDS, k=11)) for _ in range(3))
        text, label = f"The {before} {subject} {between} {object_} {after}.", index % label_count
        yield {"text": text, "subject": subject, "object": object_, "relation": f"r{label}"}


class Benchmark:
    def __init__(self, directory: Path) -> None:
        self.directory, self.encoder = directory, directory / "encoder"
        call_in_subprocess(
            "preparation.py", "save_tiny_encoder", encoder=DEFAULT_ENCODER, output=self.encoder
        )
        self.model, self.input = directory / "model", directory / "input.jsonl"
        self.train_model(100, 5, self.model)

    def train_model(self, count: int, label_count: int, output: Path | None = None) -> Measurement:
        rules = self.directory / f"{count}-{label_count}.toml"
        write_json_lines(self.input, generate_examples(label_count, label_count))
        run_command("rules", "draft", input=self.input, output=rules)
        # Negatives prevent synthetic ones, as in TACRED. Without any, the model shares contexts.
        negative = {} if output else {"relation": "no_relation"}
        examples = enumerate(generate_examples(count, label_count))
        write_json_lines(
            self.input, (e | negative if index % 7 < 5 else e for index, e in examples)
        )
        return run_command(
            "train",
            "--overwrite",
            rules=rules,
            train_file=self.input,
            model_name_or_path=self.encoder,
            output_dir=output or self.directory / "output",
            max_steps=STEP_COUNT,
        )

    def measure_examples(self, count: int) -> Measurement:
        return self.train_model(count, 41)

    def measure_relations(self, count: int) -> Measurement:
        return self.train_model(16 * count, count)

    def measure_characters(self, count: int) -> Measurement:
        book = self.directory / "book.txt"
        write_text(book, " ".join(e["text"] for e in generate_examples(count // 150, 1))[:count])
        write_text(names := self.directory / "names.txt", "\n".join(NAMES))
        return run_command(
            "extract", model=self.model, input=book, entities=names, output=os.devnull
        )

    def measure_entities(self, count: int) -> Measurement:
        spans = [{"start": 5 * index, "end": 5 * index + 3} for index in range(count)]
        write_json_lines(self.input, [{"text": "Ada, " * count, "entities": spans}])
        return run_command("extract", model=self.model, input=self.input, output=os.devnull)

    def measure_unpunctuated_kb(self, count: int) -> Measurement:
        """One sentence with an entity in each KB, so ten times the size has 100 times the pairs."""
        part = f"Ada {' '.join(WORDS * 20)}"[:999] + " "
        spans = [{"start": 1000 * index, "end": 1000 * index + 3} for index in range(count)]
        write_json_lines(self.input, [{"text": part * count, "entities": spans}])
        return run_command("extract", model=self.model, input=self.input, output=os.devnull)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dimensions", nargs="+", choices=SIZES, default=list(SIZES))
    dimensions = parser.parse_args().dimensions
    rows: Rows = {}
    with TemporaryDirectory() as directory:
        benchmark = Benchmark(Path(directory))
        for name in dimensions:
            for size in (SIZES[name], 10 * SIZES[name]):
                run = getattr(benchmark, f"measure_{name}")(size)
                rows[f"{size:,} {name}"] = {"process s": run.seconds, "peak MB": run.peak_megabytes}
    print_table("input", rows)


if __name__ == "__main__":
    main()
