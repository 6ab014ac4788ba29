"""A synthetic shop, for the demo and the tests. Every product, brand and click is generated."""

import csv
import itertools
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

_PRODUCTS = {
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
_LOG_ENDS = int(datetime(2026, 1, 1, tzinfo=UTC).timestamp())
_LOG_SECONDS = 90 * 86_400


class Sample(NamedTuple):
    clicks: Path
    items: Path


def write_sample(folder: Path, users: int = 1500, seed: int = 0) -> Sample:
    """Writes clicks and items to `folder`. A user has two hobbies, a brand and a style."""
    rng = np.random.default_rng(seed)
    kinds = [(category, name) for category, names in _PRODUCTS.items() for name in names]
    products = [(*kind, style) for kind, style in itertools.product(kinds, _STYLES)]
    categories, _, styles = np.array(products).T
    brands = rng.choice(_BRANDS, len(products))
    prices = np.repeat(rng.uniform(12, 90, len(kinds)), len(_STYLES)) * [_STYLES[s] for s in styles]
    appeal = rng.normal(0, 0.6, len(products))

    clicks: list[tuple[str, str, int]] = []
    for user in range(1, users + 1):
        first, second = rng.choice(list(_PRODUCTS), 2, replace=False)
        affinity = appeal + 4.0 * (categories == first) + 3.0 * (categories == second)
        affinity += 1.6 * (brands == rng.choice(_BRANDS)) + 1.6 * (
            styles == rng.choice(list(_STYLES))
        )
        liked = np.argsort(-affinity - rng.gumbel(size=len(products)))[: rng.integers(4, 20)]
        times = rng.integers(_LOG_ENDS - _LOG_SECONDS, _LOG_ENDS, len(liked))
        clicks += [(f"u{user}", f"p{n + 1}", at) for n, at in zip(liked, times, strict=True)]

    sample = Sample(folder / "synthetic-clicks.csv", folder / "synthetic-items.csv")
    folder.mkdir(parents=True, exist_ok=True)
    _write(sample.clicks, ["user", "item", "timestamp"], sorted(clicks, key=lambda row: row[2]))
    items = [
        (f"p{n + 1}", f"{brands[n]} {style} {name}", category, brands[n], style, f"{prices[n]:.2f}")
        for n, (category, name, style) in enumerate(products)
    ]
    _write(sample.items, ["item", "title", "category", "brand", "style", "price"], items)
    return sample


def _write(path: Path, header: list[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
