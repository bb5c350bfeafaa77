"""A joint model through the commands: raw text in, entities and triples out."""

import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from ptr import RelationExtractor
from ptr.utils.file_io import read_json
from tests.support import make_documents, read_jsonl, write_jsonl

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from ptr.cli import main; exit(main())"


@pytest.fixture
def texts(documents, tmp_path):
    records = [{key: each[key] for key in ("id", "text")} for each in read_jsonl(documents.test)]
    return write_jsonl(tmp_path / "texts.jsonl", records)


def test_training_reports_what_extract_and_score_give(
    run_cli, document_model_directory, documents, texts, tmp_path
):
    output, rules = tmp_path / "found.jsonl", documents.train.with_name("rules.toml")
    flags = "--model", document_model_directory, "--format", "documents", "--output", output
    assert run_cli("extract", "--input", texts, *flags).status == 0
    flags = "--rules", rules, "--gold", documents.test, "--predictions", output, "--json"
    scores = json.loads(run_cli("score", *flags, "--match", "strict").out)
    results = read_json(document_model_directory / "all_results.json")
    assert results["test_entity_f1"] == scores["entity_f1"] > 0.9
    assert results["test_end_to_end_f1"] == scores["micro_f1"] > 0.9
    assert "from raw text" in (document_model_directory / "report.html").read_text()


def test_an_empty_list_of_entities_is_recognized_and_a_given_one_is_kept(document_model_directory):
    extractor, (document,) = (
        RelationExtractor.from_pretrained(document_model_directory),
        make_documents(1),
    )
    inputs = [
        document | {"entities": each, "relations": []} for each in ([], document["entities"][:1])
    ]
    assert [len(each["entities"]) for each in extractor.annotate(inputs)] == [5, 1]


def test_a_term_list_or_a_type_map_replaces_what_the_head_gives(document_model_directory):
    def annotate(**options):
        extractor = RelationExtractor.from_pretrained(document_model_directory, **options)
        return extractor.annotate(make_documents(1)[0]["text"])[0]

    assert [each["text"] for each in annotate(entities={"met": "PER"})["entities"]] == ["met"]
    assert annotate()["relations"]
    assert annotate(type_map={"FIRM": "DATE"})["relations"] == []


def test_bf16_is_close_to_fp32(document_model_directory):
    expected, actual = (
        RelationExtractor.from_pretrained(document_model_directory, precision=precision).extract(
            [each["text"] for each in make_documents(2)], screen=False
        )
        for precision in ("fp32", "bf16")
    )
    assert [each["score"] for each in actual] == pytest.approx(
        [x["score"] for x in expected], abs=0.03
    )
    assert expected


@pytest.mark.slow
def test_an_export_reads_raw_text_without_torch(run_cli, document_model_directory, texts, tmp_path):
    flags = "--model", document_model_directory, "--precision", "int8"
    assert run_cli("export", *flags, "--output", tmp_path / "export").status == 0
    argv = "extract", "--model", tmp_path / "export", "--input", texts, "--explain"
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, *argv], capture_output=True, text=True
    )
    assert result.stdout == run_cli(*argv).out != "", result.stderr


def test_a_resumed_run_ends_with_the_same_weights(run_cli, encoder, files, tmp_path):
    flags = [
        "--rules",
        files.rules,
        "--model_name_or_path",
        encoder(),
        "--output_dir",
        tmp_path / "out",
    ]
    flags += ["--train_file", write_jsonl(tmp_path / "train.jsonl", make_documents(6))]
    flags += ["--max_steps", 8, "--save_steps", 4, "--learning_rate", 1e-3]
    assert run_cli("train", *flags).status == 0
    expected = {k: v.clone() for k, v in load_file(tmp_path / "out" / "model.safetensors").items()}
    checkpoint = tmp_path / "out" / "checkpoint-4"
    assert run_cli("train", *flags, "--resume_from_checkpoint", checkpoint).status == 0
    torch.testing.assert_close(load_file(tmp_path / "out" / "model.safetensors"), expected)
