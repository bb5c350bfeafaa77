"""Measure wrong and missed merges on gold mentions, and the time to link a book."""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import combinations, cycle
from pathlib import Path

from tables import Rows, print_table

from ptr import RelationExtractor
from ptr.data.linking import link_by_name
from ptr.data.loading import read_input_records
from ptr.data.names import normalize_name
from ptr.schema.documents import Document, Mention, to_document

type Linker = Callable[[str, Sequence[Mention]], Sequence[int]]
"""Takes a text and its mentions. Returns one number per mention, which is equal in an entity."""

CORPORA = {
    "Re-DocRED": {"dev": "redocred/dev_revised.json", "test": "redocred/test_revised.json"},
    "BC5CDR": {
        "dev": "bc5cdr/CDR_DevelopmentSet.PubTator.txt",
        "test": "bc5cdr/CDR_TestSet.PubTator.txt",
    },
    "SciERC": {"dev": "scierc/dev.json", "test": "scierc/test.json"},
}
BOOK_MENTION_COUNTS = (10_000, 100_000)


def read_documents(path: Path) -> list[Document]:
    return [to_document(record) for record in read_input_records(path)]


def measure_linking(link: Linker, documents: Iterable[Document]) -> dict[str, float]:
    """Return the pairwise precision and recall of `link`, in percent, and its error counts.

    A mention without an `entity_id` is an entity of its own. A mention of several entities
    is given to `link` once, and may be merged with any of them.
    """
    counts: Counter[tuple[bool, bool]] = Counter()
    for document in documents:
        ids_by_mention: dict[Mention, set[str | None]] = defaultdict(set)
        for mention in sorted(document.mentions or (), key=lambda each: each.offsets):
            ids_by_mention[replace(mention, entity_id=None)].add(mention.entity_id)
        links = link(document.text, list(ids_by_mention))
        pairs = combinations(zip(links, ids_by_mention.values(), strict=True), 2)
        counts.update((a == b, bool(a_ids & b_ids - {None})) for (a, a_ids), (b, b_ids) in pairs)
    correct, wrong, missed = counts[True, True], counts[True, False], counts[False, True]
    return {
        "precision": 100 * correct / max(correct + wrong, 1),
        "recall": 100 * correct / max(correct + missed, 1),
        "wrong merges": wrong,
        "missed merges": missed,
    }


def link_equal_names(text: str, mentions: Sequence[Mention]) -> list[int]:
    keys = [(normalize_name(text[each.start : each.end]), each.type) for each in mentions]
    return [keys.index(key) for key in keys]


def link_without_types(text: str, mentions: Sequence[Mention]) -> list[int]:
    return link_by_name(text, [replace(mention, type=None) for mention in mentions])


LINKERS: dict[str, Linker] = {
    "equal names": link_equal_names,
    "link_by_name": link_by_name,
    "link_by_name without types": link_without_types,
}


def measure_book(documents: Sequence[Document], mention_count: int) -> float:
    """Return the CPU seconds to link `documents` as one text with `mention_count` mentions."""
    texts, offset = [], 0
    mentions: list[Mention] = []
    for document in cycle(documents):
        mentions += [mention.shift(offset) for mention in document.mentions or ()]
        texts.append(document.text)
        offset += len(document.text) + 1
        if len(mentions) >= mention_count:
            break
    start = time.process_time()
    link_by_name("\n".join(texts), mentions[:mention_count])
    return time.process_time() - start


def measure_model(model: str, documents: Sequence[Document]) -> Rows:
    """From raw text, on the mentions that the model finds with their exact spans."""
    by_name, learned, gold = {}, {}, []
    results = RelationExtractor.from_pretrained(model).recognize_entities(x.text for x in documents)
    for document, found in zip(documents, results, strict=True):
        mentions, spans = found.mentions or (), [each.offsets for each in found.mentions or ()]
        by_name[found.text] = dict(zip(spans, link_by_name(found.text, mentions), strict=True))
        learned[found.text] = dict(zip(spans, found.list_entity_indices(), strict=True))
        retained = tuple(each for each in document.mentions or () if each.offsets in spans)
        gold.append(replace(document, mentions=retained))

    def create_linker(links: dict[str, dict[tuple[int, int], int]]) -> Linker:
        return lambda text, mentions: [links[text][each.offsets] for each in mentions]

    linkers = {"by name": create_linker(by_name), "and by link score": create_linker(learned)}
    return {name: measure_linking(link, gold) for name, link in linkers.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="contains bc5cdr/, redocred/ and scierc/")
    add("--split", choices=("dev", "test"), default="test")
    add("--model", help="measure this Re-DocRED model's link scores instead")
    add("--size", type=int, help="how many documents the model reads")
    arguments = parser.parse_args()
    if arguments.model:
        documents = read_documents(arguments.data / CORPORA["Re-DocRED"][arguments.split])
        print_table("Re-DocRED", measure_model(arguments.model, documents[: arguments.size]))
        return
    rows: Rows = {}
    book = []
    for corpus, paths in CORPORA.items():
        documents = read_documents(arguments.data / paths[arguments.split])
        book += documents
        for name, link in LINKERS.items():
            rows[f"{corpus}, {name}"] = measure_linking(link, documents)
    print_table(arguments.split, rows)
    rows = {f"{count:,}": {"CPU s": measure_book(book, count)} for count in BOOK_MENTION_COUNTS}
    print_table("mentions in one text", rows)


if __name__ == "__main__":
    main()
