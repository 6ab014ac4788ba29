"""The knowledge-enhanced interaction graph. Nodes are items, then entities, then users."""

import math
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ...common.entries import Entries, distinct, purchase_types, standing
from ...common.popularity import decay, traffic_ages
from .ragged import Ragged, pair_keys

_REDRAWS = 8
# With a smaller share of rows that are not clicks, a log counts as one of clicks only.
_MIN_NEGATIVES = 0.02
_MIN_SHARING_EVENTS = 20
# Items come back after a type of event if they do for at least this share of users and items.
_MIN_RETURNING = 0.03


@dataclass(frozen=True)
class Rows:
    """Interactions, repeats included. A user of -1 is one whom the graph does not hold."""

    users: NDArray[np.int32]
    items: NDArray[np.int32]
    clicked: NDArray[np.bool_]
    rated: NDArray[np.bool_]
    times: NDArray[np.float64]
    """Unix seconds, or 0 if unknown."""
    types: NDArray[np.uint8]
    """Positions in `Graph.event_types`."""
    quantities: NDArray[np.float32]
    baskets: NDArray[np.uint32]
    contexts: NDArray[np.int16]
    """[rows, fields]: the codes of the ranker's fields of context, if it has any."""

    @classmethod
    def plain(
        cls,
        users: NDArray[np.int32],
        items: NDArray[np.int32],
        clicked: NDArray[np.bool_],
        rated: NDArray[np.bool_],
        times: NDArray[np.float64],
    ) -> "Rows":
        """Rows with no types, quantities, baskets or context."""
        count = len(users)
        rest = np.zeros(count, np.uint8), np.ones(count, np.float32), np.zeros(count, np.uint32)
        return cls(users, items, clicked, rated, times, *rest, np.zeros((count, 0), np.int16))

    @classmethod
    def joined(cls, *parts: "Rows") -> "Rows":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.users)

    @property
    def has_negatives(self) -> bool:
        return bool(np.count_nonzero(~self.clicked) > _MIN_NEGATIVES * len(self))

    def __getitem__(self, chosen: NDArray[Any] | slice) -> "Rows":
        return Rows(*(getattr(self, f.name)[chosen] for f in fields(self)))

    def entries(self, places: NDArray[np.intp]) -> Entries:
        columns = self.items, self.times, self.clicked, self.types, self.quantities, self.baskets
        return Entries(*columns).take(places)

    def history_order(self) -> NDArray[np.intp]:
        """The places of the distinct clicks, ratings and returns, by user and then latest first.

        Among rows of one time a return is the latest, and a low rating is the earliest.
        """
        returns = self.quantities < 0
        places = np.flatnonzero(self.clicked | self.rated | returns)[::-1]
        if (self.times != self.times[:1]).any() or not self.clicked[places].all():
            keys = ~self.clicked[places], ~returns[places], -self.times[places]
            places = places[np.lexsort(keys)]
        places = places[self.users[places].argsort(kind="stable")]
        return places[distinct(self.users[places], self.entries(places))]


@dataclass(frozen=True)
class Graph:
    users: int
    items: int
    rows: Rows
    """It has no returns, nor the purchases that they cancel."""
    links: Ragged
    """The knowledge graph over items and entities, in both directions.

    A link's value is its relation, plus `relations` if it is walked from tail to head.
    """
    relations: int
    friends: Ragged | None = None
    event_types: tuple[str, ...] = ("",)
    """The name of each type of event, where "" is that of rows with none."""
    words: Ragged | None = None
    """The numbers of the words and phrases in each item's text, with their weights."""
    embeddings: dict[str, NDArray[np.float16]] = field(default_factory=dict[str, Any])
    """[items, components]: that of a text model, named "text", and any ready-made ones."""

    @property
    def first_user(self) -> int:
        return len(self.links)

    @cached_property
    def timed(self) -> bool:
        return self.duration > 0

    @cached_property
    def has_baskets(self) -> bool:
        """Whether enough events shared a basket with another to learn from."""
        if not self.rows.baskets.any():
            return False
        steps = self.rows.entries(self.events.values).steps()
        return bool(len(steps) - steps[-1] >= _MIN_SHARING_EVENTS)

    @property
    def ordered(self) -> bool:
        """Whether the rows are a sequence. Without times, baskets and types follow the files."""
        return self.timed or self.has_baskets or len(self.event_types) > 1

    @cached_property
    def duration(self) -> float:
        """The seconds that the log would span at its usual pace, which a long gap does not move."""
        return 10 * float(np.median(np.diff(np.quantile(self.rows.times, np.linspace(0, 1, 11)))))

    @cached_property
    def like_ages(self) -> NDArray[np.float64]:
        """The age of each like at the end of the log, with long silences shortened."""
        times = self.likes.values
        if not self.timed:
            return np.zeros(len(times))
        order, ages = times.argsort(), np.empty(len(times))
        later = len(times) - np.searchsorted(times[order], times[order], "right")
        ages[order] = traffic_ages(times[order], later, self.duration / len(times))
        return ages

    @cached_property
    def events(self) -> Ragged:
        """Each user's clicks and ratings, repeats included, latest first, with the row of each."""
        return self._standing(repeats=True)

    @cached_property
    def seen(self) -> Ragged:
        """As `events`, with only the latest of each item."""
        return self._standing(repeats=False)

    def _standing(self, *, repeats: bool) -> Ragged:
        rows, places = self.rows, self._history_order
        purchases = purchase_types(self.event_types)
        kept = standing(rows.users[places], rows.entries(places), purchases, repeats=repeats)
        places = places[kept]
        return Ragged.group(rows.users[places], rows.items[places], places, self.users)

    @cached_property
    def _history_order(self) -> NDArray[np.intp]:
        return self.rows.history_order()

    @cached_property
    def likes(self) -> Ragged:
        """The edges of the interaction graph: each user's liked items and times, latest first."""
        liked = self.seen.where(self.rows.clicked[self.seen.values])
        return Ragged(liked.starts, liked.members, self.rows.times[liked.values])

    @cached_property
    def skips(self) -> Ragged:
        """The items that each user was shown or rated, and does not like."""
        rows = self.rows[~self.rows.clicked]
        rows = rows[~self.likes.contains(rows.users, rows.items)] if len(rows) else rows
        return Ragged.of_pairs(rows.users, rows.items, self.users)

    @cached_property
    def outcomes(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """How many of each item's rows are clicks and how many are not, repeats included."""
        items, clicked = self.rows.items, self.rows.clicked
        clicks = np.bincount(items[clicked], minlength=self.items)
        return clicks, np.bincount(items[~clicked], minlength=self.items)

    @cached_property
    def labelled(self) -> bool:
        """Whether the log has rows labelled 0. A low rating is not such a row."""
        return bool((~self.rows.clicked & ~self.rows.rated).mean() > _MIN_NEGATIVES)

    @cached_property
    def has_impressions(self) -> bool:
        """Whether the rows labelled 0 are what a site showed, and not ratings or a random sample.

        Those have a time or a context, or else some items have far more of them than chance gives.
        """
        unclicked = ~self.rows.clicked & ~self.rows.rated
        counts = np.bincount(self.rows.items[unclicked], minlength=self.items)
        uneven = bool(counts.var() - counts.mean() > 0.25 * counts.mean() ** 2)
        return self.labelled and (uneven or self.timed or self.rows.contexts.size > 0)

    @property
    def main_metric(self) -> Literal["ndcg@10", "auc"]:
        """On impressions it is AUC, since a ranking metric would only reward being shown."""
        return "auc" if self.has_impressions else "ndcg@10"

    def returning(self, goal: int | None = None) -> NDArray[np.bool_]:
        """[types]: whether such an event is often followed by a `goal` event on the item."""
        returning = np.zeros(len(self.event_types), bool)
        if not self.ordered or len(self.events.members) == len(self.seen.members):
            return returning
        events = self.events.where(self.rows.clicked[self.events.values])
        _, pairs = np.unique(pair_keys(events.owners(), events.members), return_inverse=True)
        types, places = self.rows.types[events.values], np.arange(len(pairs))
        wanted = places if goal is None else places[types == goal]
        latest_wanted = np.full(pairs.max() + 1, len(pairs))
        np.minimum.at(latest_wanted, pairs[wanted], wanted)
        followed = latest_wanted[pairs] < places
        for kind in np.unique(types):
            chosen = types == kind
            came_back, had = (np.bincount(pairs[m]) > 0 for m in (chosen & followed, chosen))
            returning[kind] = came_back.sum() >= _MIN_RETURNING * had.sum()
        return returning

    def personal(self, rows: Rows) -> Rows:
        """The rows of users who like something here."""
        return rows[(rows.users >= 0) & (self.likes.lengths[rows.users] > 0)]

    def fresh_likes(self, rows: Rows) -> Rows:
        """The clicks that a personal list could have led to: those of items not seen here."""
        rows = self.personal(rows[rows.clicked])
        return rows[~self.seen.contains(rows.users, rows.items)]

    def clicks(self, half_life: float = math.inf) -> NDArray[np.float64]:
        """[items]: the likes, decayed to the end of the log if it has times."""
        decayed = decay(self.like_ages, half_life)
        return np.bincount(self.likes.members, decayed, self.items).astype(np.float64)

    def unseen_items(self, users: NDArray[np.int32], rng: np.random.Generator) -> NDArray[np.int32]:
        """A random item for each user, which they have not seen unless they have seen most."""
        items = rng.integers(self.items, size=len(users), dtype=np.int32)
        pending = np.arange(len(users))
        for _ in range(_REDRAWS):
            pending = pending[self.seen.contains(users[pending], items[pending])]
            items[pending] = rng.integers(self.items, size=len(pending))
        return items

    def with_negatives(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Rows of both labels. In a log of clicks only, each gets one negative sample."""
        if rows.has_negatives:
            return rows
        rows = rows[rows.clicked]
        doubled = rows[np.tile(np.arange(len(rows)), 2)]
        doubled.items[len(rows) :] = self.unseen_items(rows.users, rng)
        doubled.clicked[len(rows) :] = False
        return doubled
