"""What the default model learns from order, gaps, repeats, types and baskets."""

import numpy as np
import pytest

from kni import Recommender
from kni.common.errors import InputError
from kni.offline.evaluation.replay import scratch_engine
from kni.service.requests import Recommend
from support.client import items_of
from support.stored import DAY, event
from support.training import train, write_csv

START = 1_700_000_000


def trained(tmp_path, header, rows, **settings):
    return train(tmp_path / "b", write_csv(tmp_path / "log.csv", header, rows), dim=32, **settings)


def top(bundle, *histories, k=1, **fields):
    """The list after each history of live events, whose ids tell them apart."""
    with scratch_engine(bundle, "cpu") as engine:
        for number, history in enumerate(histories):
            engine.record([event(f"new {number}", item, **more) for item, more in history])
        requests = [Recommend(f"new {n}", k, **fields) for n in range(len(histories))]
        return [items_of(reply) for reply in engine.ask(requests)]


def test_it_learns_what_follows_what_and_leaves_out_what_never_comes_back(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        (user, (first + step) % 50, START + 1000 * user + 100 * step)
        for user, first in enumerate(rng.integers(50, size=400))
        for step in range(6)
    ]
    bundle = trained(tmp_path, "user,item,timestamp", rows)
    assert bundle.manifest.serving.returning == []
    with Recommender.open(bundle.path) as recommender:
        assert [recommender.recommend(history=[n, n + 1], k=1)[0].item for n in range(40)] == [
            str(n + 2) for n in range(40)
        ]
        assert "7" not in {entry.item for entry in recommender.recommend(history=[7], k=50)}


def test_this_session_counts_against_last_month(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for user in range(1500):
        for session, topic in enumerate(rng.choice(8, 4, replace=False)):
            at = START + 30 * DAY * session + 1000 * user
            items = rng.permutation(15)[: rng.integers(1, 6)]
            # One event in four strays, so that the latest event alone does not tell the topic.
            topics = np.where(
                rng.random(len(items)) < 0.25, rng.integers(8, size=len(items)), topic
            )
            rows += [(user, f"{topics[n]}-{item}", at + 90 * n) for n, item in enumerate(items)]
    bundle = trained(tmp_path, "user,item,timestamp", rows, repeats=False)

    def history(gap):
        return [(f"0-{n}", {"age": gap + 90 * (4 - n)}) for n in range(3)] + [("1-0", {})]

    same_session, new_session = top(bundle, history(0), history(30 * DAY), k=5)
    assert sum(item[0] == "0" for item in same_session) >= 3
    assert {item[0] for item in new_session} == {"1"}


def test_it_learns_which_items_come_back_and_how_soon(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for user in range(200):
        milk, filters, at = f"milk{user % 5}", f"filter{user % 4}", START + 1000 * user
        for week, tool in enumerate(rng.permutation(40)[:16]):
            items = [milk, f"tool{tool}", *[filters] * ((week + user // 4) % 4 == 0)]
            rows += [(user, item, at + 7 * DAY * week, f"{user}-{week}") for item in items]
    bundle = trained(tmp_path, "user,item,timestamp,order_id", rows)
    metrics = bundle.manifest.metrics
    assert metrics["model"]["ndcg@10"] > metrics["their own most bought"]["ndcg@10"]

    def history(weeks_since_filters):
        return [
            (item, {"age": 7 * DAY * ago, "basket": str(ago)})
            for ago in reversed(range(10))
            for item in ["milk1", f"tool{ago}", *["filter2"] * (ago % 4 == weeks_since_filters)]
        ]

    due, just_bought = top(bundle, history(3), history(0), k=5)
    assert set(due[:2]) == {"milk1", "filter2"}
    assert just_bought[0] == "milk1"
    assert "filter2" not in just_bought
    browsing = [("filter0", {"event": "view", "age": -100 * n}) for n in (1, 2, 3)]
    assert top(bundle, history(0) + browsing, k=50, only_seen=True)[0].count("filter0") == 0
    assert "filter0" not in top(bundle, history(0) + browsing)[0]
    assert not {*due, *just_bought} & {f"tool{ago}" for ago in range(10)}


@pytest.fixture(scope="module")
def funnel():
    """Of three viewed items, one is carted and later bought. Item 0 is viewed and never bought."""
    rng, rows = np.random.default_rng(0), []
    for user in range(600):
        viewed = 1 + rng.permutation(40)[:3]
        acts = [*((item, "view") for item in [*viewed[1:], 0]), (viewed[0], "cart")]
        acts = [*(acts[n] for n in rng.permutation(4)), (0, "view"), (viewed[0], "buy")]
        rows += [(user, *act, START + 1000 * user + 90 * n) for n, act in enumerate(acts)]
    return "user,item,event,timestamp", rows


def test_a_goal_aims_the_list_at_one_type(funnel, tmp_path):
    acts = [("5", "view"), ("6", "cart"), ("7", "view")]
    history = [(item, {"event": kind, "age": 300 - 90 * n}) for n, (item, kind) in enumerate(acts)]
    assert top(trained(tmp_path, *funnel), history) == [["0"]]
    bundle = trained(tmp_path, *funnel, goal="purchase")
    assert bundle.manifest.serving.goal == "buy"
    assert top(bundle, history) == [["6"]]
    metrics = bundle.manifest.metrics
    assert metrics["model"]["ndcg@10"] > 0.95 > metrics["their latest items"]["ndcg@10"]


def test_a_goal_that_the_log_lacks_names_those_that_it_has(funnel, tmp_path):
    with pytest.raises(InputError, match="choose from 'view', 'buy', 'cart'"):
        trained(tmp_path, *funnel, goal="like")
    few = [row for n, row in enumerate(funnel[1]) if row[2] != "buy" or n < 20]
    with pytest.raises(InputError, match="only 3 events"):
        trained(tmp_path, funnel[0], few, goal="buy")
    with pytest.raises(InputError, match="--event-column"):
        trained(tmp_path, "user,item", [row[:2] for row in funnel[1]], goal="buy")


def test_baskets_without_times_are_completed(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        (order // 3, f"{kind}{pair}", order)
        for order in range(900)
        for pair in rng.permutation(30)[: rng.integers(1, 3)]
        for kind in ("lamp", "bulb")
    ]
    with Recommender.open(trained(tmp_path, "user,item,invoice", rows).path) as recommender:
        for user in None, 1, 2:
            for pair in range(30):
                [entry] = recommender.recommend(user, 1, cart=[f"lamp{pair}"])
                assert entry.item == f"bulb{pair}"
