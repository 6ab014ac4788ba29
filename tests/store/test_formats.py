"""What any release stored must open whole in every later version.

Each `format-N/` holds a bundle of the synthetic shop, and a store with it, catalogue changes,
events and an erasure. Never regenerate them: a new format gets a new folder.
"""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from kni import Recommender
from kni.common.errors import UnreadableError
from kni.service.requests import Recommend, Score
from kni.service.store_engine import engine_on
from kni.store.archive import EXPORT_FORMAT, export
from kni.store.formats import id_hashes, name_hash, user_tag
from kni.store.live.records import LIVE_ENTRY, LIVE_FORMAT, read_pages
from kni.store.store import Store
from support.stored import event, exported, keys

SAMPLES = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(params=SAMPLES, ids=lambda folder: folder.name)
def sample(request):
    return request.param


@pytest.fixture
def expected(sample):
    return json.loads((sample / "expected.json").read_text())


@pytest.fixture
def store(sample, tmp_path):
    with Store(f"sqlite:///{shutil.copy(sample / 'store.db', tmp_path)}") as opened:
        yield opened


def assert_answers(store, expected):
    with engine_on(store, "cpu") as engine:
        replies = engine.ask([Recommend(user, 5) for user in expected["store"]])
    for reply in replies:
        scores = {entry["item"]: entry["score"] for entry in reply["items"]}
        assert scores == pytest.approx(expected["store"][reply["user"]], abs=1e-5)


def test_the_newest_format_has_a_sample():
    assert SAMPLES[-1].name == f"format-{LIVE_FORMAT}"


def test_the_bundle_gives_the_scores_that_it_gave(sample, expected):
    with Recommender.open(sample / "bundle") as recommender:
        scores = {entry.item: entry.score for entry in recommender.recommend("u1", 5)}
    assert scores == pytest.approx(expected["bundle"], abs=1e-5)


def test_the_store_answers_and_exports_as_it_did(store, expected):
    assert_answers(store, expected)
    export(store, out := io.BytesIO())
    header, *lines = map(json.loads, out.getvalue().splitlines())
    assert header == expected["export"][0] | {"version": EXPORT_FORMAT}
    assert lines == expected["export"][1:]


def test_the_store_answers_the_same_once_this_version_has_rewritten_it(store, expected):
    """A copy of a stored click rewrites the user's record, and must not count again."""
    *_, click = (e for e in exported(store) if (e["user"], e["item"]) == ("visitor", "kiln"))
    fields = {name: click.get(name) for name in ("timestamp", "event", "quantity", "basket")}
    with engine_on(store, "cpu") as engine:
        engine.record([event("visitor", "kiln", **fields)])
        engine.flush_usage()
    for _ in range(2):
        store.catalogue.compact()
        store.counts.compact()
    assert_answers(store, expected)
    store.erase("visitor")
    left = {key for key in keys(store) if user_tag("visitor") in key}
    assert {key.partition(":")[0] for key in left} == {"live", "event-id"}


@pytest.mark.parametrize("part", ["ranker", "content"])
def test_live_impressions_and_new_items_give_the_scores_that_they_gave(part, tmp_path):
    sample = Path(__file__).with_name("format-3") / part
    expected = json.loads((sample / "expected.json").read_text())
    with (
        Store(f"sqlite:///{shutil.copy(sample / 'store.db', tmp_path)}") as store,
        engine_on(store, "cpu") as engine,
    ):
        [reply] = engine.ask([Score(**expected["request"])])
    assert reply["scores"] == pytest.approx(expected["scores"], abs=1e-5)


def history(store, user):
    [record] = (r for page in store.events.record_pages() for r in page if r.user == user)
    assert read_pages(store._backend, [record])
    return np.frombuffer(record.entries, LIVE_ENTRY)


@pytest.mark.parametrize("sample", SAMPLES[1:2], ids=["format-2"])
class TestPagesWithoutAVersion:
    def test_they_mix_with_new_pages_and_are_trimmed(self, store, expected):
        old = [line for line in expected["export"] if line.get("user") == "regular"]
        store.events.add([event("regular", "new", event="buy", quantity=2.0)] * 200)
        for trimmed in (0, 5):
            store.removal.trim(old[trimmed]["received"])
            found, kept = history(store, "regular")[::-1], old[trimmed:]
            items = [line["item"] for line in kept] + ["new"] * 200
            assert found["hash"].tolist() == id_hashes(items).tolist()
            assert found[["type", "quantity", "basket"]].tolist() == (
                [(0, 1, 0)] * len(kept) + [(name_hash("purchase"), 2, 0)] * 200
            )

    def test_a_lost_one_is_reported(self, store):
        store._backend.delete(list(keys(store, "history:")))
        with pytest.raises(UnreadableError, match="lost part of a user's history"):
            history(store, "regular")


def test_a_page_of_a_newer_format_is_refused(new_store):
    with Store(*new_store("sqlite")) as store:
        store.events.add([event("u", "p")] * 128)
        [key] = keys(store, "history:")
        [page] = store._backend.get([key])
        store._backend.put([(key, bytes([LIVE_FORMAT + 1]) + page[1:])])
        with pytest.raises(UnreadableError, match="upgrade kni"):
            history(store, "u")


def test_the_hash_of_a_name_never_changes():
    assert name_hash("abc") == 0x32D153FF
