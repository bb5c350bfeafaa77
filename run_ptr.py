"""The script for `accelerate launch`: the same as `python -m ptr train`."""

import sys

from ptr.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
