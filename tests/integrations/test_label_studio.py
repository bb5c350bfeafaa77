"""A round through a real Label Studio, whose executable is in the variable LABEL_STUDIO."""

import json
import os
import socket
import subprocess
import time
from contextlib import suppress

import httpx2
import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from ptr.data.loading import read_input_records
from tests.processes import run_service
from tests.support import make_document, make_documents, write_jsonl

pytestmark = [pytest.mark.integration, pytest.mark.slow]

USER, PASSWORD, TOKEN = "user@example.com", "password123", "0" * 40
SETTINGS = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    # Label Studio needs both to accept a backend on loopback.
    "ML_BLOCK_LOCAL_IP": "false",
    "SSRF_PROTECTION_ENABLED": "false",
    "LABEL_STUDIO_ENABLE_LEGACY_API_TOKEN": "true",
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    directory = tmp_path_factory.mktemp("label_studio")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    argv = [os.environ["LABEL_STUDIO"], "start", "--no-browser", "--internal-host", "127.0.0.1"]
    argv += ["--port", str(port), "--data-dir", directory, "--username", USER]
    argv += ["--password", PASSWORD, "--user-token", TOKEN, "--enable-legacy-api-token"]
    environment = os.environ | SETTINGS | {"LABEL_STUDIO_BASE_DATA_DIR": str(directory)}
    options = {"headers": {"Authorization": f"Token {TOKEN}"}, "trust_env": False, "timeout": 120}
    with (
        (directory / "log").open("w") as log,
        subprocess.Popen(argv, env=environment, stdout=log, stderr=log) as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", **options) as client,
    ):
        try:
            while not is_up(client):
                assert process.poll() is None, (directory / "log").read_text()
                time.sleep(1)
            yield client
        finally:
            process.kill()


def is_up(client):
    with suppress(httpx2.ConnectError):
        return client.get("/health").is_success


def call(client, method, path, **options):
    response = client.request(method, f"/api/{path}", **options)
    assert response.is_success, response.text
    return response.json()


def create_project(client, config, tasks_file):
    body = {"title": "ptr", "label_config": config, "show_collab_predictions": True}
    project_id = call(client, "POST", "projects/", json=body)["id"]
    call(client, "POST", f"projects/{project_id}/import", files={"file": tasks_file.open("rb")})
    tasks = call(client, "GET", "tasks/", params={"project": project_id, "fields": "all"})["tasks"]
    return project_id, tasks


def export_project(client, project_id, path):
    tasks = call(client, "GET", f"projects/{project_id}/export", params={"exportType": "JSON"})
    path.write_text(json.dumps(tasks))
    return sorted(read_input_records(path), key=lambda document: document.id)


def accept_prediction(client, task_id):
    (prediction,) = call(client, "GET", "predictions/", params={"task": task_id})
    call(client, "POST", f"tasks/{task_id}/annotations/", json={"result": prediction["result"]})


@pytest.fixture
def extract(run_cli, document_export, tmp_path):
    """Write tasks.json, and return its configuration and the documents that it stands for."""

    def extract(rows):
        flags = ["--model", document_export, "--input", write_jsonl(tmp_path / "in.jsonl", rows)]
        for name, output in {"label-studio": "tasks.json", "documents": "out.jsonl"}.items():
            run_cli("extract", *flags, "--format", name, "--output", tmp_path / output)
        config = (tmp_path / "tasks.label_config.xml").read_text()
        return config, list(read_input_records(tmp_path / "out.jsonl"))

    return extract


def test_import_export_and_train(client, extract, run_cli, encoder, files, tmp_path):
    config, expected = extract([{"id": x["id"], "text": x["text"]} for x in make_documents(9)])
    project_id, tasks = create_project(client, config, tmp_path / "tasks.json")
    for task in tasks:
        accept_prediction(client, task["id"])
    assert export_project(client, project_id, tmp_path / "export.json") == expected
    flags = ["--rules", files.rules, "--model_name_or_path", encoder(), "--max_steps", 2]
    flags += ["--train_file", tmp_path / "export.json", "--output_dir", tmp_path / "model"]
    assert json.loads(run_cli("train", *flags).out)["train_samples"] > 0


def test_backend_predicts_what_extract_does(client, extract, document_export, tmp_path):
    rows = [{"text": each["text"], "ptr_id": each["id"]} for each in make_documents(3)]
    config, expected = extract([{"id": row["ptr_id"], "text": row["text"]} for row in rows])
    (tmp_path / "texts.json").write_text(json.dumps(rows))
    project_id, tasks = create_project(client, config, tmp_path / "texts.json")
    with run_service(document_export, api_key="secret") as service:
        backend = {"project": project_id, "title": "ptr", "url": f"{service.url}/label-studio"}
        assert "authentication" in client.post("/api/ml/", json=backend).text
        backend |= {
            "auth_method": "BASIC_AUTH",
            "basic_auth_user": "a",
            "basic_auth_pass": "secret",
        }
        assert call(client, "POST", "ml/", json=backend)["readable_state"] == "Connected"
        action = {"project": project_id, "id": "retrieve_tasks_predictions"}
        selection = {"selectedItems": {"all": True, "excluded": []}}
        call(client, "POST", "dm/actions/", params=action, json=selection)
    for task in tasks:
        accept_prediction(client, task["id"])
    assert export_project(client, project_id, tmp_path / "export.json") == expected


def test_the_editor_keeps_the_prediction(client, extract, browser, tmp_path):
    names = {"ada": "PER", "x0": "FIRM", "bo": "PER"}
    row = make_document("😀 a\r\nthing. ada works at x0 and a thing. bo met y.", names)
    row["entities"][0]["entity_id"] = row["entities"][2]["entity_id"] = "0"
    config, expected = extract([row])
    assert expected[0].relations
    project_id, (task,) = create_project(client, config, tmp_path / "tasks.json")
    wait = WebDriverWait(browser, 120)
    browser.set_window_size(1400, 900)
    browser.get(f"{client.base_url}/projects/{project_id}/data?task={task['id']}")
    browser.find_element(By.ID, "email").send_keys(USER)
    browser.find_element(By.ID, "password").send_keys(PASSWORD + "\n")
    submit = By.XPATH, "//button[normalize-space()='Submit']"
    wait.until(lambda _: browser.find_elements(By.CSS_SELECTOR, ".htx-highlight"))
    wait.until(lambda _: browser.find_element(*submit)).click()
    wait.until(lambda _: call(client, "GET", f"tasks/{task['id']}/annotations/"))
    assert export_project(client, project_id, tmp_path / "export.json") == expected
