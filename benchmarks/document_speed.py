"""Time a joint model of documents.py beside the transformers baseline. See docs/benchmarks.md."""

import argparse
import os
import shutil
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from documents import TASKS, get_run_name
from speed import call_baseline, call_preparation, call_python_api
from tables import Rows, print_table
from timing import Measurement, run_command

from ptr.data.loading import read_input_records
from ptr.storage.model_directory import CACHE_DIRECTORY, SETTINGS_FILE
from ptr.training import DEFAULT_ENCODER
from ptr.utils.file_io import read_json, write_json, write_json_lines

SCALING_SENTENCE_COUNTS = (10**4, 10**5, 10**6)


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, directory: Path) -> None:
        task, self.arguments, self.directory = TASKS[arguments.task], arguments, directory
        trained = arguments.models / get_run_name(arguments.task)
        self.model, self.rules = trained / "model", task.rules or trained / "rules.toml"
        self.train_file = task.get_path(arguments.data, "train")
        self.documents = list(read_input_records(task.get_path(arguments.data, "test")))
        self.input = directory / "input.jsonl"

    def measure_given(self) -> None:
        documents, export = self.documents[: self.arguments.size], self.directory / "export"
        write_json_lines(self.input, (document.to_record() for document in documents))
        files = {"model_directory": self.model, "output": export, "input": self.input}
        pair_count = call_preparation("export_to_baseline", **files).result["pair_count"]
        options = {"system": "transformers", "model": export, "rules": self.rules}
        baseline = partial(call_baseline, "time_inference", **options, output=os.devnull)
        self._compare(f"{len(documents)} documents, {pair_count:,} pairs", baseline)

    def measure_raw(self) -> None:
        write_json_lines(self.input, ({"text": document.text} for document in self.documents))
        baseline = partial(call_baseline, "time_encoder_pass", encoder=DEFAULT_ENCODER)
        self._compare(f"{len(self.documents)} raw texts", baseline)

    def measure_context(self) -> None:
        """Time a document model beside the same weights on single sentences."""
        export = shutil.copytree(self.model / CACHE_DIRECTORY, self.directory / "sentences")
        settings = read_json(export / SETTINGS_FILE)
        settings["joint"] |= {"max_distance": None, "links_mentions": False}
        write_json(export / SETTINGS_FILE, settings)
        texts, rows = [document.text for document in self.documents[: self.arguments.size]], {}
        for name, inputs in (("separate texts", texts), ("one text", ["\n\n".join(texts)])):
            write_json_lines(self.input, ({"text": text} for text in inputs))
            for context, model in (("sentence", export), ("document", self.model)):
                run = run_command("extract", model=model, input=self.input, output=os.devnull)
                rows[f"{name}, {context}"] = {
                    "process s": run.seconds,
                    "peak MB": run.peak_megabytes,
                }
        print_table(f"{self.arguments.task}: extract, {len(texts)} raw texts", rows)

    def measure_training(self) -> None:
        """Both systems take `--steps` steps, whose time is scaled to their full schedules."""
        steps, plan_file = self.arguments.steps, self.directory / "plan.json"
        common = {"rules": self.rules, "seed": 1}
        flags = common | {"train_file": self.train_file}
        output = {"encoder": DEFAULT_ENCODER, "output": self.directory / "baseline"}
        call_preparation("write_baseline_plan", path=plan_file, k_shot=None, **flags, **output)
        plan = read_json(plan_file)
        write_json(plan_file, plan | {"batches": plan["batches"][:steps]})
        baseline = call_baseline(
            "time_training", system="transformers", plan_file=plan_file, **common, **output
        )
        # A checkpoint would count as part of the steps.
        flags |= {"max_steps": steps, "save_strategy": "no"}
        run = run_command("train", **flags, output_dir=self.directory / "model")
        step_count = read_json(self.model / "all_results.json")["train_steps"]
        rows: Rows = {
            name: {"steps": count, "process s": seconds + loop_seconds * (count / steps - 1)}
            for name, count, seconds, loop_seconds in (
                ("ptr, command", step_count, run.seconds, run.result["train_runtime"]),
                ("transformers", len(plan["batches"]), baseline.seconds, baseline.result),
            )
        }
        print_table(f"{self.arguments.task}: train", rows)

    def measure_scaling(self) -> None:
        encoder, model, rows = self.directory / "encoder", self.directory / "tiny", {}
        call_preparation("save_tiny_encoder", encoder=DEFAULT_ENCODER, output=encoder)
        flags = {"rules": self.rules, "train_file": self.train_file, "learning_rate": 3e-3}
        run_command("train", **flags, model_name_or_path=encoder, output_dir=model, max_steps=100)
        for size in SCALING_SENTENCE_COUNTS[: self.arguments.scales]:
            texts = islice(cycle(document.text for document in self.documents), size)
            write_json_lines(self.input, ({"text": text} for text in texts))
            run = run_command("extract", model=model, input=self.input, output=os.devnull)
            rows[f"{size:,}"] = {"process s": run.seconds, "peak MB": run.peak_megabytes}
        print_table("raw texts, with a tiny model", rows)

    def _compare(self, title: str, run_baseline: Callable[..., Measurement]) -> None:
        """The systems are interleaved, round by round, and each reports its fastest round."""
        files = {"model": self.model, "output": os.devnull}
        systems: dict[str, Callable[..., Measurement]] = {
            "ptr, command": partial(run_command, "extract", **files),
            "ptr, python": partial(call_python_api, "time_inference", method="extract", **files),
            "transformers": run_baseline,
        }
        rounds = [
            [run(input=self.input) for run in systems.values()]
            for _ in range(self.arguments.rounds)
        ]
        rows: Rows = {}
        for name, *runs in zip(systems, *rounds, strict=True):
            run = min(runs, key=lambda each: each.seconds)
            rows[name] = {
                "process s": run.seconds,
                "call s": run.result,
                "peak MB": run.peak_megabytes,
            }
        print_table(f"{self.arguments.task}: extract, {title}", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("task", choices=TASKS)
    add("measurements", nargs="+", choices=("given", "raw", "context", "training", "scaling"))
    add("--data", type=Path, required=True, help="as in documents.py")
    add("--models", type=Path, required=True, help="the --output of documents.py")
    add("--size", type=int, help="how many test documents are run by given and context")
    add("--rounds", type=int, default=1)
    add("--steps", type=int, default=20, help="how many training steps are timed")
    add("--scales", type=int, default=len(SCALING_SENTENCE_COUNTS), help="how many input sizes")
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory:
        benchmark = Benchmark(arguments, Path(directory))
        for name in arguments.measurements:
            getattr(benchmark, f"measure_{name}")()


if __name__ == "__main__":
    main()
