"""Validating parsed JSON and TOML with pydantic, and reporting failures as an `InputError`."""

from typing import Any

from pydantic import BaseModel, ValidationError

from ptr.utils.errors import InputError, suggest_closest_name, truncate_repr


def validate_table[Model: BaseModel](
    model_class: type[Model], table: Any, error_class: type[InputError], fix: str = ""
) -> Model:
    """Parse `table` as `model_class`, or raise `error_class` with its first error and `fix`.

    A field's `description` states the expected value, and replaces pydantic's message.
    """
    try:
        return model_class.model_validate(table)
    except ValidationError as error:
        # A misspelt key also causes a missing one, and the misspelling is the more useful error.
        details = min(error.errors(), key=lambda entry: entry["type"] != "extra_forbidden")
    fields = {field.alias or name: field for name, field in model_class.model_fields.items()}
    key = str(details["loc"][0]) if details["loc"] else None
    if key is None:
        message = f"expected a table of keys and values, found {truncate_repr(table)}."
    elif key not in fields:
        message = f"unknown key {key!r}. {suggest_closest_name(key, fields)}"
    elif key not in table:
        message = f"{key!r} is missing. Add {fields[key].description or 'it'}."
    elif expected := fields[key].description:
        message = f"{key!r} must be {expected}, found {truncate_repr(table[key])}."
    else:
        path = ".".join(map(str, details["loc"]))
        message = f"{path!r} is invalid, found {truncate_repr(details['input'])}: {details['msg']}."
    raise error_class(f"{message} {fix}".strip())
