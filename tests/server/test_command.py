"""`serve` as a process, and its page in a browser."""

import json
import signal
import socket
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx2
import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from ptr import RelationExtractor
from tests.processes import run_service
from tests.support import make_document

TEXT = "ada works at x0 and a thing."


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--host", "0.0.0.0"], "Set PTR_API_KEY"),
        (["--port", 70000], "--port must be from 0 to 65535"),
        (["--max_pairs", 0], "--max_pairs must be at least 1"),
    ],
)
def test_invalid_arguments(run_cli, monkeypatch, flags, expected):
    monkeypatch.setenv("PTR_API_KEY", " ")
    result = run_cli("serve", "--model", "unused", *flags)
    assert (result.status, expected in result.err) == (2, True)


def test_a_port_in_use_is_rejected_before_the_model_is_loaded(run_cli):
    with socket.create_server(("127.0.0.1", 0)) as other:
        result = run_cli("serve", "--model", "unused", "--port", other.getsockname()[1])
    assert (result.status, "cannot listen" in result.err) == (2, True)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_sigterm_finishes_the_request_in_flight_and_no_text_is_logged(document_export):
    documents = [TEXT, make_document("a b", {"a": "PER", "b": "CONFIDENTIAL"})]
    body = json.dumps({"documents": documents}).encode()
    with run_service(document_export) as service:
        assert httpx2.get(f"{service.url}/CONFIDENTIAL", trust_env=False).status_code == 404
        address = "127.0.0.1", urlsplit(service.url).port
        with socket.create_connection(address) as connection, connection.makefile("rb") as reader:
            connection.sendall(
                b"POST /extract HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
                b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(body)
            )
            assert b"100" in reader.readline()
            service.process.send_signal(signal.SIGTERM)
            with suppress(ConnectionError):
                while True:
                    socket.create_connection(address).close()
            connection.sendall(body)
            results = json.loads(reader.read().rpartition(b"\r\n\r\n")[2])["results"]
        assert (
            results == RelationExtractor.from_pretrained(document_export).extract(documents) != []
        )
        assert (service.process.wait(60), service.process.stdout.read()) == (0, "")


@pytest.mark.slow
def test_a_client_that_is_still_uploading_gets_the_status(document_export):
    with run_service(document_export) as service:
        for size, body in ((30_000_000, bytes(30_000_000)), (10**12, b"")):
            with closing(HTTPConnection(urlsplit(service.url).netloc, timeout=4)) as connection:
                headers = {"Connection": "close", "Content-Length": str(size)}
                connection.request("POST", "/extract", body, headers)
                assert json.load(connection.getresponse())["code"] == "limit_exceeded"


@pytest.mark.slow
def test_page_shows_entities_and_triples_as_text(browser, document_export):
    def submit(key, selector):
        for element_id, value in {"text": f"{TEXT[:-1]} <img src=x>.", "key": key}.items():
            browser.find_element(By.ID, element_id).clear()
            browser.find_element(By.ID, element_id).send_keys(value)
        browser.find_element(By.ID, "submit").click()
        WebDriverWait(browser, 30).until(
            lambda _: browser.find_element(By.ID, "submit").is_enabled()
        )
        return [each.text for each in browser.find_elements(By.CSS_SELECTOR, selector)]

    with run_service(document_export, api_key="secret") as service:
        browser.get(service.url)
        assert "expected the API key" in submit("wrong", "#status")[0]
        assert submit("secret", "#entities .entity")[:2] == ["ada PER", "x0 FIRM"]
        assert submit("secret", "article tr")[0].startswith("ada works_for x0")
        assert "<img src=x>" in browser.find_element(By.CSS_SELECTOR, "article .text").text
        assert browser.find_elements(By.TAG_NAME, "img") == []
