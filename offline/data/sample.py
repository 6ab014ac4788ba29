"""The demo's shop. Every product, brand and event is generated.

A customer has two hobbies, a brand and a style. They browse in sessions that keep to one category,
which is not always a hobby of theirs. They buy a durable product once, often with its companion,
and a consumable again and again, at their own interval.
"""

import csv
import itertools
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Each product goes with its neighbour: the first with the second, the third with the fourth.
_DURABLES = {
    "Camping": ["tent", "sleeping bag", "trail stove", "lantern", "backpack", "hammock"],
    "Coffee": ["grinder", "pour-over kettle", "espresso cups", "moka pot", "scale", "milk jug"],
    "Cycling": ["helmet", "saddle bag", "front light", "floor pump", "jersey", "bike lock"],
    "Gardening": ["trowel", "pruning shears", "watering can", "seed tray", "planter", "hose"],
    "Baking": ["loaf tin", "rolling pin", "mixing bowl", "proving basket", "whisk", "cake stand"],
    "Music": ["headphones", "turntable", "speaker", "record crate", "microphone", "keyboard"],
    "Drawing": ["sketchbook", "pencil set", "easel", "ink pens", "watercolours", "brush roll"],
    "Running": ["trail shoes", "running vest", "sports watch", "socks", "rain shell", "flask"],
}
_STYLES = {"Classic": 1.0, "Compact": 0.7, "Pro": 2.2, "Recycled": 1.2, "Everyday": 0.5}
_BRANDS = ["Alderway", "Brindle", "Corvane", "Dunmoor", "Elmfold", "Fernhollow"]
# The usual number of days between two purchases.
_CONSUMABLES = {
    "Camping": {"gas canister": 35, "trail mix": 18},
    "Coffee": {"coffee beans": 14, "paper filters": 40},
    "Cycling": {"inner tubes": 45, "chain oil": 30},
    "Gardening": {"plant food": 28, "compost": 42},
    "Baking": {"flour": 12, "yeast": 30},
    "Music": {"record sleeves": 35, "batteries": 25},
    "Drawing": {"paper pad": 21, "charcoal": 35},
    "Running": {"energy gels": 14, "blister plasters": 40},
}
_DAY = 86_400
_LOG_ENDS = int(datetime(2026, 1, 1, tzinfo=UTC).timestamp())
_LOG_STARTS = _LOG_ENDS - 120 * _DAY
_OTHER_INTEREST_SHARE = 0.25
_CART_SHARE = 0.5
_COMPANION_SHARE = 0.6
_CHECKOUT_SHARE = 0.75
_RETURN_SHARE = 0.06


class Sample(NamedTuple):
    log: Path
    items: Path


class Product(NamedTuple):
    item: str
    title: str
    category: str
    brand: str
    style: str
    price: str


class _Event(NamedTuple):
    user: str
    item: str
    event: str
    timestamp: int
    order: str = ""
    quantity: int | None = None


def write_sample(folder: Path, users: int = 1000, seed: int = 0) -> Sample:
    """Writes the log and the items to `folder`. Users are u1, u2, … and items p1, p2, …"""
    shop = _Shop(np.random.default_rng(seed))
    events = [event for user in range(1, users + 1) for event in shop.customer(f"u{user}")]
    events = sorted((e for e in events if e.timestamp < _LOG_ENDS), key=lambda e: e.timestamp)
    sample = Sample(folder / "synthetic-events.csv", folder / "synthetic-items.csv")
    write_csv(sample.log, _Event._fields, events)
    write_csv(sample.items, Product._fields, shop.products)
    return sample


def durables(rng: np.random.Generator) -> list[Product]:
    """Each kind of durable product, in every style."""
    kinds = [(category, name) for category, names in _DURABLES.items() for name in names]
    brands = rng.choice(_BRANDS, len(kinds) * len(_STYLES)).tolist()
    prices = np.outer(rng.uniform(12, 90, len(kinds)), list(_STYLES.values())).ravel()
    return [
        _product(n, name, category, brands[n], style, prices[n])
        for n, ((category, name), style) in enumerate(itertools.product(kinds, _STYLES))
    ]


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def _product(row: int, name: str, category: str, brand: str, style: str, price: float) -> Product:
    return Product(f"p{row + 1}", f"{brand} {style} {name}", category, brand, style, f"{price:.2f}")


class _Shop:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._orders = (f"o{number}" for number in itertools.count(1))
        self.products = durables(rng)
        self._days_between: dict[int, int] = {}
        for category, kinds in _CONSUMABLES.items():
            for name, days in kinds.items():
                row, brand, price = len(self.products), str(rng.choice(_BRANDS)), rng.uniform(3, 15)
                self.products.append(_product(row, name, category, brand, "Everyday", price))
                self._days_between[row] = days
        _, _, self._categories, self._brands, self._styles, _ = np.array(self.products).T
        self._durable = ~np.isin(np.arange(len(self.products)), list(self._days_between))
        self._appeal = rng.normal(0, 0.6, len(self.products))

    def customer(self, user: str) -> Iterator[_Event]:
        rng = self._rng
        interests: list[str] = rng.permutation(list(_DURABLES)).tolist()
        hobbies, others = interests[:2], interests[2:]
        taste = self._appeal + 1.6 * (self._brands == rng.choice(_BRANDS))
        taste += 1.6 * (self._styles == rng.choice(list(_STYLES)))
        for_sale = self._durable.copy()
        days = rng.permutation(np.arange(_LOG_STARTS, _LOG_ENDS, _DAY))[: rng.integers(2, 7)]
        for day in np.sort(days):
            category = rng.choice(others if rng.random() < _OTHER_INTEREST_SHARE else hobbies)
            start = int(day + rng.integers(8 * 3600, 22 * 3600))
            yield from self._session(user, taste, for_sale, str(category), start)
        staples = np.flatnonzero(~self._durable & np.isin(self._categories, hobbies))
        for row in rng.permutation(staples)[: rng.integers(1, 4)].tolist():
            yield from self._refills(user, row)

    def _session(
        self,
        user: str,
        taste: NDArray[np.float64],
        for_sale: NDArray[np.bool_],
        category: str,
        start: int,
    ) -> Iterator[_Event]:
        """What the customer buys is taken out of `for_sale`."""
        rng = self._rng
        clock = itertools.accumulate(iter(lambda: int(rng.integers(15, 180)), None), initial=start)
        ranked = np.argsort(-taste - rng.gumbel(size=len(taste)))
        shelf: list[int] = ranked[(for_sale & (self._categories == category))[ranked]].tolist()
        viewed, cart = shelf[: rng.integers(2, 6)], list[int]()
        for row in rng.permutation(viewed).tolist():
            yield _Event(user, self.products[row].item, "view", next(clock))
        if rng.random() < _CART_SHARE:
            cart.append(viewed[0])
            yield _Event(user, self.products[cart[0]].item, "cart", next(clock))
            companion_kind = (cart[0] // len(_STYLES)) ^ 1
            companions = [row for row in shelf if row // len(_STYLES) == companion_kind]
            if companions and rng.random() < _COMPANION_SHARE:
                cart.append(companions[0])
                for event in ("view", "cart"):
                    yield _Event(user, self.products[cart[1]].item, event, next(clock))
        if cart and rng.random() < _CHECKOUT_SHARE:
            order, paid = next(self._orders), next(clock)
            for_sale[cart] = False
            for item in (self.products[row].item for row in cart):
                yield _Event(user, item, "purchase", paid, order, 1)
                if rng.random() < _RETURN_SHARE:
                    returned = paid + int(rng.integers(2 * _DAY, 10 * _DAY))
                    yield _Event(user, item, "return", returned, order, 1)

    def _refills(self, user: str, row: int) -> Iterator[_Event]:
        rng = self._rng
        interval = self._days_between[row] * _DAY * rng.lognormal(0, 0.2)
        due, quantity = _LOG_STARTS + rng.uniform(0, interval), int(rng.integers(1, 4))
        while due < _LOG_ENDS:
            item, order = self.products[row].item, next(self._orders)
            yield _Event(user, item, "purchase", int(due), order, quantity)
            due += interval * rng.lognormal(0, 0.1)
