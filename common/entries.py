"""The entries of users' histories, and which of them count, in training and in serving."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .event_types import is_purchase

OTHER_TYPE = 255
"""A live event of an unknown type, where the model's first type is a purchase.

It tells of the user's taste, but not that they have had the item.
"""

_SAME_EVENT_SECONDS = 60
# Multiplying by a large odd number mixes a key's bits before the next field is added.
_MIX = np.int64(0x1E3779B97F4A7C15)


class Entries(NamedTuple):
    """Clicks, ratings and returns, ordered by user and then latest first. All are [entries]."""

    items: NDArray[np.int32]
    times: NDArray[Any]
    liked: NDArray[np.bool_]
    """False for a low rating and for a return."""
    types: NDArray[np.uint8]
    """Positions in the model's event types. An unknown one is the first, or OTHER_TYPE."""
    quantities: NDArray[np.float32]
    """Negative for a return."""
    baskets: NDArray[np.uint32]
    """A hash of the basket's id, or 0."""

    def take(self, places: NDArray[Any] | slice) -> "Entries":
        return Entries._make(field[places] for field in self)

    def with_baskets(self, kept: bool) -> "Entries":
        """A model that has not learned from baskets reads their events one by one."""
        return self if kept else self._replace(baskets=np.zeros_like(self.baskets))

    def steps(self) -> NDArray[np.int64]:
        """Number the entries so that those of one basket share a number, and the others do not."""
        apart = np.ones(len(self.items), bool)
        apart[1:] = (self.baskets[1:] != self.baskets[:-1]) | (self.types[1:] != self.types[:-1])
        return (apart | (self.baskets == 0)).cumsum()


def distinct(users: NDArray[np.integer], entries: Entries) -> NDArray[np.intp]:
    """The places of the entries, without copies: the same event within the same minute.

    An event that training read from an export is still in the store, and must count once.
    """
    return _firsts(_copy_keys(users, entries))


def merged_quantities(
    users: NDArray[np.integer], entries: Entries, is_live: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """[entries]: the units that each stands for, once `distinct` has dropped its copies.

    They add up within a log, and within the store. Both may hold them, so the larger sum counts.
    """
    _, groups = np.unique(_copy_keys(users, entries), return_inverse=True)
    units = np.abs(entries.quantities)
    totals = [np.bincount(groups, np.where(side, units, 0)) for side in (is_live, ~is_live)]
    return np.copysign(np.maximum(*totals)[groups], entries.quantities).astype(np.float32)


def standing(
    users: NDArray[np.integer], entries: Entries, purchases: NDArray[np.bool_], *, repeats: bool
) -> NDArray[np.intp]:
    """The places of the entries that a model reads.

    A return cancels its purchase. A low rating cancels all that came before it on that item, and
    is itself cancelled by a later like.

    Args:
        users: [entries], the user of each.
        entries: What `distinct` left.
        purchases: [types], whether a return can cancel an entry of that type.
        repeats: Whether an item keeps all its entries, or only the latest.
    """
    places = np.arange(len(users))
    if repeats and entries.liked.all():
        return places
    places = places[~cancelled(users, entries, purchases)]
    keys = _pair_keys(users, entries.items)[places]
    if not repeats:
        return places[_firsts(keys)]
    order = keys.argsort(kind="stable")
    disliked, first = ~entries.liked[places[order]], np.diff(keys[order], prepend=-1) > 0
    dislikes = disliked.cumsum()
    since_first = dislikes - np.maximum.accumulate((dislikes - disliked) * first)
    return np.sort(places[order[first | (since_first == 0)]])


def purchase_types(names: Sequence[str]) -> NDArray[np.bool_]:
    """[types]: those that a return cancels. If none is named as a purchase, any may be one."""
    named = np.array([is_purchase(name) for name in names])
    return named | np.equal(names, "") if named.any() else ~named


def cancelled(
    users: NDArray[np.integer], entries: Entries, purchases: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """[entries]: true for each return, each purchase that was returned in full, and what led to it.

    A return takes from the latest earlier purchases of its item. One without a quantity, which is
    stored as minus infinity, takes the whole of one purchase. Were the views and the carts since
    the purchase before to stay, they would look like a purchase that is still to come.
    """
    gone = entries.quantities < 0
    if not gone.any():
        return gone
    keys = _pair_keys(users, entries.items)
    places = np.flatnonzero(np.isin(keys, keys[gone]) & (gone | entries.liked))[::-1]
    places = places[keys[places].argsort(kind="stable")]
    columns = keys[places], places, entries.quantities[places], purchases[entries.types[places]]
    rows = zip(*(column.tolist() for column in columns), strict=True)
    for _, pair in itertools.groupby(rows, key=lambda row: row[0]):
        held: list[tuple[list[int], float]] = []
        leading: list[int] = []
        for _, place, quantity, is_bought in pair:
            if quantity >= 0:
                leading.append(place)
                if is_bought:
                    held.append((leading, quantity))
                    leading = []
                continue
            owed = held[-1][1] if held and quantity == -np.inf else -quantity
            while held and owed >= held[-1][1]:
                gone[held[-1][0]] = True
                owed -= held.pop()[1]
            if held:
                held[-1] = held[-1][0], held[-1][1] - owed
    return gone


def _copy_keys(users: NDArray[np.integer], entries: Entries) -> NDArray[np.int64]:
    kinds = entries.types.astype(np.int64) << 2 | entries.liked << 1 | (entries.quantities < 0)
    minutes = entries.times.astype(np.int64) // _SAME_EVENT_SECONDS
    keys = _pair_keys(users, entries.items)
    return (keys * _MIX + entries.baskets) * _MIX + (minutes << 10 | kinds)


def _pair_keys(users: NDArray[np.integer], items: NDArray[np.int32]) -> NDArray[np.int64]:
    return (users.astype(np.int64) << 32) + items


def _firsts(keys: NDArray[np.int64]) -> NDArray[np.intp]:
    """As np.unique(return_index=True), in order of place, and with a far quicker unstable sort."""
    order = keys.argsort()
    is_new = np.ones(len(keys), bool)
    is_new[1:] = np.diff(keys[order]) != 0
    return np.sort(np.minimum.reduceat(order, is_new.nonzero()[0]))
