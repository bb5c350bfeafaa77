"""The bodies of requests and responses, from which the OpenAPI description is generated."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

_TEXT = "Ada Wrenfield set up Norvale."


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    explain: bool = Field(False, description="Adds each mask's most probable words.")
    screen: bool = Field(True, description="If false, the prompt runs on every pair.")


class ExtractRequest(_Request):
    documents: list[str | dict[str, Any]] = Field(
        description="Raw texts, or documents with `text` and optionally `id` and `entities`.",
        examples=[[_TEXT]],
    )
    threshold: float | None = Field(
        None, ge=0, le=1, description="Gives a pair its best relation if its score reaches this."
    )


class PredictRequest(_Request):
    examples: list[str | dict[str, Any]] = Field(
        description="Examples with `text`, `subject` and `object`, or documents with `entities`.",
        examples=[[{"text": _TEXT, "subject": "Norvale", "object": "Ada Wrenfield"}]],
    )
    top_k: int | None = Field(None, ge=1, description="Adds this many of the most probable labels.")


class ResultsResponse(BaseModel):
    results: list[dict[str, Any]]


class ErrorResponse(BaseModel):
    code: str
    detail: str
