"""Time ptr and the baselines on single pairs, and print the speed tables of docs/benchmarks.md."""

import argparse
import os
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from more_itertools import ilen
from tables import Rows, print_table
from timing import Measurement, call_in_subprocess, run_command

from ptr.data.loading import read_input_records
from ptr.data.pairing import generate_pairs
from ptr.training import DEFAULT_ENCODER
from ptr.utils.file_io import write_json_lines

SMALL_INPUT_SIZE = 10
# The padded baseline would take hours, so its time is extrapolated from a sample.
PADDED_SENTENCE_COUNT = 16
PADDED_TRAINING_EXAMPLE_COUNT = 4
SCALING_PAIR_COUNTS = (10**4, 10**5, 10**6)

call_baseline = partial(call_in_subprocess, "baseline.py")
call_preparation = partial(call_in_subprocess, "preparation.py")
call_python_api = partial(call_in_subprocess, "python_api.py")


TRAIN_FILE, TEST_FILE, RULES = "semeval/TRAIN_FILE.TXT", "semeval/TEST_FILE_FULL.TXT", "semeval"
K_SHOT_BY_TASK = {"semeval-16": 16, "semeval": None}


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, directory: Path) -> None:
        self.arguments, self.directory = arguments, directory
        self.train_file = arguments.data / TRAIN_FILE
        self.test_file = self._write_sample("test", None)
        self.predictions_file = directory / "predictions.jsonl"

    def measure_training(self) -> None:
        """The systems are interleaved, seed by seed."""
        results: dict[str, list[tuple[Measurement, float]]] = {}
        plan_file, encoder = self.directory / "plan.json", self.arguments.encoder
        for seed in self.arguments.seeds:
            common = {"rules": RULES, "seed": seed}
            flags = common | {
                "train_file": self.train_file,
                "k_shot": K_SHOT_BY_TASK[self.arguments.task],
            }
            plan = call_preparation(
                "write_baseline_plan",
                path=plan_file,
                encoder=encoder,
                output=self.directory / "plan",
                **flags,
            ).result
            train_baseline = partial(
                call_baseline, "time_training", encoder=encoder, plan_file=plan_file, **common
            )
            for system in dict.fromkeys(["command", *self.arguments.train_systems]):
                model = self.directory / f"{system}-{seed}"
                if system == "command":
                    run = run_command(
                        "train", model_name_or_path=encoder, output_dir=model, **flags
                    )
                elif system == "python":
                    run = call_python_api("time_training", encoder=encoder, output=model, **flags)
                else:
                    run = train_baseline(system=system, output=model)
                is_ptr = system in ("command", "python")
                (self._run_command if is_ptr else partial(self._run_baseline, system))(
                    model, self.test_file
                )
                results.setdefault(f"ptr, {system}" if is_ptr else system, []).append(
                    (run, self._compute_f1())
                )
        rows: Rows = {
            name: {
                "process s": mean(run.seconds for run, _ in runs),
                "peak MB": max(run.peak_megabytes for run, _ in runs),
                "F1": [f1 for _, f1 in runs],
            }
            for name, runs in results.items()
        }
        run = train_baseline(
            system="padded", output=None, sample_size=PADDED_TRAINING_EXAMPLE_COUNT
        )
        scale = plan["example_count"] / PADDED_TRAINING_EXAMPLE_COUNT
        rows["padded"] = {"process s": run.result * scale}
        rows["compute bound, transformers"] = {"process s": plan["compute_bound_seconds"]}
        print_table(f"{self.arguments.task}: train, {plan['step_count']:,} steps", rows)

    def measure_inference(self) -> None:
        """The systems are interleaved, round by round, and each reports its minimum."""
        seed, test_file = self.arguments.seeds[0], self.test_file
        small_file = self._write_sample("small", SMALL_INPUT_SIZE)
        model, export = self.directory / f"command-{seed}", self.directory / "export"
        bounds = call_preparation(
            "export_to_baseline", model_directory=model, output=export, input=test_file
        ).result
        trained = {name: self.directory / f"{name}-{seed}" for name in self.arguments.train_systems}
        baselines = {"transformers": export, "marker": trained.get("marker", export)}
        call_api = partial(call_python_api, method="predict", model=model)
        systems: dict[str, Callable[[Path], Measurement]] = {
            "ptr, command": partial(self._run_command, model),
            "ptr, python": lambda input: call_api(
                "time_inference", input=input, output=self.predictions_file
            ),
            **{name: partial(self._run_baseline, name, path) for name, path in baselines.items()},
        }
        rows: Rows = {name: {} for name in systems}
        for _ in range(self.arguments.rounds):
            for name, run_system in systems.items():
                metrics = self._collect_metrics(run_system(test_file)) | {
                    "10 sentences s": run_system(small_file).seconds
                }
                rows[name] = {k: min(v, rows[name].get(k, v)) for k, v in metrics.items()}
        rows["ptr, python"]["one sentence ms"] = (
            1000 * call_api("measure_latency", input=test_file).result
        )
        for name, path in baselines.items():
            run = call_baseline(
                "measure_latency", system=name, model=path, rules=RULES, input=test_file
            )
            rows[name]["one sentence ms"] = 1000 * run.result

        argv = ["--precision", bounds["precision"]]
        rows[f"ptr, `{' '.join(argv)}`"] = self._collect_metrics(
            self._run_command(model, test_file, *argv)
        )
        if "marker" not in trained:
            del rows["marker"]["F1"]
        sample_file = self._write_sample("padded", PADDED_SENTENCE_COUNT)
        run = self._run_baseline("padded", export, sample_file)
        scale = bounds["pair_count"] / ilen(generate_pairs(read_input_records(sample_file)))
        rows["padded"] = {"call s": run.result * scale, "peak MB": run.peak_megabytes}
        rows["compute bound, transformers"] = {"call s": bounds["baseline_seconds"]}
        rows["compute bound, ptr"] = {"call s": bounds["ptr_seconds"]}
        print_table(f"{self.arguments.task}: predict, {bounds['pair_count']:,} pairs", rows)

    def _write_sample(self, name: str, size: int | None) -> Path:
        path = self.directory / f"{name}.jsonl"
        records = read_input_records(self.arguments.data / TEST_FILE)
        write_json_lines(path, (record.to_record() for record in islice(records, size)))
        return path

    def _compute_f1(self) -> float:
        files = {"gold": self.test_file, "predictions": self.predictions_file}
        return 100 * run_command("score", "--json", rules=RULES, **files).result["micro_f1"]

    def _run_command(self, model: Path, input: Path, *argv: str) -> Measurement:
        return run_command("predict", *argv, model=model, input=input, output=self.predictions_file)

    def _run_baseline(self, system: str, model: Path, input: Path) -> Measurement:
        files = {"model": model, "input": input, "output": self.predictions_file}
        return call_baseline("time_inference", system=system, rules=RULES, **files)

    def _collect_metrics(self, run: Measurement) -> dict[str, Any]:
        metrics = {"process s": run.seconds, "call s": run.result, "peak MB": run.peak_megabytes}
        return {k: v for k, v in metrics.items() if v is not None} | {"F1": [self._compute_f1()]}


def measure_pair_scaling(arguments: argparse.Namespace, directory: Path) -> None:
    model, input, rows = directory / "model", directory / "pairs.jsonl", {}
    call_preparation("save_tiny_model", encoder=arguments.encoder, rules="semeval", output=model)
    records = [record.to_record() for record in read_input_records(arguments.data / TRAIN_FILE)]
    for size in SCALING_PAIR_COUNTS:
        write_json_lines(input, (r | {"id": i} for i, r in zip(range(size), cycle(records))))
        run = run_command("predict", model=model, input=input, output=os.devnull)
        rows[f"{size:,}"] = {"process s": run.seconds, "peak MB": run.peak_megabytes}
    print_table("pairs, with a tiny model", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add, systems = parser.add_argument, ["python", "transformers", "marker"]
    add("task", choices=[*K_SHOT_BY_TASK, "million"])
    add("--data", type=Path, required=True, help="contains semeval/")
    add("--encoder", default=DEFAULT_ENCODER, help="a model with RoBERTa's architecture")
    add("--train_systems", nargs="*", choices=systems, default=systems, help="besides the command")
    add("--seeds", nargs="+", type=int, default=[1])
    add("--rounds", type=int, default=2, help="repetitions of inference; 0 times only training")
    arguments = parser.parse_args()
    for dtype, throughput in call_preparation("measure_throughputs").result.items():
        print(f"Matrix multiplication in {dtype}: {throughput / 1e9:,.0f} GOP/s")
    with TemporaryDirectory() as directory:
        if arguments.task == "million":
            measure_pair_scaling(arguments, Path(directory))
        else:
            benchmark = Benchmark(arguments, Path(directory))
            benchmark.measure_training()
            if arguments.rounds:
                benchmark.measure_inference()


if __name__ == "__main__":
    main()
