"""Build TACREV: TACRED, with the published corrections applied to its dev and test labels."""

import argparse
import sys
from pathlib import Path

from conversion import read_split, relabel_examples, write_splits

from ptr.cli import run_with_error_handling
from ptr.data.formats.containers import read_source_records
from ptr.evaluation.prediction_files import parse_predictions
from ptr.rules import Rules


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tacred_dir", required=True, type=Path, help="contains <split>.json")
    parser.add_argument("--dev_patch", required=True, type=Path)
    parser.add_argument("--test_patch", required=True, type=Path)
    parser.add_argument("--output_dir", required=True, type=Path)
    arguments = parser.parse_args()

    rules = Rules.load("tacrev")
    splits = {"train": read_split(arguments.tacred_dir / "train.json")}
    for split, patch in (("dev", arguments.dev_patch), ("test", arguments.test_patch)):
        corrections = parse_predictions(read_source_records(patch, allow_id_labels=True), rules)
        labels = {id_: correction.label for id_, correction in corrections.items()}
        splits[split] = relabel_examples(
            read_split(arguments.tacred_dir / f"{split}.json"), labels, patch
        )
    write_splits(arguments.output_dir, splits)


if __name__ == "__main__":
    sys.exit(run_with_error_handling(main))
