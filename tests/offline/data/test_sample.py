"""The demo's shop has each pattern that the demo is meant to show."""

import csv
import itertools
from collections import Counter, defaultdict

import numpy as np
import pytest

from kni.offline.data.sample import write_sample

DAY = 86_400


def read(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module", params=[0, 1])
def rows(request, tmp_path_factory):
    """The log, with each item's attributes and its kind, such as `tent`."""
    sample = write_sample(tmp_path_factory.mktemp("sample"), seed=request.param)
    items = {row["item"]: row for row in read(sample.items)}
    for row in items.values():
        row["kind"] = row["title"].split(" ", 2)[2]
    return [row | items[row["item"]] | {"time": int(row["timestamp"])} for row in read(sample.log)]


def grouped(rows, *columns, event=None):
    groups = defaultdict(list)
    for row in rows:
        if event in (None, row["event"]):
            groups[tuple(row[column] for column in columns)].append(row)
    return list(groups.values())


def test_a_seed_gives_the_same_files(tmp_path):
    def contents(name, seed):
        return [path.read_bytes() for path in write_sample(tmp_path / name, 20, seed)]

    assert contents("a", 0) == contents("b", 0) != contents("c", 1)


def test_the_log_is_small_and_in_order(rows):
    assert len(rows) <= 40_000
    assert [row["time"] for row in rows] == sorted(row["time"] for row in rows)
    counts = Counter(row["event"] for row in rows)
    assert counts.keys() == {"view", "cart", "purchase", "return"}
    assert 0 < counts["return"] < 0.05 * counts["purchase"]
    assert any(row["item"] == "p1" for row in rows)
    assert any((row["user"], row["event"]) == ("u1", "purchase") for row in rows)


def test_an_order_is_one_customers_purchases_at_one_time(rows):
    for row in rows:
        assert (
            bool(row["order"]) == bool(row["quantity"]) == (row["event"] in ("purchase", "return"))
        )
    for order in grouped(rows, "order", event="purchase"):
        assert len({(row["user"], row["time"]) for row in order}) == 1
    assert any(int(row["quantity"] or 0) > 1 for row in rows)


def test_a_durable_is_viewed_and_carted_before_it_is_bought_once(rows):
    bought = 0
    for pair in grouped(rows, "user", "item"):
        events = [row["event"] for row in pair]
        if int(pair[0]["item"][1:]) <= 240 and "purchase" in events:
            at, bought = events.index("purchase"), bought + 1
            assert (events[0], events[at - 1]) == ("view", "cart")
            assert events[at + 1 :] in ([], ["return"])
            assert pair[-1]["order"] == pair[at]["order"]
        else:
            assert "return" not in events
    assert bought > 1000


def test_a_tent_goes_with_a_sleeping_bag(rows):
    orders = [{row["kind"] for row in order} for order in grouped(rows, "order", event="purchase")]
    with_tent = [kinds for kinds in orders if "tent" in kinds]
    assert np.mean(["sleeping bag" in kinds for kinds in with_tent]) > 0.4


def test_consumables_come_back_at_their_own_intervals(rows):
    gaps = defaultdict(list)
    for pair in grouped(rows, "user", "item", event="purchase"):
        if len(pair) > 2:
            days = np.diff([row["time"] for row in pair]) / DAY
            assert days.std() < 0.35 * days.mean()
            gaps[pair[0]["kind"]].append(days.mean())
    assert np.median(gaps["coffee beans"]) == pytest.approx(14, rel=0.15)
    assert np.median(gaps["yeast"]) == pytest.approx(30, rel=0.15)


def test_a_session_keeps_to_one_category_that_is_not_always_a_hobby(rows):
    outside, sessions = 0, 0
    for views in grouped(rows, "user", event="view"):
        categories = Counter()
        for _, session in itertools.groupby(views, lambda row: row["time"] // DAY):
            [category] = {row["category"] for row in session}
            categories[category] += 1
        sessions += categories.total()
        outside += sum(count for _, count in categories.most_common()[2:])
    assert 0.08 < outside / sessions < 0.3
