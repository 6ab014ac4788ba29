"""An item that is added after training is placed by its content, and gets its share of lists."""

import time
from dataclasses import replace

import numpy as np
import pytest

from kni.offline.evaluation.replay import scratch_engine
from kni.service.requests import Explain, Recommend, Score, Similar
from kni.service.store_engine import engine_on
from kni.store.live.item_change import ItemChange
from support import bookshop
from support.bookshop import BOOKS, READERS, TOPICS, topic_of
from support.client import items_of
from support.stored import change, event
from support.training import train

EVERYONE = [reader for readers in READERS.values() for reader in readers]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("books")
    items = bookshop.write_books(folder, "title", bookshop.title)
    return train(folder / "bundle", bookshop.write_log(folder), items=items, dim=16, text=True)


@pytest.fixture
def engine(bundle):
    with scratch_engine(bundle, "cpu") as engine:
        yield engine


def reached(engine, item):
    replies = engine.ask([Recommend(reader) for reader in EVERYONE])
    return [reply["user"] for reply in replies if item in items_of(reply)]


def scores(engine, items, user="sea-reader0"):
    return engine.ask([Score([user], items)])[0]["scores"].tolist()


def like(engine, pairs):
    engine.record([event(user, item, timestamp=time.time()) for user, item in pairs])
    engine.flush_usage()
    engine.refresh()


@pytest.mark.parametrize("topic", TOPICS)
@pytest.mark.parametrize("field", ["title", "description"])
def test_text_alone_finds_an_items_kind(engine, topic, field):
    text = f"An unheard-of {TOPICS[topic][0].upper()} and {TOPICS[topic][1]}"
    engine.store.change_items([replace(change("new"), **{field: text})])
    [reply] = engine.ask([Similar("new", 5)])
    assert list(map(topic_of, items_of(reply))) == [topic] * 5


def test_an_explanation_names_the_words_and_adds_up(engine):
    engine.store.change_items([change("new", title=" ".join(TOPICS["sea"]))])
    for item in "new", "sea7":
        [reply] = engine.ask([Explain(item, history=BOOKS["sea"][10:30])])
        total = np.sum(reply["contributions"]) + sum(reply["bias"].values())
        assert total == pytest.approx(reply["logit"], abs=1e-4)
        words = [column["value"] for column in reply["columns"] if column.get("relation") == "word"]
        assert words
        assert all(word in reply["title"] for word in words)
        assert not any(
            f["value"] in ("guide", "atlas") for r in reply["reasons"] for f in r["shared"]
        )
        assert any("shares the word" in reason["text"] for reason in reply["reasons"])


def test_a_launch_reaches_those_whom_it_suits_and_few_others(engine):
    engine.store.change_items([change("new", title="ocean whale"), change("blank", title="zzz")])
    readers = reached(engine, "new")
    assert 2 <= len(readers) <= len(EVERYONE) / 6
    assert set(readers) <= set(READERS["sea"])
    assert not reached(engine, "blank")
    assert "new" not in items_of(engine.ask([Recommend()])[0])


def test_many_launches_do_not_flood_the_lists(engine):
    rng = np.random.default_rng(2)
    titles = [bookshop.title(topic, rng) for topic in list(TOPICS) * 500]
    engine.store.change_items([change(f"new{n}", title=text) for n, text in enumerate(titles)])
    replies = engine.ask([Recommend(reader) for reader in EVERYONE])
    assert np.mean([item.startswith("new") for r in replies for item in items_of(r)]) < 0.3


def test_a_launch_gives_way_to_the_items_own_record(engine):
    items = ["hit", "flop"]
    engine.store.change_items([change(item, title="ocean whale") for item in items])
    start, same = scores(engine, items)
    others = [(f"visitor{n}", BOOKS["food"][n % 60]) for n in range(1500)]
    like(engine, [*others, *((f"fan{n}", "hit") for n in range(40))])
    hit, flop = scores(engine, items)
    assert hit > start == same > flop

    # Sending the item again is no new launch, whether or not a replica saw the first time.
    engine.store.change_items([change("flop", title="ocean whale")])
    engine.store.catalogue.compact()
    with engine_on(engine.store, "cpu") as fresh:
        assert scores(fresh, items) == scores(engine, items) == [hit, flop]


def test_a_launch_goes_on_in_the_release_that_is_first_trained_with_it(engine, tmp_path):
    log, items = (
        bookshop.write_log(tmp_path),
        bookshop.write_books(tmp_path, "title", bookshop.title),
    )
    items.write_text(items.read_text("utf-8") + "new,ocean whale\n", "utf-8")
    bundle = train(tmp_path / "bundle", log, items=items, dim=16, text=True)
    with scratch_engine(bundle, "cpu") as alone:
        unknown_age = scores(alone, ["new", "sea1"])
    engine.store.releases.publish(bundle, force=True)
    engine.refresh()
    launched = scores(engine, ["new", "sea1"])
    assert (launched[0] > unknown_age[0], launched[1]) == (True, unknown_age[1])
    assert set() < set(reached(engine, "new")) <= set(READERS["sea"])

    engine.store.catalogue.compact()
    with engine_on(engine.store, "cpu") as fresh:
        assert scores(fresh, ["new", "sea1"]) == launched
    like(engine, [(f"visitor{n}", BOOKS["food"][n % 60]) for n in range(1500)])
    assert scores(engine, ["new"]) < launched[:1]


def test_a_vector_does_not_depend_on_how_the_changes_were_batched(engine):
    rng = np.random.default_rng(3)
    items = [f"new{number}" for number in range(30)]
    for item in items * 2:
        text = bookshop.title(rng.choice(list(TOPICS)), rng)
        engine.store.change_items(
            [replace(change(item), **{rng.choice(["title", "description"]): text})]
        )
        engine.refresh()
    engine.store.change_items([ItemChange.undo("new0", time.time()), change("new0", title="soup")])
    engine.store.catalogue.compact()
    with engine_on(engine.store, "cpu") as fresh:
        assert scores(fresh, items) == scores(engine, items)


def test_every_spelling_of_a_value_is_one_fact(shop_bundle):
    with scratch_engine(shop_bundle, "cpu") as engine:
        spellings = {"a": "Camping", "b": "CAMPING ", "c": "Coffee"}
        engine.store.change_items(
            [change(i, attributes={"category": [v]}) for i, v in spellings.items()]
        )
        first, second, other = scores(engine, list(spellings), "u9")
    assert first == second != other
