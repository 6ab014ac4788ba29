"""Makes 17850.0 and 17850 one user, whose data is kept under the plain spelling.

Earlier versions kept the two apart. A user who has events under 17850.0 goes on collecting them
there, so nothing has to be moved.
"""

from collections.abc import Iterable

from ...common.ids import plain_id
from ..backends.base import Backend
from ..formats import user_tag
from .records import live_key


def respelled(backend: Backend, users: Iterable[str]) -> dict[str, str]:
    """Those of the users whose live data is under another spelling. Only floats cost a read."""
    floats = list({user for user in users if plain_id(user) != user})
    records = backend.get([live_key(user_tag(user)) for user in floats]) if floats else []
    return {
        user: plain_id(user) for user, record in zip(floats, records, strict=True) if not record
    }
