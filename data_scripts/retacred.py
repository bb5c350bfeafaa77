"""Build Re-TACRED: the TACRED examples in its published id2label files, with their new labels."""

import argparse
import sys
from pathlib import Path

from conversion import read_split, relabel_examples, write_splits

from ptr.cli import run_with_error_handling
from ptr.utils.errors import FileError
from ptr.utils.file_io import read_json

SPLITS = ("train", "dev", "test")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tacred_dir", required=True, type=Path, help="contains <split>.json")
    for split in SPLITS:
        parser.add_argument(f"--{split}_patch", required=True, type=Path, help="an id2label file")
    parser.add_argument("--output_dir", required=True, type=Path)
    arguments = parser.parse_args()

    splits = {}
    for split in SPLITS:
        patch = getattr(arguments, f"{split}_patch")
        labels = read_json(patch)
        if not isinstance(labels, dict):
            raise FileError("expected Re-TACRED's JSON object of ids and labels.", patch)
        examples = relabel_examples(
            read_split(arguments.tacred_dir / f"{split}.json"), labels, patch
        )
        splits[split] = [example for example in examples if example.id in labels]
    write_splits(arguments.output_dir, splits)


if __name__ == "__main__":
    sys.exit(run_with_error_handling(main))
