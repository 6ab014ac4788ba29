"""Training reads words, a text model and ready-made vectors, and keeps what validation supports."""

import json
from dataclasses import replace

import numpy as np
import pytest

from kni.model.data.graph import Graph, Rows
from kni.model.data.ragged import Ragged
from kni.offline.evaluation.replay import scratch_engine
from kni.offline.export.launches import launch_share
from kni.offline.read import read_dataset
from kni.service.bundle_engine import BundleEngine
from kni.service.requests import Explain, Similar
from kni.store.archive import archive
from kni.store.store import Store
from support import bookshop
from support.bookshop import BOOKS, TOPICS, topic_of
from support.client import items_of
from support.stored import change
from support.training import train, write_csv


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return bookshop.write_log(tmp_path_factory.mktemp("books"))


def kinds_like(engine, item):
    return set(map(topic_of, items_of(engine.ask([Similar(item, 5)])[0])))


def ndcg(bundle):
    return bundle.manifest.metrics["model"]["ndcg@10"]


def test_descriptions_that_help_are_kept_without_their_html(log, tmp_path):
    rng, items = np.random.default_rng(0), tmp_path / "items.csv"
    html = "<div class='body'><p>{}</p></div>".format
    rows = [(b, b, html(bookshop.title(topic, rng))) for topic in TOPICS for b in BOOKS[topic]]
    write_csv(items, "item,title,description", rows)
    chosen = train(tmp_path / "chosen", log, items=items, dim=16, text=None)
    assert chosen.manifest.settings["text"]
    words = BundleEngine(chosen, "cpu").loaded.side.content.words
    assert set(words) == {"guide", "atlas", *(word for own in TOPICS.values() for word in own)}


def test_text_is_dropped_unless_it_validates_better_but_still_places_unclicked_items(tmp_path):
    log = bookshop.write_log(tmp_path, likes=12)
    noise = bookshop.write_books(
        tmp_path, "title", lambda _, rng: bookshop.title(rng.choice(list(TOPICS)), rng)
    )
    plain = {"dim": 16, "propagation": 0, "items": noise}
    runs = {text: train(tmp_path / str(text), log, text=text, **plain) for text in (True, False)}
    chosen = train(tmp_path / "chosen", log, text=None, **plain)
    assert chosen.manifest.settings["text"] == (ndcg(runs[True]) > ndcg(runs[False]))
    assert ndcg(chosen) == max(map(ndcg, runs.values()))

    items = bookshop.write_books(tmp_path, "title", bookshop.title)
    items.write_text(items.read_text("utf-8") + "unclicked,soup bread\n", "utf-8")
    without = train(tmp_path / "without", log, items=items, dim=16, text=False)
    assert kinds_like(BundleEngine(without, "cpu"), "unclicked") == {"food"}


def test_propagation_helps_a_sparse_log_and_explanations_still_add_up(log, tmp_path):
    plain, turned = (train(tmp_path / str(w), log, dim=16, propagation=w) for w in (0, 0.4))
    chosen = train(tmp_path / "chosen", log, dim=16)
    before, after = (bundle.manifest.metrics["model"] for bundle in (plain, turned))
    assert after["auc"] > before["auc"]
    helps = after["ndcg@10"] >= before["ndcg@10"]
    assert chosen.manifest.settings["propagation"] == 0.4 * helps
    [reply] = BundleEngine(turned, "cpu").ask([Explain("sea1", "sea-reader0")])
    total = np.sum(reply["contributions"]) + sum(reply["bias"].values())
    assert total == pytest.approx(reply["logit"], abs=1e-4)


def test_ready_made_vectors_inform_trained_and_new_items(log, tmp_path):
    centres = dict(zip(TOPICS, np.random.default_rng(0).normal(size=(4, 12)), strict=True))

    def vector(topic, rng):
        return json.dumps((centres[topic] + 0.3 * rng.normal(size=12)).tolist())

    items = bookshop.write_books(tmp_path, "image", vector)
    bundle = train(tmp_path / "bundle", log, items=items, dim=16, vectors=True)
    without = train(tmp_path / "without", log, items=items, dim=16, vectors=False)
    assert bundle.manifest.metrics["model"]["auc"] > without.manifest.metrics["model"]["auc"]
    with scratch_engine(bundle, "cpu") as engine:
        given = {"new": centres["food"].tolist(), "short": [1.0, 2.0]}
        engine.store.change_items([replace(change(item), vector=v) for item, v in given.items()])
        assert (kinds_like(engine, "new"), kinds_like(engine, "short")) == ({"food"}, set())


def test_a_launch_starts_from_how_earlier_ones_did():
    def share(likes_each):
        """Ten staples sell throughout. Each of 20 launches sells so often, at once."""
        items = np.arange(4000, dtype=np.int32) % 10
        for number in range(20):
            items[1500 + 100 * number :][:likes_each] = 10 + number
        users, ones = np.arange(4000, dtype=np.int32), np.ones(4000, bool)
        rows = Rows.plain(users, items, ones, ~ones, 1e9 + 60.0 * users)
        return launch_share(Graph(4000, 30, rows, Ragged.of_pairs(items[:0], items[:0], 30), 0))

    assert share(41) == pytest.approx(40 / 200, rel=0.01)
    assert share(3) == pytest.approx(2 / 200, rel=0.03)


def test_an_entity_is_shown_by_its_name_and_a_raw_id_comes_last(log, tmp_path):
    facts = [(book, "book.genre", f"m.0{topic}") for topic in TOPICS for book in BOOKS[topic]]
    facts += [(book, "book.series", f"m.1{topic}") for topic in TOPICS for book in BOOKS[topic]]
    graph = write_csv(
        tmp_path / "kg.csv",
        "head,relation,tail",
        [*facts, ("m.1sea", "type.object.name", "Salt Tales")],
    )
    engine = BundleEngine(train(tmp_path / "bundle", log, kg=graph, dim=16), "cpu")
    [named], [raw] = (
        engine.ask([Explain(f"{topic}1", history=[f"{topic}2"])])[0]["reasons"]
        for topic in ("sea", "food")
    )
    assert named["text"] == "You liked sea2, which shares its series (Salt Tales) with sea1."
    assert [fact["value"] for fact in named["shared"]] == ["Salt Tales", "m.0sea"]
    assert "m." not in raw["text"]


def test_a_changed_description_stands_until_the_file_changes_its_own(log, tmp_path):
    def items_file(text):
        rows = [("sea0", "A", text), ("sea1", "B", "Same")]
        return write_csv(tmp_path / "items.csv", "item,title,description", rows)

    def trained_on(text):
        files = [str(log), str(tmp_path / "archive")]
        return read_dataset(files, items=str(items_file(text))).catalogue.descriptions["sea0"]

    with Store(f"sqlite:///{tmp_path}/store.db") as store:
        store.releases.publish(
            train(tmp_path / "a", log, items=items_file("Öld"), dim=4, epochs=1), force=True
        )
        store.change_items([replace(change("sea0"), description="Mine")])
        archive(store, tmp_path / "archive")
    assert (trained_on("Öld"), trained_on("Rewritten")) == ("Mine", "Rewritten")


def test_a_reason_names_the_rarest_shared_fact_and_none_that_most_items_have(log, tmp_path):
    books = [book for topic in TOPICS for book in BOOKS[topic]]
    facts = [(book, "in_stock", "true") for book in books[:-1]]
    facts += [(book, "genre", "Sea") for book in BOOKS["sea"]]
    facts += [(book, "series", "Salt Tales") for book in ("sea1", "sea2")]
    graph = write_csv(tmp_path / "kg.csv", "head,relation,tail", facts)
    engine = BundleEngine(train(tmp_path / "bundle", log, kg=graph, dim=16), "cpu")
    [sea], [food] = (
        engine.ask([Explain(f"{topic}1", history=[f"{topic}2"])])[0]["reasons"]
        for topic in ("sea", "food")
    )
    assert [fact["value"] for fact in sea["shared"]] == ["Salt Tales", "Sea", "true"]
    assert sea["text"] == "You liked sea2, which shares its series (Salt Tales) with sea1."
    assert [fact["value"] for fact in food["shared"]] == ["true"]
    assert food["text"] == "You liked food2, which appeals to the same tastes as food1."
