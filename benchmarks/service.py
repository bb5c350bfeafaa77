"""Time `serve` beside `extract`, and follow the memory of `serve` and `select`."""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from itertools import count, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from tables import Rows, print_table
from timing import run_command, time_call

from ptr import RelationExtractor
from ptr.data.loading import read_input_records
from ptr.utils.file_io import write_json_lines

CLIENT_COUNT = 16
LATENCY_TEXT_COUNT = 60
MEMORY_STAGES = (10_000, 40_000, 50_000)
POOL_SIZES = (10_000, 100_000)


@contextmanager
def start_service(model: str) -> Iterator[tuple[int, psutil.Process]]:
    argv = [sys.executable, "-m", "ptr", "serve", "--model", model, "--port", "0"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            ports = (re.search(r"http://.*:(\d+)", line) for line in process.stderr)
            yield int(next(filter(None, ports))[1]), psutil.Process(process.pid)
        finally:
            process.terminate()


def post_text(connection: HTTPConnection, text: str) -> Any:
    body = json.dumps({"documents": [{"id": "a", "text": text}]})
    connection.request("POST", "/extract", body.encode(), {"Content-Type": "application/json"})
    return json.load(connection.getresponse())["results"]


def post_concurrently(port: int, texts: Sequence[str]) -> list[Any]:
    """Each client sends one text, waits for the response, and takes the next."""
    indices, results = iter(range(len(texts))), [None] * len(texts)

    def run_client(_: int) -> None:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            for index in indices:
                results[index] = post_text(connection, texts[index])

    with ThreadPoolExecutor(CLIENT_COUNT) as executor:
        list(executor.map(run_client, range(CLIENT_COUNT)))
    return results


def generate_distinct_texts(texts: Sequence[str]) -> Iterator[str]:
    return (f"{text} {number}" for number in count() for text in texts)


def measure_speed(model: str, texts: Sequence[str]) -> Rows:
    extractor = RelationExtractor.from_pretrained(model)
    extractor.warm_up()
    documents = [{"id": "a", "text": text} for text in texts]
    with start_service(model) as (port, _):
        batch_seconds, expected = time_call(partial(extractor.extract, documents))
        service_seconds, results = time_call(partial(post_concurrently, port, texts))
        if [triple for triples in results for triple in triples] != expected:
            sys.exit("The results of the service differ from those of extract.")
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            calls = extractor.extract, partial(post_text, connection)
            direct, served = zip(
                *([time_call(partial(f, x))[0] for f in calls] for x in texts[:LATENCY_TEXT_COUNT]),
                strict=True,
            )
    added = median(b - a for a, b in zip(direct, served, strict=True))
    return {
        "extract": {"texts a second": len(texts) / batch_seconds, "one, ms": 1e3 * median(direct)},
        "serve": {"texts a second": len(texts) / service_seconds, "added, ms": 1e3 * added},
    }


def measure_memory(model: str, texts: Sequence[str]) -> Rows:
    rows, inputs, total = {}, generate_distinct_texts(texts), 0
    with start_service(model) as (port, process):
        for size in MEMORY_STAGES:
            post_concurrently(port, list(islice(inputs, size)))
            total += size
            rows[f"{total:,} requests"] = {"resident MB": process.memory_info().rss / 2**20}
    return rows


def measure_pool(model: str, texts: Sequence[str]) -> Rows:
    rows = {}
    with TemporaryDirectory() as directory:
        for size in POOL_SIZES:
            pool = islice(generate_distinct_texts(texts), size)
            write_json_lines(path := Path(directory, "pool.jsonl"), ({"text": x} for x in pool))
            run = run_command("select", model=model, input=path, count=100, output=os.devnull)
            rows[f"{size:,} texts"] = {"process s": run.seconds, "peak MB": run.peak_megabytes}
    return rows


def main() -> None:
    measurements = {"speed": measure_speed, "memory": measure_memory, "pool": measure_pool}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", nargs="+", choices=measurements)
    parser.add_argument("--model", required=True, help="a joint model")
    parser.add_argument("--input", required=True, help="only the texts of its records are used")
    arguments = parser.parse_args()
    texts = [record.text for record in read_input_records(arguments.input, raw_text=True)]
    for name in arguments.measurements:
        print_table(name, measurements[name](arguments.model, texts))


if __name__ == "__main__":
    main()
