"""`kni train --from` keeps what a model knew, and learns the rows that it had not seen."""

import json
from pathlib import Path

import numpy as np
import pytest

import kni
from kni.service.bundle_engine import BundleEngine
from kni.service.requests import Score, Similar
from kni.store.bundle.folder import Bundle
from support import bookshop
from support.bookshop import BOOKS, READERS, TOPICS, topic_of
from support.client import items_of
from support.impressions import impressions, train_ranker
from support.training import read_csv, write_csv

SHELF = [book for books in BOOKS.values() for book in books[:10]]
FIXED = {"dim": 16, "text": True, "vectors": True, "propagation": 0}


def scores(bundle, user="sea-reader0"):
    return BundleEngine(Bundle.open(bundle), "cpu").ask([Score([user], SHELF)])[0]["scores"]


@pytest.fixture(scope="module", params=[True, False], ids=["ordered", "set"])
def shop(request, tmp_path_factory):
    """The rows, and a function that trains on some. The first bundle is in `folder / "first"`."""
    folder, rng = tmp_path_factory.mktemp("continued"), np.random.default_rng(0)
    pairs = read_csv(bookshop.write_log(folder, likes=8))
    rows = [(r["user"], r["item"], 1_700_000_000 + rng.integers(10**6)) for r in pairs]
    books = [
        (book, bookshop.title(topic, rng), topic, json.dumps(rng.normal(size=8).tolist()))
        for topic in TOPICS
        for book in BOOKS[topic]
    ]
    items = write_csv(folder / "items.csv", "item,title,shelf,image", books)

    def train(rows, out, **options):
        log = write_csv(folder / "log.csv", "user,item,timestamp", rows)
        return kni.train(log, items=items, out=out, **FIXED | {"order": request.param} | options)

    return rows, train, train(rows, folder / "first")


def test_with_no_new_rows_the_scores_stay(shop, tmp_path, capsys):
    rows, train, first = shop
    again = train(rows[::-1], tmp_path / "again", start=first)
    assert "with 0 new rows" in capsys.readouterr().err
    assert scores(again) == pytest.approx(scores(first), abs=2e-3)


def test_new_users_and_items_are_learned_and_the_rest_is_kept(shop, tmp_path):
    rows, train, first = shop
    # These ids sort first, so every old user and item gets another number. The rows arrive late.
    new = [(reader, "a-newcomer", 1_700_900_000) for reader in READERS["food"][:40]]
    new += [("a-visitor", book, 1_700_900_000 + n) for n, book in enumerate(BOOKS["space"][20:26])]
    bundle = train(rows + new, tmp_path / "bundle", start=first)
    bundle = train(rows + new, bundle, start=bundle)
    [reply] = BundleEngine(Bundle.open(bundle), "cpu").ask([Similar("a-newcomer", 5)])
    assert set(map(topic_of, items_of(reply))) == {"food"}
    assert topic_of(SHELF[scores(bundle, "a-visitor").argmax()]) == "space"
    assert np.corrcoef(scores(bundle), scores(first))[0, 1] > 0.97


def test_it_starts_again_once_too_much_has_changed(shop, tmp_path, capsys):
    rows, train, first = shop
    more = [(f"new-{user}", *rest) for user, *rest in rows]
    bundle = train(rows + more[:400], tmp_path / "bundle", start=first)
    assert "Continuing from" in capsys.readouterr().err
    train(rows + more[:800], bundle, start=bundle)
    assert "over a quarter of the log is new" in capsys.readouterr().err
    train(rows, bundle, start=first, dim=4, epochs=1)
    assert "the setting dim has changed" in capsys.readouterr().err
    train(rows, bundle, start=Path(__file__).parents[2] / "store/format-1/bundle", epochs=1)
    assert "has no training state" in capsys.readouterr().err


def test_a_ranker_is_fitted_again_with_the_weights_that_were_validated(tmp_path, capsys):
    rows = impressions(330)
    first = train_ranker(tmp_path, rows[:1500], dim=4)
    later = train_ranker(tmp_path, rows, start=first.path, dim=4)
    assert "Continuing from" in capsys.readouterr().err
    before, after = first.manifest.ranker, later.manifest.ranker
    assert after.score_weights == before.score_weights
    assert after.counted_until == rows[-1].timestamp
