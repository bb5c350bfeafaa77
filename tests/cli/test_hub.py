"""Uploads by the real Hub client to a mock Hub server on the loopback interface."""

import base64
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest

from ptr import PTRArguments, PTRModel, PTRTrainer, RelationExtractor
from ptr.essay import EssayScorer
from ptr.nsp import NSPClassifier
from tests.support import ROOT, make_documents, read_jsonl, read_tree, write_jsonl

TOKEN, PRIVATE_WORD = "hf_TestTokenOfTheMockHub", "zyxquor"
MODEL_FILES = {
    "README.md",
    "config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
}


class HubHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/api/validate-yaml":
            self.send_json({})
        elif self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.send_json({"error": "Invalid credentials"}, 401)
        elif self.path == "/api/repos/create":
            hub.repositories.append(json.loads(body))
            self.send_json({"url": f"{hub.url}/team/model"})
        elif "/preupload/" in self.path:
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            self.send_json({"files": [file | mode for file in json.loads(body)["files"]]})
        elif hub.rejects_commits:
            self.send_json({"error": "Storage quota reached"}, 403)
        else:
            lines = map(json.loads, body.splitlines())
            files = [line["value"] for line in lines if line["key"] == "file"]
            hub.commits.append({file["path"]: base64.b64decode(file["content"]) for file in files})
            self.send_json({"commitUrl": f"{hub.url}/team/model/commit/1", "commitOid": "1"})

    def do_GET(self):
        self.send_json({}, 404)

    do_HEAD = do_GET

    def send_json(self, value, status=200):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Error-Code", "EntryNotFound" if status == 404 else "")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.repositories, server.commits, server.rejects_commits = [], [], False
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", server.url)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def train_and_push(run_cli, command, tmp_path):
    """Run a training command on texts with PRIVATE_WORD, and push from `tmp_path / "out"`."""
    records = [
        record
        | {"text": f"{record['text']} {PRIVATE_WORD}"}
        | ({"object": PRIVATE_WORD} if "object" in record else {})
        for record in read_jsonl(command[-1])
    ]
    flags = ["--test_file", write_jsonl(command[-1], records), "--output_dir", tmp_path / "out"]
    flags += ["--push_to_hub", "--hub_token", TOKEN, "--hub_model_id", "team/model"]
    return lambda *extra_flags: run_cli(*command, *flags, *extra_flags)


def write_commit(commit, directory):
    directory.mkdir()
    for name, content in commit.items():
        (directory / name).write_bytes(content)
    return directory


def is_private(repository):
    return repository.get("private") or repository.get("visibility") == "private"


def test_every_commit_is_complete_model_without_private_data(
    hub, train_and_push, command, tmp_path
):
    train_and_push("--hub_strategy", "end")
    assert len(hub.commits) == 1
    for name in {"notes.txt", "task.toml"} - hub.commits[0].keys():
        (tmp_path / "out" / name).write_text(PRIVATE_WORD)
    result = train_and_push("--overwrite", "--save_steps", 4, "--hub_always_push")
    assert result.status == 0, result.err
    assert len(hub.commits) == 4
    assert list(map(is_private, hub.repositories)) == [True, True]
    for commit in hub.commits:
        assert commit.keys() == MODEL_FILES | ({"task.toml"} if command[0] == "nsp" else set())
        assert b"library_name: ptr" in commit["README.md"]
        for secret in (TOKEN, PRIVATE_WORD, str(tmp_path.parent)):
            assert [name for name, content in commit.items() if secret.encode() in content] == []
    saved_files = read_tree(tmp_path / "out")
    assert hub.commits[-1] == {name: saved_files[name] for name in hub.commits[-1]}
    assert b"| test_samples |" in hub.commits[-1]["README.md"]
    assert [name for name, content in saved_files.items() if TOKEN.encode() in content] == []
    assert PRIVATE_WORD.encode() not in saved_files.get("report.html", b"")

    model_class = {"train": RelationExtractor, "nsp": NSPClassifier, "essay": EssayScorer}
    records = read_jsonl(command[-1])[:4]
    checkpoint, final, local = (
        model_class[command[0]].from_pretrained(directory).predict(records)
        for directory in (
            write_commit(hub.commits[1], tmp_path / "checkpoint"),
            write_commit(hub.commits[-1], tmp_path / "final"),
            tmp_path / "out",
        )
    )
    assert (len(checkpoint), final) == (4, local)


def test_repository_is_public_only_on_request(hub, train_and_push):
    train_and_push("--hub_private_repo", "false")
    assert list(map(is_private, hub.repositories)) == [False]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--hub_token", "hf_wrong"], "hub_token"), (["--hub_strategy", "checkpoint"], "every_save")],
)
def test_invalid_push_arguments_are_rejected_before_training(
    hub, train_and_push, tmp_path, flags, message
):
    result = train_and_push(*flags)
    assert (result.status, message in result.err, "hf_wrong" in result.err) == (2, True, False)
    assert not (tmp_path / "out").exists()


def test_failed_upload_keeps_model_and_is_resumable(hub, train_and_push, tmp_path):
    hub.rejects_commits = True
    result = train_and_push()
    assert (result.status, "Storage quota reached" in result.err) == (2, True)
    weights = (tmp_path / "out" / "model.safetensors").read_bytes()
    hub.rejects_commits = False
    assert train_and_push("--resume_from_checkpoint").status == 0
    assert hub.commits[-1]["model.safetensors"] == weights


def test_python_pushes_the_same_files_and_keeps_the_entity_types(hub, model, tmp_path):
    args = PTRArguments(tmp_path / "out", max_steps=2, hub_token=TOKEN)
    trainer = PTRTrainer(model, args, make_documents(6))
    trainer.train()
    trainer.push_to_hub()
    assert (hub.commits[0].keys(), args.hub_token) == (MODEL_FILES, TOKEN)
    directory = write_commit(hub.commits[0], tmp_path / "downloaded")
    # The second int8 load reads the cached graph, without torch.
    for precision in ("fp32", "int8", "int8"):
        vocabulary = RelationExtractor.from_pretrained(
            directory, "cpu", precision
        ).scorer.entity_vocabulary
        assert (vocabulary.types, vocabulary.mentions) == (["DATE", "FIRM", "PER"], {})


@pytest.mark.slow
def test_model_push_to_hub_omits_training_mentions(hub, tmp_path):
    directory = ROOT / "tests" / "stored" / "relations_3"
    assert "x0" in PTRModel.from_pretrained(directory).entity_vocabulary.mentions["FIRM"]
    code = "import ptr, sys; ptr.PTRModel.from_pretrained(sys.argv[1]).push_to_hub('team/model')"
    environment = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0", "HF_TOKEN": TOKEN}
    environment |= {"HF_HOME": str(tmp_path), "HF_HUB_ETAG_TIMEOUT": "10"}
    argv = [sys.executable, "-c", code, directory]
    subprocess.run(argv, env=os.environ | environment, check=True)
    assert json.loads(hub.commits[0]["entities.json"])["mentions"] == {}
    assert list(map(is_private, hub.repositories)) == [True]


@pytest.mark.parametrize("name", ["team/cached", "models/secret", "/data/secret", "../secret"])
def test_only_hub_repository_is_stored_as_base_model(model, tmp_path, monkeypatch, name):
    repository = tmp_path / "cache" / "models--team--cached"
    for path in (repository / "refs" / "main", repository / "snapshots" / "a1" / "config.json"):
        path.parent.mkdir(parents=True)
        path.write_text("a1")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(repository.parent))
    model.config.base_model = name
    model.save_pretrained(tmp_path / "out")
    assert (name in (tmp_path / "out" / "config.json").read_text()) == (name == "team/cached")
