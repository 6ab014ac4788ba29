"""Version checks and hashes that the stored formats share."""

import hashlib
from collections.abc import Iterable

import numpy as np
import xxhash
from numpy.typing import NDArray

from ..common.errors import UnreadableError


def require_format(found: int, known: int, what: str) -> None:
    if found > known:
        raise UnreadableError(f"the store holds {what} of a newer format; upgrade kni")


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def id_hashes(items: Iterable[str]) -> NDArray[np.uint64]:
    """A 64-bit hash of each item id. It is the same in every release."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, items)), np.uint64)


def name_hash(text: str) -> int:
    """A stable 32-bit hash of an event type or a basket id. It is never 0, which means none."""
    return xxhash.xxh32_intdigest(text.encode()) or 1


def user_tag(user: str) -> str:
    """Stands for a user in keys. The braces put all their keys in one Redis Cluster slot."""
    return f"{{{digest(user)}}}"
