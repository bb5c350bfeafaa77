"""What every request passes first: the API key or the host check, and the size limit."""

import asyncio
import logging
import traceback
from base64 import b64decode
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from hmac import compare_digest
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ptr.server.responses import build_error_response
from ptr.utils.errors import LimitError

logger = logging.getLogger(__name__)

API_KEY_VARIABLE = "PTR_API_KEY"
_UPLOAD_TIMEOUT_SECONDS, _DISCARD_TIMEOUT_SECONDS = 60, 5


class _BodyReader:
    def __init__(self, receive: Receive) -> None:
        self._receive, self._is_replayed = receive, False
        self.body, self.has_more = bytearray(), True

    async def read_chunk(self) -> bytes:
        if (message := await self._receive())["type"] == "http.disconnect":
            raise ClientDisconnect
        self.has_more = message.get("more_body", False)
        return message.get("body", b"")

    async def replay(self) -> Message:
        if self._is_replayed:
            return await self._receive()
        self._is_replayed = True
        return {"type": "http.request", "body": bytes(self.body)}


@dataclass(frozen=True)
class RequestGuard:
    """An ASGI middleware. `public_paths` need no key."""

    app: ASGIApp
    api_key: str | None
    public_paths: Collection[str]
    max_request_bytes: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        reader = _BodyReader(receive)
        try:
            if rejection := self._check_access(Request(scope)) or await self._read(scope, reader):
                await _reject(rejection, reader, send)
            else:
                await self.app(scope, reader.replay, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            # The exception's message may quote the request's text.
            frames = "".join(traceback.format_tb(error.__traceback__))
            logger.error("A request failed with %s:\n%s", type(error).__name__, frames)
            status, detail = HTTPStatus.INTERNAL_SERVER_ERROR, "see the log of the service."
            await build_error_response(status, "internal_error", detail)(scope, receive, send)

    def _check_access(self, request: Request) -> Response | None:
        if self.api_key:
            path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
            key = _parse_api_key(request.headers.get("authorization", ""))
            if path in self.public_paths or compare_digest(key, self.api_key.encode()):
                return None
            detail = "expected the API key, as a bearer token or as the basic-auth password."
            headers = {"WWW-Authenticate": 'Basic realm="ptr", Bearer'}
            return build_error_response(HTTPStatus.UNAUTHORIZED, "unauthorized", detail, headers)
        # A web page could otherwise reach the service by pointing its own domain at loopback.
        if _is_loopback_name(request.headers.get("host", "localhost")):
            return None
        detail = f"expected a loopback address as the host. To use another, set {API_KEY_VARIABLE}."
        return build_error_response(HTTPStatus.FORBIDDEN, "forbidden", detail)

    async def _read(self, scope: Scope, reader: _BodyReader) -> Response | None:
        """Return a rejection as soon as the body is known to be too large."""
        limit, size = self.max_request_bytes, int(Request(scope).headers.get("content-length", 0))
        try:
            async with asyncio.timeout(_UPLOAD_TIMEOUT_SECONDS):
                while size <= limit and reader.has_more:
                    reader.body += await reader.read_chunk()
                    size = len(reader.body)
        except TimeoutError:
            detail = f"the body did not arrive within {_UPLOAD_TIMEOUT_SECONDS} seconds."
            return build_error_response(HTTPStatus.REQUEST_TIMEOUT, "request_timeout", detail)
        if size <= limit:
            return None
        detail = f"the request has over {limit:,} bytes. Split it into several."
        return build_error_response(HTTPStatus.CONTENT_TOO_LARGE, LimitError.code, detail)


async def _reject(response: Response, reader: _BodyReader, send: Send) -> None:
    """Closing during an upload would reset the connection, and the client would see no status."""
    status, headers = response.status_code, response.raw_headers
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    with suppress(TimeoutError, ClientDisconnect):
        async with asyncio.timeout(_DISCARD_TIMEOUT_SECONDS):
            while reader.has_more:
                await reader.read_chunk()
    await send({"type": "http.response.body"})


def _parse_api_key(authorization: str) -> bytes:
    scheme, _, value = authorization.encode("latin-1").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return b64decode(value).partition(b":")[2]
    return value.strip() if scheme.lower() == b"bearer" else b""


def _is_loopback_name(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False
