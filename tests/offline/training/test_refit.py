"""Every model is trained again on all rows, so that it knows the newest items."""

import numpy as np
import pytest

from kni import Recommender
from kni.model.registry import MODELS
from kni.offline.data.holdout import split
from kni.offline.job import Inputs
from kni.offline.progress import Progress
from kni.store.bundle.items import ItemSide
from support.checkerboard import ITEMS, SQUARES, START, USERS, group_of, write_checkerboard
from support.training import read_csv, train, write_csv

NEW_ITEMS = [f"new-{n:03}" for n in range(SQUARES)]
QUICK = {"epochs": 8, "tolerance": 0.9, "learning_rate": 0.02}
SETTINGS = {
    "kni": {},
    "gcmc": QUICK | {"horizon": 1, "windows": 1},
    "kni-paper": QUICK | {"batch_size": 128, "dropout": 0.1},
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The checkerboard, where at the very end some users like a new item and then two old ones."""
    folder = tmp_path_factory.mktemp("board")
    board = write_checkerboard(folder)
    rows = [tuple(row.values()) for row in read_csv(folder / "rated.csv") if row["rating"] == "5"]
    for n, user in enumerate(USERS[:32]):
        rated = {item for who, item, *_ in rows if who == user}
        unseen = [item for item in ITEMS[group_of(user) :: SQUARES] if item not in rated]
        for step, item in enumerate([NEW_ITEMS[group_of(user)], *unseen[:2]]):
            rows.append((user, item, 5, START + 10**6 + 100 * step + n))
    log = write_csv(folder / "new.csv", "user,item,rating,timestamp", rows)
    corpus = Inputs([str(log)]).read(1, Progress(quiet=True))
    training, _ = split(corpus, seed=0)
    assert not training.clicks()[[corpus.items.index(item) for item in NEW_ITEMS]].any()
    return board | {"log": log}


@pytest.mark.parametrize("model", MODELS)
def test_items_that_only_the_latest_rows_hold_are_trained(files, tmp_path, model):
    settings = SETTINGS.get(model, QUICK) | {"dim": 16}
    sides = {"items": files["items"], "social": files["social"]}
    bundle = train(tmp_path / "bundle", files["log"], model=model, **sides, **settings)
    with Recommender.open(bundle.path) as recommender:
        scores = np.array([recommender.score(user, NEW_ITEMS) for user in USERS[32:]])
    # A new item suits the other users of its square.
    assert np.mean(scores.argmax(axis=1) == [group_of(user) for user in USERS[32:]]) > 0.9
    # Its learned embedding, which leads its history vector, has moved towards that square's.
    side = ItemSide.load(bundle.path / "items")
    embeddings = side.history_vectors[:, :16].astype(float)
    old, new = (embeddings[[side.ids.index(item) for item in ids]] for ids in (ITEMS, NEW_ITEMS))
    centres = (old - old.mean(axis=0)).reshape(-1, SQUARES, 16).mean(axis=0)
    products = (new - new.mean(axis=0)) @ centres.T
    assert products.trace() > 0.1 * np.square(centres).sum()


@pytest.mark.parametrize("model", MODELS)
def test_scores_keep_the_click_rate_of_later_rows(files, tmp_path, model):
    rng = np.random.default_rng(0)
    users, items = rng.choice(USERS, 7000), rng.choice(ITEMS, 7000)
    suits = np.array([group_of(u) == group_of(i) for u, i in zip(users, items, strict=True)])
    chances = np.where(suits, 0.4, 0.02)
    rows = zip(users, items, 1 * (rng.random(7000) < chances), START + np.arange(7000), strict=True)
    log = write_csv(tmp_path / "log.csv", "user,item,label,timestamp", rows)
    sides = {"items": files["items"], "social": files["social"]}
    bundle = train(tmp_path / "bundle", log, model=model, dim=8, epochs=3, **sides)
    with Recommender.open(bundle.path) as recommender:
        scores = [recommender.score(user, ITEMS) for user in USERS]
    assert np.mean(scores) == pytest.approx(chances.mean(), abs=0.04)
