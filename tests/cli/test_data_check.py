import json

import pytest

from tests.data.exports import EXPORTS, NATIVE_DOCUMENT, write_brat
from tests.support import get_shared_data, write_jsonl

INVALID_RECORDS = [NATIVE_DOCUMENT, *[NATIVE_DOCUMENT | {"text": "a"}] * 25]


def run_check(run_cli, path, *flags):
    result = run_cli("data", "check", "--input", path, "--json", *flags)
    return result.status, json.loads(result.out)


def get_counts(report):
    return [report[key] for key in ("format", "record_count", "entity_count", "relation_count")]


@pytest.mark.parametrize("name", ["doccano", "label-studio", "spert"])
def test_format_and_counts_are_reported(run_cli, tmp_path, name):
    status, report = run_check(run_cli, write_jsonl(tmp_path / "a.jsonl", [EXPORTS[name]] * 2))
    assert (status, get_counts(report), report["errors"]) == (0, [name, 2, 6, 2], [])


def test_every_invalid_record_is_listed(run_cli, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", INVALID_RECORDS)
    status, report = run_check(run_cli, path)
    assert (status, get_counts(report)) == (2, ["documents", 26, 3, 1])
    assert [each["location"] for each in report["errors"]] == [
        f"{path}, line {number}" for number in range(2, 27)
    ]
    assert run_check(run_cli, path, "--skip_invalid") == (0, report)


def test_check_continues_after_an_unreadable_file(run_cli, tmp_path):
    (write_brat(tmp_path) / "-.json").write_text("[{")
    (tmp_path / "notes.txt").write_text("A raw text.")
    (tmp_path / "photo.png").touch()
    result = run_cli("data", "check", "--input", tmp_path, "--skip_invalid")
    assert result.status == 2
    for part in ("brat 1, text 1", "works_for 1", "photo.png", "-.json: not valid JSON"):
        assert part in result.out


def test_draft_reports_twenty_errors_and_the_total(run_cli, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", INVALID_RECORDS)
    result = run_cli("rules", "draft", "--input", path)
    assert (result.status, result.err.count(f"{path}, line")) == (2, 20)
    assert "25 of 26 records" in result.err
    assert "--skip_invalid" in result.err


def test_streaming_command_stops_at_the_first_error(run_cli, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", INVALID_RECORDS)
    result = run_cli("predict", "--model", tmp_path, "--input", path)
    assert (result.status, result.err.count(f"{path}, line")) == (2, 1)


def test_repeated_gold_id_can_be_skipped(run_cli, tmp_path):
    (path := tmp_path / "gold.csv").write_text("id,text,label\n1,a,Other\n1,b,Other")
    (tmp_path / "predicted.txt").write_text("1\tOther")
    argv = (
        "score",
        "--rules",
        "semeval",
        "--gold",
        path,
        "--predictions",
        tmp_path / "predicted.txt",
    )
    assert "--skip_invalid" in run_cli(*argv).err
    assert run_cli(*argv, "--skip_invalid").status == 0


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("scierc/test.json", ["dygie", 100, 1685, 974]),
        ("semeval/TEST_FILE_FULL.TXT", ["semeval", 2717, 5434, 2717]),
    ],
)
def test_published_corpus_has_its_published_counts(run_cli, name, counts):
    status, report = run_check(run_cli, get_shared_data(name))
    assert (status, get_counts(report)) == (0, counts)
