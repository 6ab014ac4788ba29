"""The usual click model: LightGBM on live counts and context."""

from collections.abc import Mapping
from typing import Any

import lightgbm
import numpy as np

from .click_counts import DictStore, add_counts, count_keys, live_features
from .click_log import CONTEXT, Table, by_step

_DEVICES = {"mobile": 0, "desktop": 1, "tablet": 2}
_PAGES = {"front": 0, "article": 1}
_PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.05,
    "min_data_in_leaf": 200,
    "num_threads": 1,
    "verbose": -1,
}
_MAX_TREES, _PATIENCE = 1000, 30
_FITTED_SHARE = 0.85


def encode_context(context: Mapping[str, Any], timestamp: int) -> list[float]:
    hour = timestamp // 3600 % 24
    device, page, shown, subscriber = (context[name] for name in CONTEXT)
    return [_DEVICES[device], _PAGES[page], shown, subscriber, hour]


def context_features(rows: Table) -> np.ndarray:
    contexts = rows.select([*CONTEXT, "timestamp"]).to_pylist()
    return np.array([encode_context(context, context["timestamp"]) for context in contexts])


def count_features(rows: Table) -> np.ndarray:
    """A row sees only the counts of earlier steps."""
    store, blocks = DictStore(), list[np.ndarray]()
    for step, part in by_step(rows):
        users, items, labels = (part[name].to_pylist() for name in ("user", "item", "label"))
        keys = count_keys(users, items)
        blocks.append(live_features(keys, store.mget(keys.flat()), step))
        add_counts(store, keys, labels, step)
    return np.vstack(blocks)


def all_features(rows: Table) -> np.ndarray:
    return np.hstack([count_features(rows), context_features(rows)])


def fit(features: np.ndarray, train: Table) -> lightgbm.Booster:
    """`features` begins with the rows of `train`, the latest of which decide when to stop."""
    labels, cut = train["label"].to_numpy(), int(_FITTED_SHARE * len(train))
    return lightgbm.train(
        _PARAMETERS,
        lightgbm.Dataset(features[:cut], labels[:cut]),
        num_boost_round=_MAX_TREES,
        valid_sets=[lightgbm.Dataset(features[cut : len(train)], labels[cut:])],
        callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
    )
