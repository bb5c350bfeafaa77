"""Convert a published data set to the records of its `nsp` task, as train, dev and test files."""

import argparse
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from conversion import write_records

from ptr.cli import run_with_error_handling
from ptr.data.formats.containers import read_source_records
from ptr.data.formats.tables import read_csv_rows
from ptr.nsp.data import BLANK
from ptr.utils.errors import FileError
from ptr.utils.file_io import iter_numbered_lines, read_text

Record = dict[str, Any]
Splits = dict[str, list[Record]]

_SPLIT_PERIOD = 8
_SENSES = {
    "apple": ["the computer company", "the fruit"],
    "bank": ["a financial institution", "the side of a river"],
    "bass": ["the electric bass guitar", "a low singing voice", "the double bass of an orchestra"],
    "crane": ["a lifting machine", "a large bird"],
    "java": ["the island in indonesia", "the programming language"],
}
_FEWCLUE_CONVERTERS: dict[str, Callable[[Record], Record]] = {
    "eprstmt": lambda r: {"text": r["sentence"], "label": r["label"]},
    "tnews": lambda r: {"text": r["sentence"], "label": r["label_desc"]},
    "ocnli": lambda r: {"text": r["sentence1"], "text_pair": r["sentence2"], "label": r["label"]},
    "bustm": lambda r: {"text": r["sentence1"], "text_pair": r["sentence2"], "label": r["label"]},
    "csl": lambda r: {"text": r["abst"], "text_pair": "、".join(r["keyword"]), "label": r["label"]},
    "chid": lambda r: {
        "text": r["content"].replace("#idiom#", BLANK),
        "candidates": r["candidates"],
        "label": r["candidates"][r["answer"]],
    },
    "cluewsc": lambda r: {
        "text": r["text"],
        "target": r["target"]["span2_text"],
        "text_pair": r["target"]["span1_text"],
        "label": r["label"],
    },
}


def _read_nonblank_lines(path: Path) -> list[str]:
    return [line for _, line in iter_numbered_lines(read_text(path))]


def _split_records(records: list[Record]) -> Splits:
    """Split one labeled file: an eighth each for training and validation, the rest for testing."""
    splits: Splits = {"train": [], "dev": [], "test": []}
    for index, record in enumerate(records):
        split = {0: "train", 1: "dev"}.get(index % _SPLIT_PERIOD, "test")
        splits[split].append({"id": str(index), **record})
    return splits


def read_agnews(directory: Path) -> Splits:
    path, classes = directory / "test.csv", _read_nonblank_lines(directory / "classes.txt")
    rows = (cells for _, cells in read_csv_rows(read_text(path), path, ",", quoted=True) if cells)
    return _split_records(
        [
            # The release writes a line break as a backslash.
            {"text": f"{title}. {text}".replace("\\", " "), "label": classes[int(number) - 1]}
            for number, title, text in rows
        ]
    )


def read_sst2(directory: Path) -> Splits:
    rows = (line.split(" ", 1) for line in _read_nonblank_lines(directory / "dev.txt"))
    return _split_records(
        [{"text": text, "label": ("negative", "positive")[int(n)]} for n, text in rows]
    )


def read_rte(directory: Path) -> Splits:
    records = map(json.loads, _read_nonblank_lines(directory / "val.jsonl"))
    return _split_records(
        [{"text": r["premise"], "text_pair": r["hypothesis"], "label": r["label"]} for r in records]
    )


def read_coarsewsd(directory: Path) -> Splits:
    records = []
    for word, senses in _SENSES.items():
        lines, gold = (
            _read_nonblank_lines(directory / word / f"test.{part}.txt") for part in ("data", "gold")
        )
        for line, sense in zip(lines, gold, strict=True):
            token_index, text = line.split("\t")
            start = sum(len(token) + 1 for token in text.split(" ")[: int(token_index)])
            target = {"start": start, "end": start + len(word), "text": word}
            records.append(
                {"text": text, "target": target, "candidates": senses, "label": senses[int(sense)]}
            )
    return _split_records(records)


def read_fewclue(convert: Callable[[Record], Record], directory: Path) -> Splits:
    names = {"train": "train_0.json", "dev": "dev_0.json", "test": "test_public.json"}
    return {
        split: [convert(record) for _, record in read_source_records(directory / name)]
        for split, name in names.items()
    }


def main() -> None:
    readers: dict[str, Callable[[Path], Splits]] = {
        "agnews": read_agnews,
        "sst2": read_sst2,
        "rte": read_rte,
        "coarsewsd": read_coarsewsd,
    }
    readers |= {
        name: partial(read_fewclue, convert) for name, convert in _FEWCLUE_CONVERTERS.items()
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=readers)
    parser.add_argument("--input_dir", required=True, type=Path)
    parser.add_argument("--output_dir", required=True, type=Path)
    arguments = parser.parse_args()
    try:
        splits = readers[arguments.name](arguments.input_dir)
    except (LookupError, TypeError, ValueError) as error:
        raise FileError(
            f"expected the files of {arguments.name} as published ({error}).", arguments.input_dir
        ) from None
    write_records(arguments.output_dir, splits)


if __name__ == "__main__":
    sys.exit(run_with_error_handling(main))
