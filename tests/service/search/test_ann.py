"""The index that picks the candidates in a large catalogue."""

import numpy as np
import pytest

from kni.offline.evaluation.replay import scratch_engine
from kni.offline.export import ann as indexing
from kni.service.requests import Recommend, Score
from kni.store.live.event import Event
from kni.store.live.item_change import ItemChange
from support.client import items_of
from support.training import train, write_csv

USERS = [f"u{n}" for n in range(100)]
ITEMS = [f"i{n:04}" for n in range(6000)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Sixty topics of a hundred items. Each user likes one, and popularity comes and goes."""
    folder, rng = tmp_path_factory.mktemp("indexed"), np.random.default_rng(0)
    rows = [
        (
            f"u{user}",
            ITEMS[user % 60 + 60 * (place := rng.integers(100))],
            1_700_000_000 + 1000 * (place + rng.integers(30)),
        )
        for user in range(2400)
        for _ in range(25)
    ]
    attributes = [(item, f"t{n % 60}", f"s{n // 60 % 2}") for n, item in enumerate(ITEMS)]
    log = write_csv(folder / "log.csv", "user,item,timestamp", rows)
    return log, write_csv(folder / "items.csv", "item,topic,size", attributes)


def trained_with_index(files, out, least_recall=0.995, repeats=False):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(indexing, "EXACT_UP_TO", 1000)
        patch.setattr(indexing, "_MIN_RECALL", least_recall)
        return train(
            out, files[0], items=files[1], dim=64, epochs=2, order=repeats, repeats=repeats
        )


@pytest.fixture(scope="module")
def engine(files, tmp_path_factory):
    bundle = trained_with_index(files, tmp_path_factory.mktemp("indexed") / "bundle")
    with scratch_engine(bundle, "cpu") as engine:
        assert engine.loaded.index
        assert bundle.manifest.index.recall >= 0.99
        yield engine


def listed(engine, user, **options):
    return items_of(engine.ask([Recommend(user, **options)])[0])


def test_an_index_that_falls_short_is_left_out(files, tmp_path):
    bundle = trained_with_index(files, tmp_path / "bundle", least_recall=1.01)
    assert bundle.manifest.index is None
    assert "items/index.npy" not in bundle.manifest.checksums


def test_a_small_catalogue_has_no_index(shop_bundle):
    assert shop_bundle.manifest.index is None


@pytest.mark.parametrize("filters", [[], ["size:s0"], ["topic:t1"], ["-topic:t1"]])
def test_the_index_finds_the_exact_top_ten_and_gives_exact_scores(engine, filters):
    found = 0
    for user in USERS:
        reply, exact, scored = engine.ask(
            [
                Recommend(user, filter=filters),
                Recommend(user, filter=filters, candidates=ITEMS),
                Score([user], ITEMS),
            ]
        )
        scores = [scored["scores"][ITEMS.index(item)] for item in items_of(reply)]
        assert [entry["score"] for entry in reply["items"]] == scores
        assert len(scores) == 10
        found += len(set(items_of(reply)) & set(items_of(exact)))
    assert found >= 0.99 * 10 * len(USERS)


@pytest.mark.parametrize("users", [USERS[:20], ["stranger"]], ids=["index", "popular"])
@pytest.mark.parametrize("factor", [0.01, 1.5, 30, 1e6])
def test_rules_reach_the_items_that_a_shortcut_would_not_pick(engine, users, factor):
    found = []
    for user in users:
        for rules in {"k": 50}, {"at_most": ["topic:1"]}:
            rules |= {"boost": [f"topic:t7*{factor}"]}
            exact = listed(engine, user, candidates=[*ITEMS, "new"], **rules)
            found += np.isin(exact, listed(engine, user, **rules)).tolist()
    # The index misses a few of the first 50 even without rules.
    assert np.mean(found) >= 0.96


def test_pages_do_not_overlap_where_the_index_hands_over(engine):
    for user in USERS[:20]:
        pages = [item for n in range(0, 120, 30) for item in listed(engine, user, k=30, offset=n)]
        assert pages == listed(engine, user, k=120)
        assert len(set(pages)) == 120


def test_a_shorter_list_starts_a_longer_one_even_where_the_index_missed_an_item(
    engine, monkeypatch
):
    best, candidates = listed(engine, "u0")[0], engine.loaded.index.candidates
    [position] = engine.loaded.catalogue.positions([best])
    monkeypatch.setattr(
        engine.loaded.index,
        "candidates",
        lambda queries, excluded: candidates(queries, [np.append(e, position) for e in excluded]),
    )
    longest = listed(engine, "u0", k=300)
    assert longest.index(best) == 50
    for k in (10, 50, 51, 100):
        assert listed(engine, "u0", k=k) == longest[:k]


def test_only_requests_that_search_everything_cost_more_on_a_large_catalogue(engine):
    for request in Recommend("u0", k=50), Score(["u0"], ITEMS[:5]):
        assert engine.cost(request) == request.cost
    for options in {"k": 51}, {"offset": 41}, {"filter": ["size:s0"]}, {"diversity": 0.5}:
        request = Recommend("u0", **options)
        assert engine.cost(request) > request.cost


def test_a_long_seen_list_still_leaves_k_items(engine):
    assert set(listed(engine, None, history=ITEMS[12:], k=20)) == set(ITEMS[:12])


def test_the_index_does_not_hide_live_changes(engine):
    best, *_, distant = listed(engine, "u0", k=1000)
    engine.store.change_items(
        [
            ItemChange(best, None, None, True, 1.0),
            ItemChange("new", None, {"topic": ["t0"]}, None, 1.0),
        ]
    )
    now = 1_700_200_000.0
    engine.record(
        [
            Event(f"fan{n}", item, 1, None, now, None, None, now)
            for n in range(2000)
            for item in (distant, "new")
        ]
    )
    engine.flush_usage()
    engine.refresh()
    assert listed(engine, "u0") == listed(engine, "u0", candidates=[*ITEMS, "new"])
    assert {best, distant, "new"} & set(listed(engine, "u0", k=50)) == {distant, "new"}


def test_own_items_are_merged_into_an_indexed_ranking_without_reordering_it(files, tmp_path):
    with scratch_engine(trained_with_index(files, tmp_path / "b", repeats=True), "cpu") as engine:
        assert engine.loaded.index
        for user in (f"u{n}" for n in range(30)):
            whole, own = listed(engine, user, k=120), listed(engine, user, only_seen=True, k=99)
            pages = (listed(engine, user, k=20, offset=n) for n in range(0, 120, 20))
            assert [item for page in pages for item in page] == whole
            assert set(own) & set(whole)
