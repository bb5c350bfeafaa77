"""The routes of the service."""

from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer

from ptr import __version__
from ptr.inference.extractor import RelationExtractor
from ptr.server import label_studio
from ptr.server.guard import RequestGuard
from ptr.server.limits import ServerLimits
from ptr.server.page import render_page, render_results
from ptr.server.responses import add_error_handlers, build_json_response
from ptr.server.schemas import ErrorResponse, ExtractRequest, PredictRequest, ResultsResponse
from ptr.server.service import ExtractionService

_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    HTTPStatus(status).value: {"model": ErrorResponse} for status in (401, 413, 422, 429)
}


def create_app(
    extractor: RelationExtractor, api_key: str | None = None, limits: ServerLimits | None = None
) -> FastAPI:
    """Return the ASGI application that `serve` runs.

    Without `api_key`, it answers only requests that are addressed to loopback.
    """
    limits = limits or ServerLimits()
    service = ExtractionService(extractor, limits)
    app = FastAPI(title="ptr", version=__version__, redoc_url=None)
    add_error_handlers(app)
    app.add_middleware(RequestGuard, api_key, ("/", "/health"), limits.max_request_bytes)

    @app.get("/health")
    async def get_health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def get_page() -> HTMLResponse:
        return HTMLResponse(render_page(needs_api_key=bool(api_key)))

    # This only describes the key in OpenAPI. `RequestGuard` checks it, before reading the body.
    dependencies = [Depends(HTTPBearer(auto_error=False))] if api_key else []
    for router in (_create_router(service), label_studio.create_router(service)):
        app.include_router(router, dependencies=dependencies, responses=_ERROR_RESPONSES)
    return app


def _create_router(service: ExtractionService) -> APIRouter:
    router = APIRouter()

    @router.post("/extract", response_model=ResultsResponse)
    async def extract_triples(request: ExtractRequest) -> Response:
        """Return the triples of all documents, as `RelationExtractor.extract` does."""
        results = await service.extract(**dict(request))
        return build_json_response({"results": [x for _, triples in results for x in triples]})

    @router.post("/predict", response_model=ResultsResponse)
    async def predict_relations(request: PredictRequest) -> Response:
        """Return the relation of each pair, as `RelationExtractor.predict` does."""
        return build_json_response({"results": await service.predict(**dict(request))})

    @router.post("/view", include_in_schema=False)
    async def render_view(request: ExtractRequest) -> Response:
        return build_json_response({"html": render_results(await service.extract(**dict(request)))})

    return router
