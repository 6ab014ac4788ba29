"""What several kinds of reply share."""

from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict


def about(description: str, *examples: Any) -> Any:
    return Field(description=description, examples=list(examples) or None)


class Item(TypedDict):
    item: Annotated[str, Field(examples=["p1"])]
    title: Annotated[str | None, Field(examples=["Trail stove"])]
