"""What any release stored must open whole in every later version.

Each `format-N/` holds a bundle of the synthetic shop, and a store with it, catalogue changes,
events and an erasure. Never regenerate them: a new format gets a new folder.
"""

import io
import json
import shutil
from pathlib import Path

import pytest

from kni import Recommender
from kni.service.requests import Recommend
from kni.service.store_engine import engine_on
from kni.store.archive import EXPORT_FORMAT, export
from kni.store.formats import user_tag
from kni.store.live.records import LIVE_FORMAT
from kni.store.store import Store
from support.stored import event, keys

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
    """A repeat of a stored click rewrites the user's record, and must not count again."""
    with engine_on(store, "cpu") as engine:
        engine.record([event("visitor", "kiln")])
        engine.flush_usage()
    for _ in range(2):
        store.catalogue.compact()
        store.counts.compact()
    assert_answers(store, expected)
    store.erase("visitor")
    left = {key for key in keys(store) if user_tag("visitor") in key}
    assert {key.partition(":")[0] for key in left} == {"live", "event-id"}
