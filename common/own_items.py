"""The items that each user has liked before, with what says whether they will come back.

An inner product cannot remember a user's own items, so a repeat head scores them from these
features. Training and serving both use this code.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .entries import OTHER_TYPE
from .histories import Array, Sequences, spans

TRAITS = 8
"""The last columns of a history vector, which tell the repeat head how that item comes back."""

MAX_ENTRIES = 2048
"""Only this many of a user's latest likes count towards repeats. It bounds a request's work."""

_SLOT_BITS = 11
_MAX_TYPES = 8
_PLAIN_FEATURES = 19
_BY_PLACE = np.exp2(-np.arange(MAX_ENTRIES + 2) / np.array([[2.0], [8.0], [32.0]]))
_HALF_LIVES = (15 * 86_400, 60 * 86_400)
# Each feature is log(1 + x), so a count is scaled up first to keep its small values apart.
_COUNT_SCALE = 8


class OwnItems(NamedTuple):
    """Distinct pairs of a row and an item, in order. `owners` are indices into the rows given."""

    owners: NDArray[np.intp]
    items: NDArray[np.int32]
    features: NDArray[np.float32]
    """[pairs, feature_count(types)]."""

    def find(
        self, owners: NDArray[np.integer], items: NDArray[np.integer]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The indices of the given pairs that are here, and where here they are."""
        return _find(self.owners << 32 | self.items, owners.astype(np.int64) << 32 | items)


class RepeatTerms(NamedTuple):
    """The repeat head's output. Each field is [pairs]."""

    habit: Array
    taste_weight: Array

    def score(self, taste: Array) -> Array:
        """What takes the place of the inner product, `taste`. The item's bias is added as usual."""
        return self.habit + self.taste_weight * taste


def feature_count(types: int) -> int:
    return _PLAIN_FEATURES + 2 * (min(types, _MAX_TYPES) - 1)


def own_items(
    sequences: Sequences,
    rows: NDArray[np.integer],
    types: int,
    among: NDArray[np.bool_] | None = None,
) -> OwnItems:
    """The items that each row liked before its cart, or those of them that `among` [items] marks.

    `types` is how many types of event the model knows.
    """
    owners, entries = sequences.likes(rows, MAX_ENTRIES, with_cart=False)
    if not (had := sequences.entries.types[entries] != OTHER_TYPE).all():
        owners, entries = owners[had], entries[had]
    items, carts = sequences.entries.items[entries], sequences.carts[rows]
    places = sequences.places(rows[owners], entries)
    lengths = np.bincount(owners, minlength=len(rows))
    firsts = lengths.cumsum() - lengths
    baskets = _numbered(owners << 32 | places)
    sizes = np.bincount(baskets)
    in_cart = _in_cart(sequences, rows, owners, items)
    shared = np.bincount(baskets[in_cart], minlength=len(sizes))

    # One integer key sorts by row, then by item, then latest first.
    kept = np.arange(len(items)) if among is None else among[items].nonzero()[0]
    keys = np.sort((owners[kept] << 32 | items[kept]) << _SLOT_BITS | kept - firsts[owners[kept]])
    order = firsts[owners[kept]] + (keys & MAX_ENTRIES - 1)
    pairs = _numbered(keys >> _SLOT_BITS)
    counts = np.bincount(pairs)
    latest = counts.cumsum() - counts
    oldest, pair_owners = latest + counts - 1, owners[order[latest]]

    def counted(weights: NDArray[np.number | np.bool_]) -> NDArray[np.number]:
        return _COUNT_SCALE * np.bincount(pairs, weights, len(counts))

    ages = sequences.ages(rows[owners[order]], entries[order])
    minutes, baskets = ages / 60, baskets[order]
    place = np.minimum(places[order], MAX_ENTRIES + 1)
    columns = [
        counts,
        place[latest],
        place[oldest],
        minutes[latest],
        minutes[latest + (counts > 1)],
        minutes[oldest],
        (minutes[oldest] - minutes[latest]) / np.maximum(counts - 1, 1),
        *(counted(decay[place]) for decay in _BY_PLACE),
        *(counted(np.exp2(ages / -half_life)) for half_life in _HALF_LIVES),
        # An item tends to come back in baskets like those that it came in before.
        counted(1 / sizes[baskets]),
        counted(shared[baskets]),
        counted(4 * shared[baskets] / sizes[baskets]),
        # The rest are the same for all of a row's items.
        places[(firsts + lengths - 1)[pair_owners]],
        lengths[pair_owners],
        carts[pair_owners],
        np.bincount(owners[in_cart], minlength=len(rows))[pair_owners],
    ]
    kinds = sequences.entries.types[entries[order]]
    for kind in range(1, min(types, _MAX_TYPES)):
        columns += counted(kinds == kind), _COUNT_SCALE * (kinds[latest] == kind)
    features = np.log1p(np.array(columns, np.float32).T, order="C")
    return OwnItems(pair_owners, items[order[latest]], features)


def _numbered(keys: NDArray[np.int64]) -> NDArray[np.intp]:
    """Number each run of equal keys, from 0."""
    numbers = np.zeros(len(keys), np.intp)
    np.cumsum(keys[1:] != keys[:-1], out=numbers[1:])
    return numbers


def _in_cart(
    sequences: Sequences,
    rows: NDArray[np.integer],
    owners: NDArray[np.intp],
    items: NDArray[np.int32],
) -> NDArray[np.intp]:
    """The indices of the pairs of `owners` and `items` whose item is in that row's cart."""
    cart_owners, entries = spans(sequences.starts[rows], sequences.carts[rows])
    carts = np.sort(cart_owners << 32 | sequences.entries.items[entries])
    return _find(carts, owners << 32 | items)[0]


def _find(
    known: NDArray[np.int64], keys: NDArray[np.int64]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The indices of the keys that are in the sorted array `known`, and their places in it."""
    if not len(known):
        return known, known
    places = known[:-1].searchsorted(keys)
    found = (known[places] == keys).nonzero()[0]
    return found, places[found]
