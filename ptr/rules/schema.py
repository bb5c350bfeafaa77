"""The pydantic models of a rule file. Import this module lazily: pydantic is slow to import."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, Field, create_model

from ptr.utils.errors import RulesError, truncate_repr
from ptr.utils.validation import validate_table

Text = Annotated[
    str, Field(strict=True, pattern=re.compile(r"\S"), description="a non-empty string in quotes")
]
EntityTypes = Annotated[list[str], Field(strict=True, description='a list such as ["PERSON"]')]
RuleTables = Annotated[Mapping[str, Any], Field(description="a [rules] table")]


class RulesTable(BaseModel, extra="forbid"):
    template: Text
    negative: Text = ""
    rules: RuleTables = {}


class RuleFile(BaseModel, extra="forbid"):
    """One file of an `extends` chain. Its values are validated after the chain is merged."""

    template: Any = None
    negative: Any = None
    rules: RuleTables = {}
    extends: Text = ""


class RuleOptions(BaseModel, extra="forbid"):
    subject_types: EntityTypes = Field(default_factory=list)
    object_types: EntityTypes = Field(default_factory=list)
    inverse: Text = ""
    group: Text = ""


@lru_cache
def create_rule_model(sub_prompts: tuple[str, ...]) -> type[RuleOptions]:
    """Create the model of a rule, which requires a phrase for each of `sub_prompts`."""
    # Aliases, because the name of a sub-prompt need not be a valid field name.
    fields: dict[str, Any] = {
        f"phrase_{index}": (Text, Field(alias=name)) for index, name in enumerate(sub_prompts)
    }
    if "hypothesis" not in sub_prompts:
        fields["hypothesis"] = (Text, "")
    return create_model("RuleTable", __base__=RuleOptions, **fields)


def validate_rules_table(
    model_class: type[RulesTable | RuleFile], table: Mapping[str, Any]
) -> dict[str, Any]:
    """Validate the top level of `table`, and return a copy with the same key order."""
    rules = validate_table(model_class, table, RulesError).rules
    for label, entry in rules.items():
        if not isinstance(entry, Mapping):
            raise RulesError(
                f'expected a table such as {{ predicate = "..." }}, found {truncate_repr(entry)}. '
                "Put template, negative and extends above [rules].",
                f"rule {label!r}",
            )
    return {**table, "rules": {label: dict(entry) for label, entry in rules.items()}}
