"""The routes, in this process. The extractor's own methods are the reference."""

import asyncio
import json
import threading

import httpx2
import pytest
from fastapi.testclient import TestClient

from ptr import RelationExtractor
from ptr.server import ServerLimits, create_app
from ptr.server.service import ExtractionService
from tests.support import make_document, make_documents, make_records

URL = "http://127.0.0.1"
TEXT = "ada works at x0 and a thing."
CONFIG = """<View><Relations><Relation value="WORKS_FOR"/></Relations>
<Labels name="tags" toName="body"><Label value="Per"/><Label value="Firm"/></Labels>
<Text name="body" value="$content"/></View>"""


@pytest.fixture(scope="module")
def extractor(document_export):
    return RelationExtractor.from_pretrained(document_export)


@pytest.fixture
def client(extractor):
    with TestClient(create_app(extractor), URL) as client:
        yield client


@pytest.fixture
def batch_sizes(monkeypatch):
    sizes, run = [], ExtractionService._run
    monkeypatch.setattr(
        ExtractionService, "_run", lambda self, jobs: sizes.append(len(jobs)) or run(self, jobs)
    )
    return sizes


def create_async_client(app):
    return httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url=URL)


def post_concurrently(app, requests):
    async def post_all():
        async with create_async_client(app) as client:
            return await asyncio.gather(*(client.post(path, json=body) for path, body in requests))

    return asyncio.run(post_all())


def test_concurrent_requests_are_batched_with_identical_results(extractor, batch_sizes):
    requests, expected = [], []
    for index, document in enumerate(make_documents(24)):
        documents = [document["text"], document, ""][index % 3 :]
        options = {"threshold": 0.0, "explain": True} if index % 4 == 0 else {}
        examples = [document, *make_records(index % 3)]
        requests += [("/extract", {"documents": documents} | options)]
        requests += [("/predict", {"examples": examples, "top_k": 2})]
        expected += [extractor.extract(documents, **options), extractor.predict(examples, 2)]
    responses = post_concurrently(create_app(extractor), requests)
    assert [response.json()["results"] for response in responses] == expected
    assert sum(batch_sizes) == len(requests) > 2 * len(batch_sizes)


def test_a_request_that_fails_in_the_model_fails_no_other(extractor, batch_sizes):
    crowded = {"documents": [f"{TEXT} " * 30]}
    unknown_types = {"documents": [make_document("a b", {"a": "GENE", "b": "GENE"})]}
    bodies = [{"documents": [TEXT]}] * 8
    bodies[4:4] = [crowded, unknown_types, {"documents": [{"text": 3, "entities": 4}]}]
    app = create_app(extractor, limits=ServerLimits(max_pairs=100))
    responses = post_concurrently(app, [("/extract", body) for body in bodies])
    assert [each.status_code for each in responses] == [200] * 4 + [413, 422, 422] + [200] * 4
    assert all(x.json()["results"] == extractor.extract(TEXT) for x in responses if x.is_success)
    assert max(batch_sizes) > 1


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"documents": ["a"], "model": "other"}', "model: Extra inputs"),
        ('{"documents": ["a"], "entities": "terms.txt"}', "entities: Extra inputs"),
        ('{"documents": "a"}', "documents: Input should be a valid list"),
        ('{"documents": ["a"], "threshold": NaN}', "threshold"),
        ('{"documents": [{"text": "a", "entities": [{"start": 0, "end": 9}]}]}', "text 0"),
        ('{"documents": ["a\\ud800"]}', ""),
        ('{"documents": ', "expected a JSON object"),
        ("[]", "expected a JSON object"),
        pytest.param("[" * 200_000, "expected a JSON object", id="nested"),
        (b'{"documents": ["\xe9"]}', "in UTF-8"),
    ],
)
def test_invalid_input_gets_422(client, content, expected):
    response = client.post(
        "/extract", content=content, headers={"content-type": "application/json"}
    )
    assert response.status_code == 422
    assert expected in response.json()["detail"]


def test_a_form_is_rejected_with_the_header_to_send(client):
    response = client.post(
        "/extract", content='{"documents": []}', headers={"content-type": "text/plain"}
    )
    assert (response.status_code, "Content-Type" in response.text) == (422, True)
    assert client.post("/extract", json={"documents": []}).json() == {"results": []}


def test_large_requests_get_413_without_a_model_call(extractor, batch_sizes):
    limits = ServerLimits(max_request_bytes=1000, max_pairs=7)
    with TestClient(create_app(extractor, limits=limits), URL) as client:
        body = json.dumps({"documents": ["a" * 1000]}).encode()
        responses = [
            client.post("/extract", content=body),
            client.post("/extract", content=iter([body[:600], body[600:]])),
            client.post("/extract", json={"documents": make_documents(1)}),
            client.post("/predict", json={"examples": make_documents(1)}),
        ]
    assert {(each.status_code, each.json()["code"]) for each in responses} == {
        (413, "limit_exceeded")
    }
    assert batch_sizes == []


def test_a_full_queue_gets_429_and_recovers(extractor, monkeypatch):
    may_finish, run = threading.Event(), ExtractionService._run
    monkeypatch.setattr(
        ExtractionService, "_run", lambda self, jobs: may_finish.wait(60) and run(self, jobs)
    )

    async def collect_statuses():
        app, statuses = create_app(extractor, limits=ServerLimits(max_queue_length=2)), []
        async with create_async_client(app) as client:
            body = {"documents": [TEXT]}
            async for task in asyncio.as_completed(
                [client.post("/extract", json=body) for _ in "abc"]
            ):
                statuses += [task.result().status_code, (await client.get("/health")).status_code]
                may_finish.set()
            return [*statuses, (await client.post("/extract", json=body)).status_code]

    assert asyncio.run(collect_statuses()) == [429] + [200] * 6


def test_an_unexpected_error_logs_no_user_text(extractor, monkeypatch, caplog):
    monkeypatch.setattr(ExtractionService, "_run", lambda self, jobs: int(jobs[0].records[0].text))
    (response,) = post_concurrently(create_app(extractor), [("/extract", {"documents": [TEXT]})])
    assert (response.status_code, response.json()["code"]) == (500, "internal_error")
    assert "ValueError" in caplog.text
    assert TEXT not in caplog.text


def test_every_route_but_the_page_and_health_needs_the_key(extractor):
    app = create_app(extractor, "sécret:1")
    routes = [(m, path) for path, methods in app.openapi()["paths"].items() for m in methods]
    routes += [("get", "/"), ("get", "/docs"), ("get", "/openapi.json"), ("post", "/view")]
    with TestClient(app, "http://service.example") as client:

        def list_open_paths(**options):
            return {p for m, p in routes if client.request(m, p, **options).status_code != 401}

        for value in (b"", b"Bearer", b"Bearer s\xff", b"Basic !", "Token sécret:1".encode()):
            assert list_open_paths(headers={"authorization": value}) == {"/", "/health"}
        assert list_open_paths(auth=("sécret:1", "other")) == {"/", "/health"}
        all_paths = {path for _, path in routes}
        assert list_open_paths(auth=("anyone", "sécret:1")) == all_paths
        assert list_open_paths(headers={"authorization": "Bearer sécret:1".encode()}) == all_paths
        assert {"/extract", "/predict", "/label-studio/predict"} < all_paths


@pytest.mark.parametrize(
    ("host", "expected"),
    [("localhost:80", 200), ("[::1]:80", 200), ("localhost.example", 403), ("[", 403)],
)
def test_without_a_key_the_host_must_be_loopback(client, host, expected):
    assert client.get("/health", headers={"host": host}).status_code == expected


def test_label_studio_predictions_follow_the_projects_configuration(client):
    assert client.get("/label-studio/health").json() == {"status": "UP"}
    version = client.post("/label-studio/setup", json={"schema": CONFIG}).json()["model_version"]
    body = {
        "tasks": [{"data": {"content": TEXT}}, {"data": {"content": ""}}],
        "label_config": CONFIG,
    }
    first, second = client.post("/label-studio/predict", json=body).json()["results"]
    *regions, relation = first["result"]
    assert (first["model_version"], second["result"]) == (version, [])
    assert [
        (x["from_name"], x["to_name"], x["value"]["text"], *x["value"]["labels"]) for x in regions
    ] == [
        ("tags", "body", "ada", "Per"),
        ("tags", "body", "x0", "Firm"),
    ]
    assert [relation[key] for key in ("from_id", "to_id", "labels")] == ["e0", "e1", ["WORKS_FOR"]]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("<View>", "not valid XML"),
        (CONFIG.replace("<Text", '<Text valueType="url"'), "expected a <Labels> tag"),
        (CONFIG, "task 0: expected a text as 'content'"),
    ],
)
def test_label_studio_request_errors(client, config, expected):
    body = {"tasks": [{"data": {"text": TEXT}}], "label_config": config}
    response = client.post("/label-studio/predict", json=body)
    assert (response.status_code, expected in response.json()["detail"]) == (422, True)
