"""Files that released versions wrote. Add a directory for each new format; never regenerate one."""

import json
import shutil

import pytest

from ptr import RelationExtractor
from ptr.essay import EssayScorer
from ptr.essay.configuration import FORMAT_VERSION as ESSAY_VERSION
from ptr.modeling.configuration import FORMAT_VERSION as RELATIONS_VERSION
from ptr.nsp import NSPClassifier
from ptr.nsp.task import FORMAT_VERSION as NSP_VERSION
from ptr.storage.schemas import ONNX_FORMAT_VERSION
from tests.support import ROOT, read_jsonl

STORED = ROOT / "tests" / "stored"
CHECKPOINT_COMMANDS = {
    (directory.name, name): command.split()
    for directory in sorted(STORED.glob("checkpoints_*"))
    for name, command in json.loads((directory / "commands.json").read_text()).items()
}


def list_versions(prefix, latest_version):
    return [f"{prefix}_{version + 1}" for version in range(latest_version)]


def assert_same_prediction(actual, expected):
    assert actual.pop("scores", None) == expected.pop("scores", None)
    assert actual == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", list_versions("relations", RELATIONS_VERSION))
def test_stored_relation_model_gives_expected_scores(name):
    extractor = RelationExtractor.from_pretrained(STORED / name, precision="fp32")
    for line in read_jsonl(STORED / name / "expected.jsonl"):
        (prediction,) = extractor.predict([line["example"]], top_k=4)
        assert prediction["top_k"] == [pytest.approx(best, abs=1e-4) for best in line["top_k"]]


@pytest.mark.parametrize("name", list_versions("export", ONNX_FORMAT_VERSION))
def test_stored_export_gives_expected_scores(name):
    extractor = RelationExtractor.from_pretrained(STORED / name)
    for line in read_jsonl(STORED / name / "expected.jsonl"):
        (prediction,) = extractor.predict([line["example"]], top_k=4)
        actual, expected = (
            {best["relation"]: best["score"] for best in each["top_k"]}
            for each in (prediction, line)
        )
        assert actual == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("name", ["relations_4", "relations_5", "export_2", "export_3"])
def test_stored_joint_model_annotates_raw_text_as_expected(name):
    extractor = RelationExtractor.from_pretrained(STORED / name)
    for expected in read_jsonl(STORED / name / "expected_documents.jsonl"):
        (actual,) = extractor.annotate(expected["text"])
        for key in ("entities", "relations"):
            # Later releases may add keys.
            rows = zip(actual[key], expected[key], strict=True)
            stored = [{name: record[name] for name in names} for record, names in rows]
            assert stored == [pytest.approx(each, abs=0.02) for each in expected[key]] != []


@pytest.mark.parametrize("name", ["relations_2", "relations_3", "export_1"])
def test_stored_model_keeps_its_entity_vocabulary(name):
    scorer = RelationExtractor.from_pretrained(STORED / name).scorer
    vocabulary = scorer.entity_vocabulary
    assert scorer.uses_default_tagger
    assert vocabulary.types == ["DATE", "FIRM", "PER"]
    assert ("x0", "FIRM") in vocabulary.get_terms()


@pytest.mark.parametrize(
    ("name", "model_class"),
    [(name, NSPClassifier) for name in list_versions("nsp", NSP_VERSION)]
    + [(name, EssayScorer) for name in list_versions("essay", ESSAY_VERSION)],
)
def test_stored_nsp_or_essay_model_gives_expected_predictions(name, model_class):
    model = model_class.from_pretrained(STORED / name, precision="fp32")
    for line in read_jsonl(STORED / name / "expected.jsonl"):
        assert_same_prediction(*model.predict(line["row"]), line["answer"])


@pytest.mark.parametrize(("version", "name"), CHECKPOINT_COMMANDS)
def test_stored_checkpoint_resumes_to_the_predictions_of_its_uninterrupted_run(
    run_cli, tmp_path, monkeypatch, version, name
):
    directory = shutil.copytree(STORED / version, tmp_path / "run")
    shutil.copytree(directory / name / "checkpoint-4", directory / "out" / "checkpoint-4")
    monkeypatch.chdir(directory)
    result = run_cli(*CHECKPOINT_COMMANDS[version, name], "--resume_from_checkpoint")
    assert result.status == 0, result.err
    for actual, expected in zip(
        read_jsonl(directory / "out" / "test_predictions.jsonl"),
        read_jsonl(directory / name / "expected.jsonl"),
        strict=True,
    ):
        assert_same_prediction(actual, expected)
