"""The requests that the engine answers. HTTP, batch jobs and the Python API all use these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from ..common.context import Context

# A request's `cost` is roughly its work, counted in items scored.
_COST_OF_USER = 50
_COST_OF_FILTER = 100
COST_OF_SHARED_SCAN = 3_000
_COST_OF_SCAN = 10_000


class _Request:
    __slots__ = ()

    @property
    def contexts(self) -> Sequence[Context]:
        return ()


class _AboutOneUser(_Request):
    __slots__ = ()
    user: str | None

    @property
    def users(self) -> Sequence[str]:
        return () if self.user is None else (self.user,)


@dataclass(slots=True)
class Recommend(_AboutOneUser):
    user: str | None = None
    k: int = 10
    offset: int = 0
    history: Sequence[str] = ()
    """Liked items, oldest first, on top of what the store holds of the user."""
    cart: Sequence[str] = ()
    """The items that are being bought now. The list completes the basket."""
    candidates: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    filter: Sequence[str] = ()
    include_seen: bool | None = None
    """None leaves it to the release, which keeps seen items if they tend to come back."""
    only_seen: bool = False
    diversity: float = 0.0
    context: Context | None = None
    boost: Sequence[str] = ()
    """Each is a filter and a factor on the odds, such as "brand:Acme*1.5"."""
    pin: Sequence[str] = ()
    at_most: Sequence[str] = ()
    """Each is an attribute and how many items may share a value of it, such as "category:2"."""

    @property
    def contexts(self) -> Sequence[Context]:
        return (self.context,) if self.context else ()

    @property
    def cost(self) -> int:
        listed = len(self.history) + len(self.cart) + len(self.candidates or ()) + len(self.exclude)
        conditions = len(self.filter) + len(self.boost) + len(self.at_most)
        listed += len(self.pin) + _COST_OF_FILTER * conditions
        return _COST_OF_USER + 4 * (self.offset + self.k) + listed


@dataclass(slots=True)
class BatchRecommend(_Request):
    """Top-N for many users of one release, answered in columns."""

    cost: ClassVar[int] = _COST_OF_SCAN
    users: Sequence[str]
    each: Recommend
    """What to ask for each user. It has no user, history, cart or context of its own."""


@dataclass(slots=True)
class ScoreUsers(_Request):
    """How likely each of many users is to be the next to like one item."""

    cost: ClassVar[int] = _COST_OF_SCAN
    users: Sequence[str]
    item: str
    include_seen: bool | None = None


@dataclass(slots=True)
class Score:
    users: Sequence[str]
    """One user for all the items, or one for each."""
    items: Sequence[str]
    contexts: Sequence[Context] = ()
    """None, one for all the items, or one for each."""

    @property
    def cost(self) -> int:
        return _COST_OF_USER * len(self.users) + len(self.items) + 10 * len(self.contexts)


@dataclass(slots=True)
class Similar(_Request):
    users: ClassVar[Sequence[str]] = ()
    item: str
    k: int = 10
    offset: int = 0
    exclude: Sequence[str] = ()
    filter: Sequence[str] = ()

    @property
    def cost(self) -> int:
        return COST_OF_SHARED_SCAN + 4 * (self.offset + self.k)


@dataclass(slots=True)
class Explain(_AboutOneUser):
    cost: ClassVar[int] = _COST_OF_SCAN
    item: str
    user: str | None = None
    history: Sequence[str] = ()
    cart: Sequence[str] = ()
    hide_history: bool = False
    """Name no item of the user's stored history, except those given as reasons."""
    context: Context | None = None

    @property
    def contexts(self) -> Sequence[Context]:
        return (self.context,) if self.context else ()


@dataclass(slots=True)
class History(_AboutOneUser):
    cost: ClassVar[int] = _COST_OF_USER
    user: str | None
    limit: int
    offset: int = 0
    type_names: Mapping[int, str] | None = None
    """The names of the types in the user's live entries, which hold only their hashes."""


@dataclass(slots=True)
class Describe(_Request):
    users: ClassVar[Sequence[str]] = ()
    cost: ClassVar[int] = _COST_OF_SCAN
    item: str


@dataclass(slots=True)
class FindItems(_Request):
    users: ClassVar[Sequence[str]] = ()
    cost: ClassVar[int] = _COST_OF_SCAN
    text: str
    limit: int
    offset: int = 0


@dataclass(slots=True)
class FindValues(_Request):
    users: ClassVar[Sequence[str]] = ()
    cost: ClassVar[int] = _COST_OF_SCAN
    text: str
    limit: int


Lookup = History | Describe | FindItems | FindValues
Request = Recommend | BatchRecommend | Score | ScoreUsers | Similar | Explain | Lookup
