"""Train on CoNLL04 without labels: from half of its training names, and an entailment teacher."""

import argparse
import random
from pathlib import Path

from linking import read_documents
from tables import print_table
from timing import run_command

from ptr.nsp import Task
from ptr.schema.documents import Document
from ptr.training import DEFAULT_ENCODER
from ptr.utils.file_io import write_json_lines


def list_mentions(documents: list[Document]) -> list[tuple[str, str | None, str, int]]:
    """Return each mention's name, type, document and start."""
    return [
        (document.text[each.start : each.end], each.type, document.id, each.start)
        for document in documents
        for each in document.mentions or ()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="contains conll04/")
    add("--output", type=Path, required=True, help="the directory that keeps the model")
    add("--teacher", default=Task.load("rte").model)
    add("--student", default=DEFAULT_ENCODER)
    arguments = parser.parse_args()
    train_file, test_file = (arguments.data / f"conll04/{x}.json" for x in ("train", "test"))
    train, test = read_documents(train_file), read_documents(test_file)
    terms_file, raw_file, texts_file, predictions_file = (
        arguments.output / f"{name}.jsonl" for name in ("terms", "raw", "texts", "predictions")
    )
    types_by_name = {name: type_ for name, type_, *_ in list_mentions(train)}
    terms = dict(random.Random(1).sample(list(types_by_name.items()), len(types_by_name) // 2))
    write_json_lines(terms_file, ({"name": name, "type": type_} for name, type_ in terms.items()))
    for path, documents in ((raw_file, train), (texts_file, test)):
        write_json_lines(path, ({"id": each.id, "text": each.text} for each in documents))

    teacher = {"rules": "conll04", "entities": terms_file}
    if not ((model := arguments.output / "model") / "all_results.json").exists():
        flags = {"teacher": arguments.teacher, "model_name_or_path": arguments.student}
        run_command("train", **teacher, **flags, unlabeled_file=raw_file, output_dir=model)
    unlisted, rows = {each for each in list_mentions(test) if each[0] not in terms}, {}
    for name, system in {
        "list and teacher": teacher | {"model": arguments.teacher},
        "student": {"model": model},
    }.items():
        files = {"input": texts_file, "output": predictions_file}
        run_command("extract", **system, **files, format="documents")
        files = {"gold": test_file, "predictions": predictions_file}
        result = run_command("score", "--json", rules="conll04", match="strict", **files).result
        found = unlisted.intersection(list_mentions(read_documents(predictions_file)))
        result["recall of unlisted names"] = len(found) / len(unlisted)
        columns = "entity_f1", "recall of unlisted names", "micro_f1"
        rows[name] = {column: [100 * result[column]] for column in columns}
    print_table(f"{len(terms)} terms", rows)


if __name__ == "__main__":
    main()
