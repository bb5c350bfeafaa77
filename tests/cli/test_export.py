import json
import shutil

import pytest

from ptr import PTRModel, RelationExtractor
from tests.support import make_documents


@pytest.fixture
def export_directory(run_cli, document_model_directory, tmp_path):
    assert (
        run_cli("export", "--model", document_model_directory, "--output", tmp_path / "out").status
        == 0
    )
    return tmp_path / "out"


@pytest.mark.parametrize(("flag", "precision"), [("auto", "fp32"), ("int8", "int8")])
def test_export_gives_same_triples_as_source_model(
    run_cli, document_model_directory, tmp_path, flag, precision
):
    run_cli(
        "export", "--model", document_model_directory, "--output", tmp_path, "--precision", flag
    )
    options = {"entities": {"PER": ["ada"], "FIRM": ["x1"]}}
    model = RelationExtractor(
        PTRModel.from_pretrained(document_model_directory), precision, **options
    )
    texts = [*make_documents(6), "ada works at x1."]
    actual, expected = (
        extractor.extract(texts)
        for extractor in (RelationExtractor.from_pretrained(tmp_path, **options), model)
    )
    assert expected
    assert actual == [
        triple | {"score": pytest.approx(triple["score"], abs=1e-4)} for triple in expected
    ]
    assert (tmp_path / "entities.json").read_text() == (
        document_model_directory / "entities.json"
    ).read_text()


def test_overwrite_replaces_only_an_export(
    run_cli, trained_model_directory, export_directory, tmp_path
):
    assert (
        "--overwrite"
        in run_cli("export", "--model", trained_model_directory, "--output", export_directory).err
    )
    assert (
        run_cli(
            "export",
            "--model",
            trained_model_directory,
            "--output",
            export_directory,
            "--overwrite",
        ).status
        == 0
    )
    model = shutil.copytree(trained_model_directory, tmp_path / "model")
    for target in (model, model / "config.json"):
        result = run_cli("export", "--model", model, "--output", target, "--overwrite")
        assert (result.status, "is in use" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("name", "modify_content", "flags", "message"),
    [
        ("model.onnx", lambda content: content[:-9], [], "files have changed since the export"),
        ("graph.json", lambda _: b"{}", [], "graph.json: 'rules' is missing"),
        ("graph.json", lambda _: json.dumps({"graph_version": 99}).encode(), [], "Upgrade ptr"),
        ("graph.json", bytes, ["--precision", "int8"], "was exported in fp32"),
    ],
)
def test_invalid_export_is_rejected(
    run_cli, export_directory, documents, name, modify_content, flags, message
):
    (export_directory / name).write_bytes(modify_content((export_directory / name).read_bytes()))
    result = run_cli("predict", "--model", export_directory, "--input", documents.test, *flags)
    assert (result.status, message in result.err) == (2, True)
