"""Convert TREC's `COARSE:fine question` lines to JSON Lines."""

import argparse
import re
import sys
from pathlib import Path

from conversion import write_splits

from ptr.cli import run_with_error_handling
from ptr.schema.documents import Example
from ptr.utils.errors import RecordError, truncate_repr
from ptr.utils.file_io import iter_numbered_lines


def read_questions(path: Path) -> list[Example]:
    examples: list[Example] = []
    # Copies of the training file differ in how they encode their one non-ASCII character.
    for number, line in iter_numbered_lines(path.read_text(encoding="utf-8-sig", errors="replace")):
        match = re.fullmatch(r"(\w+:\w+)\s+(.+)", line)
        if not match:
            raise RecordError(
                f"expected 'COARSE:fine question', found {truncate_repr(line)}.",
                f"{path}, line {number}",
            )
        examples.append(Example(str(len(examples)), text=match[2], relation=match[1]))
    return examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train_file", required=True, type=Path)
    parser.add_argument("--test_file", required=True, type=Path)
    parser.add_argument("--output_dir", required=True, type=Path)
    arguments = parser.parse_args()

    splits = {
        "train": read_questions(arguments.train_file),
        "test": read_questions(arguments.test_file),
    }
    write_splits(arguments.output_dir, splits)


if __name__ == "__main__":
    sys.exit(run_with_error_handling(main))
