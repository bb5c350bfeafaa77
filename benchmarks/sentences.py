"""Measure false and missed sentence splits against gold sentences. See docs/benchmarks.md.

nupunkt and icu4py are not dependencies of ptr. Install those that `--splitters` lists.
"""

import argparse
import json
import re
import time
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from itertools import accumulate, batched
from pathlib import Path
from typing import Any

from tables import Rows, print_table

from ptr.data.spans import join_tokens

type Splitter = Callable[[str, str], Iterable[int]]
"""From a text and its language to the end offset of each sentence."""

SPLITTERS: dict[str, Splitter] = {
    "ptr": lambda text, _: (
        end for _, end in import_module("ptr.data.segmentation").split_sentences(text)
    ),
    "sentencex": lambda text, language: (
        each["end_index"]
        for each in import_module("sentencex").get_sentence_boundaries(language, text)
    ),
    "nupunkt": lambda text, _: (end for _, end in import_module("nupunkt").sent_spans(text)),
    "icu4py": lambda text, language: (
        end
        for _, end in import_module("icu4py.breakers")
        .SentenceBreaker(text, f"{language}@ss=standard")
        .segments()
    ),
}
WARM_UP_DOCUMENT_COUNT = 20
WRAP_WIDTH = 72
TRAILING_MARKS = " \n\"'`()[].”“»«"
PARAGRAPH_LENGTH = 5
"""The number of sentences that are joined where a corpus has no documents."""


def read_corpora(directory: Path, split: str) -> Iterator[tuple[str, str, list[Any]]]:
    """Yield each corpus's name, its language, and its documents as lists of sentences."""

    def read_lines(name: str) -> list[Any]:
        return list(map(json.loads, (directory / name).read_bytes().splitlines()))

    def join(sentences: Iterable[list[str]]) -> list[str]:
        return [join_tokens(tokens)[0] for tokens in sentences]

    def group(sentences: Iterable[str]) -> list[Any]:
        return list(batched(sentences, PARAGRAPH_LENGTH, strict=False))

    yield "SciERC", "en", [join(each["sentences"]) for each in read_lines(f"scierc/{split}.json")]
    documents = json.loads((directory / f"redocred/{split}_revised.json").read_bytes())
    yield "Re-DocRED", "en", [join(each["sents"]) for each in documents]
    records = json.loads((directory / f"conll04/{split}.json").read_bytes())
    yield "CoNLL04", "en", group(join(each["tokens"] for each in records))
    records = read_lines(f"crossre/music-{split}.json")
    yield "CrossRE en", "en", group(join(each["sentence"] for each in records))
    for language in ("de", "zh"):
        records = read_lines(f"crossre/{language}/music-{split}.json")
        yield f"CrossRE {language}", language, group(r["sentence-detokenized"] for r in records)


def find_errors(
    split: Splitter, sentences: list[str], language: str, layout: str = "paragraph"
) -> tuple[str, set[int], set[int]]:
    """Return the joined text, and the offsets of its false and of its missed splits."""
    separator = "" if language == "zh" else " "
    if layout == "lines":
        separator, sentences = "\n", [each.rstrip(".。 ") for each in sentences]
    text = separator.join(sentences)
    ends = list(accumulate(len(sentence + separator) for sentence in sentences))
    if layout == "wrapped" and language != "zh":
        text = re.sub(rf"(.{{1,{WRAP_WIDTH}}})(?: |$)", "\\1\n", text)[:-1]

    def normalize(ends: Iterable[int]) -> set[int]:
        """Either side of a quotation mark is the same split, since no entity is between."""
        offsets = {len(text[:end].rstrip(TRAILING_MARKS)) for end in ends}
        return offsets - {0, len(text.rstrip(TRAILING_MARKS))}

    expected = normalize(ends)
    actual = normalize(split(text, language))
    return text, actual - expected, expected - actual


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has the corpora's directories")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--splitters", nargs="+", choices=SPLITTERS, default=["ptr", "sentencex"])
    parser.add_argument(
        "--layout",
        choices=("paragraph", "wrapped", "lines"),
        default="paragraph",
        help="one line; hard-wrapped; or a sentence on each line, without its full stop",
    )
    arguments = parser.parse_args()
    layout, corpora = arguments.layout, list(read_corpora(arguments.data, arguments.split))
    tables: dict[str, Rows] = {"false splits, %": {}, "missed splits, %": {}, "CPU s per MB": {}}
    for name in arguments.splitters:
        rows = [table.setdefault(name, {}) for table in tables.values()]
        for corpus, language, documents in corpora:
            # A few documents come first, so that loading the splitter's models is not timed.
            for each in documents[:WARM_UP_DOCUMENT_COUNT]:
                find_errors(SPLITTERS[name], each, language)
            start = time.process_time()
            errors = [find_errors(SPLITTERS[name], each, language, layout) for each in documents]
            seconds = time.process_time() - start
            length, false_count, missed_count = (
                sum(map(len, column)) for column in zip(*errors, strict=True)
            )
            boundary_count = sum(len(sentences) - 1 for sentences in documents)
            rows[0][corpus] = 100 * false_count / boundary_count
            rows[1][corpus] = 100 * missed_count / boundary_count
            rows[2][corpus] = 1e6 * seconds / length
    for title, table in tables.items():
        print_table(title, table)


if __name__ == "__main__":
    main()
