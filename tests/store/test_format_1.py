"""What was stored in the first formats must open whole in every later version.

`format-1/` holds a bundle of the synthetic shop, and a store with it, an item, events and an
erasure. Never regenerate them: a new format gets a new folder.
"""

import io
import json
import shutil
from pathlib import Path

import pytest

from kni import Recommender
from kni.service.requests import Recommend
from kni.service.store_engine import engine_on
from kni.store.archive import export
from kni.store.store import Store

STORED = Path(__file__).with_name("format-1")
EXPECTED = json.loads((STORED / "expected.json").read_text())


def test_the_bundle_gives_the_scores_that_it_gave():
    with Recommender.open(STORED / "bundle") as recommender:
        scores = {entry.item: entry.score for entry in recommender.recommend("u1", 5)}
    assert scores == pytest.approx(EXPECTED["bundle"], abs=1e-5)


def test_the_store_answers_and_exports_as_it_did(tmp_path):
    out = io.BytesIO()
    with Store(f"sqlite:///{shutil.copy(STORED / 'store.db', tmp_path)}") as store:
        with engine_on(store, "cpu") as engine:
            replies = engine.ask([Recommend(user, 5) for user in EXPECTED["store"]])
        export(store, out)
    for reply in replies:
        scores = {entry["item"]: entry["score"] for entry in reply["items"]}
        assert scores == pytest.approx(EXPECTED["store"][reply["user"]], abs=1e-5)
    assert [json.loads(line) for line in out.getvalue().splitlines()] == EXPECTED["export"]
