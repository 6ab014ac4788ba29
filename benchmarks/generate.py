"""Generated click logs of any size, with a long tail and overlapping interests."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow
import pyarrow.parquet

from kni.offline.job import Inputs, run_training
from kni.offline.training.train import TrainConfig
from kni.store.bundle.folder import Bundle

from .peer import DIM

_ITEMS_PER_TOPIC = 250
_TOPICS_PER_USER = 4
_OFF_TOPIC_SHARE = 0.15
_CLICKS_PER_SESSION = 5
_START = 1_700_000_000
CATEGORIES = 20


class Shape(NamedTuple):
    """Users are u0, u1, … and items i0, i1, …"""

    users: int
    items: int
    clicks: int
    timed: bool = False
    """Whether the clicks have times. Every user then has equally many."""
    repeats: bool = False
    """Whether a timed model ranks a user's own items, which the log has again by chance."""


def write_log(shape: Shape, folder: Path, seed: int = 0) -> Inputs:
    folder = folder / "-".join([*map(str, shape[:3]), *["timed"] * shape.timed])
    inputs = Inputs([str(folder / "clicks.parquet")], items=str(folder / "items.parquet"))
    if (folder / "items.parquet").exists():
        return inputs
    rng = np.random.default_rng(seed)
    topics = max(shape.items // _ITEMS_PER_TOPIC, 2)
    topic_of = np.sort(rng.integers(topics, size=shape.items))
    appeal = rng.lognormal(0, 1.3, shape.items) * rng.lognormal(0, 0.7, topics)[topic_of]
    cumulative = np.concatenate([[0], appeal.cumsum()]) / appeal.sum()
    bounds = cumulative[np.searchsorted(topic_of, np.arange(topics + 1))]

    activity = rng.lognormal(0, 0.9, shape.users)
    extra = rng.choice(shape.users, shape.clicks - shape.users, p=activity / activity.sum())
    users = np.concatenate([np.arange(shape.users), extra])
    if shape.timed:
        users = np.arange(shape.clicks) % shape.users
    # A user's topics are one drawn by its appeal, two near it, and one more from anywhere.
    interests = np.searchsorted(bounds, rng.random((shape.users, _TOPICS_PER_USER)), "right") - 1
    interests[:, 1:3] = (interests[:, :1] + rng.integers(-5, 6, (shape.users, 2))) % topics
    chosen = interests[users, rng.integers(_TOPICS_PER_USER, size=shape.clicks)]
    if shape.timed:
        # A session keeps to one topic, so that a model has a reason to use the order.
        session, step = np.divmod(np.arange(shape.clicks) // shape.users, _CLICKS_PER_SESSION)
        first = np.arange(shape.clicks) - step * shape.users
        days = session + rng.random(shape.clicks)[first]
        chosen, times = chosen[first], (_START + 86_400 * days + 60 * step).astype(np.int64)
    else:
        times = None
    points = rng.random(shape.clicks)
    in_topic = bounds[chosen] + points * (bounds[chosen + 1] - bounds[chosen])
    points = np.where(rng.random(shape.clicks) < _OFF_TOPIC_SHARE, points, in_topic)
    items = (np.searchsorted(cumulative, points, "right") - 1).clip(max=shape.items - 1)

    # Shuffled, so that an item's id says nothing of its topic.
    names = np.char.add("i", rng.permutation(shape.items).astype(str))
    user_names = np.char.add("u", np.arange(shape.users).astype(str))
    order = rng.permutation(shape.clicks)
    folder.mkdir(parents=True, exist_ok=True)
    log = {
        "user": pyarrow.array(user_names).take(users[order]),
        "item": pyarrow.array(names).take(items[order]),
    }
    if times is not None:
        log["timestamp"] = pyarrow.array(times[order])
    pyarrow.parquet.write_table(pyarrow.table(log), inputs.files[0])
    categories = np.char.add("c", (topic_of % CATEGORIES).astype(str))
    pyarrow.parquet.write_table(
        pyarrow.table({"item": names, "category": categories}), inputs.items
    )
    return inputs


def bundle_for(shape: Shape, folder: Path, model: str = "kni", **settings: object) -> Bundle:
    """A bundle as wide as the peer's model, trained once and then found in the folder."""
    inputs = write_log(shape, folder)
    settings |= {"order": True, "repeats": shape.repeats} if shape.timed else {}
    out = Path(inputs.files[0]).with_name("-".join([model, *map(str, settings.values())]))
    if not out.exists():
        run_training(inputs, TrainConfig.of(model, {"dim": DIM, **settings}), out, "auto")
    return Bundle.open(out)
