"""A method call as data, and the means to make methods of the functions that return one."""

import functools
import inspect
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar

from ..requests import Explain, Recommend, Score, Similar

_P = ParamSpec("_P")
_T = TypeVar("_T")

Read = Recommend | Score | Similar | Explain


class HttpRequest(NamedTuple):
    """Sending it twice must do no more than sending it once."""

    method: str
    path: str
    query: Mapping[str, Any] | None = None
    body: Any = None
    first_row: int = 0
    """Where the body's list starts in the caller's."""


@dataclass(frozen=True)
class Call(Generic[_T]):
    requests: Sequence[Read] | Iterable[HttpRequest]
    """A bundle can answer only reads."""
    result: Callable[[list[Any]], _T]
    """Makes the method's result from a reply to each request."""


def method(describe: Callable[_P, Call[_T]]) -> Callable[Concatenate[Any, _P], _T]:
    """A method that has its object's `_run` carry the call out."""

    def run(self: Any, /, *arguments: _P.args, **options: _P.kwargs) -> _T:
        return self._run(describe(*arguments, **options))

    return _documented(run, describe)


def async_method(
    describe: Callable[_P, Call[_T]],
) -> Callable[Concatenate[Any, _P], Coroutine[Any, Any, _T]]:
    async def run(self: Any, /, *arguments: _P.args, **options: _P.kwargs) -> _T:
        return await self._run(describe(*arguments, **options))

    return _documented(run, describe)


def _documented(function: _T, describe: Callable[..., Any]) -> _T:
    """Give a method the name, text and signature that `help` and editors should show."""
    signature = inspect.signature(describe)
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    [returns] = signature.return_annotation.__args__
    wrapper: Any = function
    functools.update_wrapper(wrapper, describe)
    wrapper.__signature__ = inspect.Signature(
        [own, *signature.parameters.values()], return_annotation=returns
    )
    return function
