"""The replies of probes, and the form of every error."""

from typing import Annotated, Literal

from typing_extensions import TypedDict

from .fields import about


class Health(TypedDict):
    status: Literal["ok"]


class Readiness(TypedDict):
    status: Literal["ready"]
    release: str
    canary: str | None
    device: Literal["cpu", "cuda"]
    store: Annotated[str, about("`ok`, or what is wrong with the store.")]


class ErrorDetail(TypedDict):
    message: str
    field: str | None


class Error(TypedDict):
    error: ErrorDetail
