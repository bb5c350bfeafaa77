"""JSON responses, and the status and body of each kind of error."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ptr.server.schemas import ErrorResponse
from ptr.server.service import QueueFullError
from ptr.utils.errors import InputError, LimitError

_INVALID_BODY = "expected a JSON object in UTF-8, with the header Content-Type: application/json."


def build_json_response(
    content: Any, status: int = HTTPStatus.OK, headers: Mapping[str, str] | None = None
) -> Response:
    """FastAPI's own encoding would copy `content` first, and fail on a lone surrogate."""
    return Response(json.dumps(content), status, headers, "application/json")


def build_error_response(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    return build_json_response(
        ErrorResponse(code=code, detail=detail).model_dump(), status, headers
    )


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    async def handle_input_error(_: Request, error: InputError) -> Response:
        is_limit = isinstance(error, LimitError)
        status = HTTPStatus.CONTENT_TOO_LARGE if is_limit else HTTPStatus.UNPROCESSABLE_CONTENT
        return build_error_response(status, error.code, str(error))

    @app.exception_handler(QueueFullError)
    async def handle_full_queue(*_: object) -> Response:
        detail, headers = "the queue is full. Try again later.", {"Retry-After": "1"}
        return build_error_response(HTTPStatus.TOO_MANY_REQUESTS, "queue_full", detail, headers)

    @app.exception_handler(RequestValidationError)
    async def handle_invalid_body(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"][1:]))
        is_field = field and first["type"] != "json_invalid"
        return _build_invalid_response(f"{field}: {first['msg']}." if is_field else _INVALID_BODY)

    @app.exception_handler(HTTPException)
    async def handle_http_error(_: Request, error: HTTPException) -> Response:
        # FastAPI raises this for a body that is not UTF-8, or is nested too deeply.
        if (status := HTTPStatus(error.status_code)) == HTTPStatus.BAD_REQUEST:
            return _build_invalid_response(_INVALID_BODY)
        return build_error_response(status, status.name.lower(), error.detail, error.headers)


def _build_invalid_response(detail: str) -> Response:
    return build_error_response(HTTPStatus.UNPROCESSABLE_CONTENT, "invalid_request", detail)
