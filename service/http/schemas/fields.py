"""The types of fields that several schemas have."""

import functools
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
)
from pydantic_core import core_schema

from .limits import (
    MAX_CONTEXT_FIELDS,
    MAX_CONTEXT_NUMBER,
    MAX_ID_LENGTH,
    MAX_LIST,
    MAX_NAME_LENGTH,
    MAX_TEXT_LENGTH,
)


# The cache shares equal strings. A body can hold four million numbers, but only short, equal ones.
@functools.lru_cache(2048, typed=True)
def number_as_text(number: float) -> str:
    return str(number).lower()


class _TextOrInteger:
    """An id is a string, and a JSON integer stands for its digits. 7.0 and true are refused."""

    def __init__(self, min_length: int) -> None:
        self._min_length = min_length

    def __get_pydantic_core_schema__(self, *_: Any) -> core_schema.CoreSchema:
        text = core_schema.str_schema(
            min_length=self._min_length, max_length=MAX_ID_LENGTH, strict=True
        )
        digits = core_schema.chain_schema(
            [
                core_schema.int_schema(strict=True),
                core_schema.no_info_plain_validator_function(number_as_text),
                core_schema.str_schema(max_length=MAX_ID_LENGTH),
            ]
        )
        return core_schema.union_schema(
            [text, digits],
            mode="left_to_right",
            custom_error_type="id",
            custom_error_message=f"An id is an integer, or text of 1 to {MAX_ID_LENGTH} characters",
        )


def _context_value(value: Any) -> str | float | None:
    if isinstance(value, bool):
        return number_as_text(value)
    if isinstance(value, str) and len(value) <= MAX_ID_LENGTH:
        value.encode()  # This refuses half of a surrogate pair, which could not be stored.
        return value
    if value is None or (isinstance(value, int | float) and abs(value) <= MAX_CONTEXT_NUMBER):
        return value
    raise ValueError(
        f"must be text of at most {MAX_ID_LENGTH} characters, true, false, "
        f"or a number within ±{MAX_CONTEXT_NUMBER:.0e}"
    )


def _without_nulls(context: dict[str, str | float | None]) -> dict[str, str | float]:
    return {name: value for name, value in context.items() if value is not None}


Id = Annotated[str, _TextOrInteger(min_length=1)]
UrlId = Annotated[str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH)]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_LENGTH)]
Ids = Annotated[list[Id], Field(max_length=MAX_LIST, fail_fast=True)]
# A template with nothing to fill in sends an empty id. No item has that id, so it does nothing.
IdOrEmpty = Annotated[str, _TextOrInteger(min_length=0)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_NAME_LENGTH)]
Context = Annotated[
    dict[Name, Annotated[Any, PlainValidator(_context_value, str | float | bool | None)]],
    Field(max_length=MAX_CONTEXT_FIELDS),
    AfterValidator(_without_nulls),
]
"""Validates to text and numbers. Booleans become "true" and "false", and nulls are dropped."""


class Schema(BaseModel):
    # Unknown fields are errors, so that a misspelt field is not silently ignored.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
