"""Parses and validates JSON bodies for FastAPI, in bounded memory and off the event loop.

Left alone, FastAPI does both on the loop, and builds an error for every unknown field.
"""

import json
from collections.abc import Callable, Coroutine
from typing import Any

import numpy as np
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError

from ...common.errors import InputError
from .schemas.limits import MAX_BODY_BYTES, MAX_LIST

MAX_INLINE_BYTES = 128 << 10
"""A body of up to this size is parsed on the event loop, which is quicker than using a thread."""

# No valid body comes near these two limits, so small mistakes still get an error for their field.
_MAX_FIELDS = 1000
_MAX_OBJECTS = 10 * MAX_LIST
# In a valid body every array is the value of a field, which takes at least these bytes.
_MAX_ARRAYS = MAX_BODY_BYTES // len('"a":[],')


class BoundedRoute(APIRoute):
    """Gives FastAPI a body that is validated already, which it then accepts as it is."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()
        if self.body_field is None:
            return handler
        model: Any = self.body_field.field_info.annotation
        schema = TypeAdapter[Any](model)

        class ValidatingRequest(Request):
            async def json(self) -> Any:
                body = await self.body()
                if len(body) <= MAX_INLINE_BYTES:
                    return _parse(body, schema)
                return await run_in_threadpool(_parse, body, schema)

        async def handle(request: Request) -> Response:
            return await handler(ValidatingRequest(request.scope, request.receive))

        return handle


def _parse(body: bytes, schema: TypeAdapter[Any]) -> Any:
    objects = 0

    # A call into Python also lets the event loop's thread take the interpreter lock.
    def check(fields: dict[str, Any]) -> dict[str, Any]:
        nonlocal objects
        objects += 1
        if len(fields) > _MAX_FIELDS:
            raise InputError(f"has an object with {len(fields):,} fields", field="body")
        if objects > _MAX_OBJECTS:
            raise InputError(f"has too many objects; a list may hold {MAX_LIST:,}", field="body")
        return fields

    if body.count(b"[") > _MAX_ARRAYS and _count_arrays(body) > _MAX_ARRAYS:
        raise InputError("has too many arrays; no field takes an array of arrays", field="body")
    try:
        return schema.validate_python(json.loads(body, object_hook=check), from_attributes=True)
    except ValidationError as error:
        problem = dict(error.errors()[0])
        raise InputError.from_pydantic(problem | {"loc": problem["loc"] or ["body"]}) from None
    except RecursionError:
        raise InputError("is nested too deeply", field="body") from None


def _count_arrays(body: bytes) -> int:
    """Count the opening brackets that are outside strings."""
    text = np.frombuffer(body.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    in_string = np.logical_xor.accumulate(text == ord('"'))
    return int(np.count_nonzero((text == ord("[")) & ~in_string))
