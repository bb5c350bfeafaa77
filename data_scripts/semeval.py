"""Convert SemEval-2010 Task 8 to JSON Lines, with a dev split from its training file."""

import argparse
import sys
from pathlib import Path

from conversion import read_split, write_splits

from ptr.cli import run_with_error_handling
from ptr.utils.errors import ArgumentError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train_file", required=True, help="TRAIN_FILE.TXT")
    parser.add_argument("--test_file", required=True, help="TEST_FILE_FULL.TXT")
    parser.add_argument("--dev_size", type=int, default=1000, help="default: %(default)s")
    parser.add_argument("--output_dir", required=True, type=Path)
    arguments = parser.parse_args()

    train, test = read_split(arguments.train_file), read_split(arguments.test_file)
    if not 0 < arguments.dev_size < len(train):
        raise ArgumentError(
            f"`dev_size` must be from 1 to {len(train) - 1}, found {arguments.dev_size}."
        )
    # Evenly spaced, because Other is twice as frequent in the file's last thousand sentences.
    dev_indices = {index * len(train) // arguments.dev_size for index in range(arguments.dev_size)}
    dev = [train[index] for index in sorted(dev_indices)]
    train = [example for index, example in enumerate(train) if index not in dev_indices]
    write_splits(arguments.output_dir, {"train": train, "dev": dev, "test": test})


if __name__ == "__main__":
    sys.exit(run_with_error_handling(main))
