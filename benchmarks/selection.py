"""Simulate the labeling loop: `select` against random selection. See docs/benchmarks.md."""

import argparse
import json
import random
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

from documents import TASKS
from more_itertools import map_reduce
from tables import Rows, print_table
from timing import run_command

from ptr.data.loading import read_input_records
from ptr.data.pairing import group_by_sentence
from ptr.schema.documents import Document, Relation, to_document
from ptr.utils.file_io import read_lines, write_json_lines

RESULTS_FILE = Path(__file__).with_suffix(".jsonl")
START_COUNT = 25
_RUN_KEYS = ("task", "encoder", "seed", "strategy", "sentences")


def read_sentences(path: Path) -> list[Document]:
    """Each sentence is a text of its own, without entity ids."""
    sentences: list[Document] = []
    for document in map(to_document, read_input_records(path)):
        mentions = document.mentions or ()
        for context, indices in group_by_sentence(document, 0):
            local = [replace(mentions[i].shift(-context.start), entity_id=None) for i in indices]
            relations = [
                Relation(indices.index(each.subject), indices.index(each.object), each.label)
                for each in document.relations or ()
                if each.subject in indices and each.object in indices
            ]
            id_ = f"s{len(sentences)}"
            sentences.append(Document(id_, context.text, tuple(local), tuple(relations)))
    return sentences


class Simulation:
    def __init__(self, arguments: argparse.Namespace, seed: int) -> None:
        task, self.arguments, self.seed = TASKS[arguments.task], arguments, seed
        self.directory = (
            arguments.output / f"{arguments.task}-{Path(arguments.encoder).name}-{seed}"
        )
        self.pool = read_sentences(task.get_path(arguments.data, "train"))
        random.Random(seed).shuffle(self.pool)
        self.test_file = self._write("test", read_sentences(task.get_path(arguments.data, "test")))
        self.rules = task.rules or self.directory / "rules.toml"
        if task.rules is None and not Path(self.rules).exists():
            flags = {"input": self._write("all", self.pool), "symmetric": task.symmetric}
            run_command("rules", "draft", **flags, output=self.rules)

    def run_random(self, counts: list[int]) -> None:
        for count in counts:
            self._measure("random", self.pool[:count])

    def run_selection(self, counts: list[int]) -> None:
        labeled, by_id = self.pool[:START_COUNT], {each.id: each for each in self.pool}
        model = self._measure("random", labeled)
        pool_file = self._write("pool", [Document(each.id, each.text) for each in self.pool])
        for count in counts:
            if not (selected := self.directory / f"selected-{count}.jsonl").exists():
                flags = {"model": model, "input": pool_file, "count": count - len(labeled)}
                run_command(
                    "select", **flags, exclude=self._write("done", labeled), output=selected
                )
            labeled = labeled + [by_id[each.id] for each in read_input_records(selected)]
            model = self._measure("select", labeled)

    def _measure(self, strategy: str, labeled: list[Document]) -> Path:
        """Train and score a model, unless an earlier call has, and return its directory."""
        arguments, model = self.arguments, self.directory / f"{strategy}-{len(labeled)}"
        if not (model / "all_results.json").exists():
            flags = {"rules": self.rules, "train_file": self._write("train", labeled)}
            flags |= {"model_name_or_path": arguments.encoder, "seed": self.seed}
            run_command("train", "--overwrite", **flags, output_dir=model)
        key = arguments.task, arguments.encoder, self.seed, strategy, len(labeled)
        row = dict(zip(_RUN_KEYS, key, strict=True))
        if not any(row.items() <= each.items() for each in read_results(arguments.results_file)):
            row["tokens"] = sum(len(each.text.split()) for each in labeled)
            with arguments.results_file.open("a") as file:
                print(json.dumps(row | self._score(model)), file=file)
        return model

    def _score(self, model: Path) -> dict[str, float]:
        tests = [Document(each.id, each.text) for each in read_input_records(self.test_file)]
        texts, output = self._write("texts", tests), self.directory / f"{model.name}.jsonl"
        run_command("extract", model=model, input=texts, output=output, format="documents")
        flags = {"rules": self.rules, "gold": self.test_file, "predictions": output}
        result = run_command("score", "--json", **flags, match="strict").result
        return {name: round(100 * result[name], 1) for name in ("micro_f1", "entity_f1")}

    def _write(self, name: str, documents: list[Document]) -> Path:
        path = self.directory / f"{name}.jsonl"
        write_json_lines(path, (document.to_record() for document in documents))
        return path


def read_results(path: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, read_lines(path))) if path.exists() else []


def summarize(results: list[dict[str, Any]]) -> dict[tuple[str, int], list[dict[str, Any]]]:
    groups = map_reduce(results, lambda row: (row["strategy"], row["sentences"]))
    return dict(sorted(groups.items()))


def save_figure(results: list[dict[str, Any]], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "ptr"}
    figure, all_axes = plt.subplots(1, 2, figsize=(8, 3.2), sharey=True, layout="constrained")
    for axes, unit in zip(all_axes, ("sentences", "tokens"), strict=True):
        for strategy in ("select", "random"):
            points = sorted(
                (mean(row[unit] for row in rows), mean(row["micro_f1"] for row in rows))
                for (name, count), rows in summarize(results).items()
                if name == strategy or count == START_COUNT
            )
            axes.plot(*zip(*points, strict=True), marker="o", label=strategy)
        axes.set_xlabel(f"labeled {unit}")
    all_axes[0].set_ylabel("micro-F1 from raw text")
    all_axes[0].legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("task", choices=("conll04", "scierc"))
    add("--data", type=Path, required=True, help="as in documents.py")
    add("--output", type=Path, required=True, help="the directory that keeps the models")
    add("--encoder", default="FacebookAI/roberta-base")
    add("--seeds", nargs="*", type=int, default=[1])
    add("--select", nargs="*", type=int, default=[60, 120], help="the size after each round")
    add("--random", nargs="*", type=int, default=[60, 120, 200])
    add("--results_file", type=Path, default=RESULTS_FILE)
    add("--figure", type=Path)
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        simulation = Simulation(arguments, seed)
        simulation.run_selection(arguments.select)
        simulation.run_random(arguments.random)
    setting = {"task": arguments.task, "encoder": arguments.encoder}.items()
    results = [row for row in read_results(arguments.results_file) if setting <= row.items()]
    rows: Rows = {
        f"{strategy}, {count}": {
            name: [row[name] for row in group] for name in ("tokens", "entity_f1", "micro_f1")
        }
        for (strategy, count), group in summarize(results).items()
    }
    print_table(arguments.task, rows)
    if arguments.figure:
        save_figure(results, arguments.figure)


if __name__ == "__main__":
    main()
