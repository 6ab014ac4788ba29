"""The errors that users see. Each message is one line that names the cause and the fix."""

from collections.abc import Mapping
from typing import Any, Self


class KniError(Exception):
    """Something the user can put right. `status` is what the HTTP API answers with."""

    status = 500


class InputError(KniError):
    """A file, a setting or a request is not acceptable."""

    status = 422

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.reason = message
        self.field = field

    @classmethod
    def from_pydantic(cls, problem: Mapping[str, Any]) -> Self:
        """Convert one entry of a pydantic `ValidationError.errors()`."""
        reason = problem["msg"].removeprefix("Value error, ")
        return cls(reason, field=".".join(map(str, problem["loc"])))


class NotFoundError(InputError):
    """The thing that a request is about does not exist."""

    status = 404


class UnauthorizedError(KniError):
    status = 401


class ForbiddenError(KniError):
    status = 403


class TooLargeError(KniError):
    status = 413


class UnavailableError(KniError):
    """The store cannot be reached, or holds nothing to serve."""

    status = 503


class UnreadableError(UnavailableError):
    """The store answers, but some of its data is missing or in a newer format."""
