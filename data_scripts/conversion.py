"""Shared by the converters: reading and writing splits, and relabeling TACRED."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ptr.data.loading import read_input_records
from ptr.data.pairing import generate_pairs
from ptr.schema.documents import Example
from ptr.utils.errors import FileError, OutputError
from ptr.utils.file_io import write_json_lines


def read_split(path: str | Path) -> list[Example]:
    return [pair.to_example() for pair in generate_pairs(read_input_records(path))]


def write_splits(directory: Path, splits: Mapping[str, Sequence[Example]]) -> None:
    write_records(directory, {name: list(map(Example.to_record, splits[name])) for name in splits})


def write_records(directory: Path, splits: Mapping[str, Sequence[Mapping[str, Any]]]) -> None:
    """Write each split as `<split>.jsonl`, which `--data_dir` finds."""
    paths = {split: directory / f"{split}.jsonl" for split in splits}
    for path in paths.values():
        if path.exists():
            raise OutputError("the file exists. Remove it, or choose another `output_dir`.", path)
    for split, path in paths.items():
        write_json_lines(path, splits[split])
        print(f"{path}: {len(splits[split])} examples", file=sys.stderr)


def relabel_examples(
    examples: Sequence[Example], labels: Mapping[str, str], source: Path
) -> list[Example]:
    """Return `examples`, with new labels for the ids in `labels`."""
    match_count = sum(example.id in labels for example in examples)
    if not match_count:
        raise FileError(
            f"none of its {len(labels)} ids is in the TACRED split. "
            "Check that the files are not swapped, and that the split has TACRED's original ids.",
            source,
        )
    if match_count < len(labels):
        print(f"{source}: {len(labels) - match_count} ids are not in the split.", file=sys.stderr)
    return [replace(e, relation=labels.get(e.id, e.relation)) for e in examples]
