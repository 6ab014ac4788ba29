"""A plain log of clicks on the demo's durable products, with no repeats, types or baskets."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kni.offline.data.sample import Product, durables, write_csv

LOG_ENDS = int(datetime(2026, 1, 1, tzinfo=UTC).timestamp())
LOG_SECONDS = 90 * 86_400


class Clicks(NamedTuple):
    clicks: Path
    items: Path


def write_clicks(folder, users, seed=0):
    """A user has two hobbies, a brand and a style, and clicks at random times."""
    rng = np.random.default_rng(seed)
    products = durables(rng)
    ids, _, categories, brands, styles, _ = np.array(products).T
    appeal = rng.normal(0, 0.6, len(products))

    rows = []
    for user in range(1, users + 1):
        first, second = rng.choice(list(dict.fromkeys(categories)), 2, replace=False)
        brand, style = rng.choice(np.unique(brands)), rng.choice(list(dict.fromkeys(styles)))
        affinity = appeal + 4.0 * (categories == first) + 3.0 * (categories == second)
        affinity += 1.6 * (brands == brand) + 1.6 * (styles == style)
        liked = np.argsort(-affinity - rng.gumbel(size=len(products)))[: rng.integers(4, 20)]
        times = rng.integers(LOG_ENDS - LOG_SECONDS, LOG_ENDS, len(liked))
        rows += [(f"u{user}", ids[n], at) for n, at in zip(liked, times, strict=True)]

    files = Clicks(folder / "synthetic-clicks.csv", folder / "synthetic-items.csv")
    write_csv(files.clicks, ["user", "item", "timestamp"], sorted(rows, key=lambda row: row[2]))
    write_csv(files.items, Product._fields, products)
    return files
