"""The pydantic model of a task file. Its field names are the stored keys."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, field_validator

_WRAP_SCALAR = BeforeValidator(lambda value: value if isinstance(value, list) else [value])

String = Annotated[str, Field(description="a string in quotes")]
Strings = Annotated[list[str], _WRAP_SCALAR, Field(description="a list of strings in quotes")]
Numbers = Annotated[list[int | float], _WRAP_SCALAR, Field(description="a list of numbers")]
Boolean = Annotated[bool, Field(description="true or false")]
Labels = Annotated[
    dict[str, Strings], Field(description="a [labels] table with a list of strings for each label")
]


class TaskFile(BaseModel, extra="forbid", strict=True):
    """Only the keys that a file sets are passed on, so the effective defaults are `Task`'s."""

    prompts: Strings = []
    labels: Labels = {}
    ranking: Strings = []
    thresholds: Numbers = []
    pointer: String = ""
    prompt_first: Boolean = True
    soft_positions: Boolean = True
    model: String = ""
    hypotheses: Strings = []

    @field_validator("labels")
    @classmethod
    def default_to_label_names(cls, labels: dict[str, Any]) -> dict[str, Any]:
        return {label: words or [label] for label, words in labels.items()}
