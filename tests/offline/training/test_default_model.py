"""What the default model learns from each kind of log."""

import numpy as np
import pytest
from scipy.special import expit

from kni import Recommender
from support.training import read_csv, train, write_csv


def test_it_learns_from_impressions_and_keeps_their_click_rate(tmp_path):
    rng = np.random.default_rng(0)
    users, exposure = rng.integers(300, size=40_000), rng.lognormal(0, 1, 60)
    exposure[0] = exposure.sum() / 2
    items = rng.choice(60, len(users), p=exposure / exposure.sum())
    # Item 0 is shown most by far, so it gets the most clicks although it is clicked least readily.
    chances = expit(-3 + 2.5 * (users % 3 == items % 3) - 1.5 * (items == 0))
    clicked = rng.random(len(users)) < chances
    assert np.bincount(items[clicked]).argmax() == 0
    rows = list(zip(users, items, clicked.astype(int), strict=True))
    bundle = train(tmp_path / "bundle", write_csv(tmp_path / "log.csv", "user,item,label", rows))

    with Recommender.open(bundle.path) as recommender:
        scores = np.array([recommender.score(user, range(60)) for user in range(300)])
    assert scores[:, 0].mean() < scores[:, 1:].mean() * 0.7
    fresh = scores[rng.permutation(users), items]
    assert fresh.mean() == pytest.approx(chances.mean(), rel=0.15)
    assert bundle.manifest.main_metric == "auc"
    assert not bundle.manifest.lost_to_popularity


def test_with_times_it_prefers_what_is_popular_now(tmp_path):
    rng = np.random.default_rng(0)
    days = rng.uniform(0, 100, 6000)
    # Each item is in fashion for a few days, and item 100 is the newest.
    items = np.round(days + rng.normal(0, 2, len(days))).astype(int)
    rows = zip(
        rng.integers(400, size=len(days)), items, (1.7e9 + days * 86_400).astype(int), strict=True
    )
    bundle = train(
        tmp_path / "bundle", write_csv(tmp_path / "log.csv", "user,item,timestamp", rows)
    )
    with Recommender.open(bundle.path) as recommender:
        lists = [recommender.recommend(user, 3) for user in [*range(50), "stranger"]]
    assert np.mean([int(entry.item) > 92 for own in lists for entry in own]) > 0.9


def test_with_times_a_users_latest_likes_count_most(tmp_path):
    rng = np.random.default_rng(0)
    rows = []
    for user in range(400):
        # Each user moves through three of eight interests.
        for phase, interest in enumerate(rng.choice(8, 3, replace=False)):
            for item in rng.choice(25, 6, replace=False):
                day = 30 * phase + rng.uniform(0, 30)
                rows.append((user, f"{interest}-{item}", int(1.7e9 + day * 86_400)))
    bundle = train(
        tmp_path / "bundle", write_csv(tmp_path / "log.csv", "user,item,timestamp", rows)
    )
    first, second = ([f"{interest}-{item}" for item in range(4)] for interest in (0, 1))
    with Recommender.open(bundle.path) as recommender:
        for history in (first + second, second + first):
            assert {e.item[0] for e in recommender.recommend(history=history, k=5)} == {
                history[-1][0]
            }


def test_an_item_with_attributes_and_no_clicks_finds_its_audience(shop, tmp_path):
    rows = [(row["user"], row["item"]) for row in read_csv(shop.clicks) if row["item"] != "p1"]
    bundle = train(
        tmp_path / "b", write_csv(tmp_path / "log.csv", "user,item", rows), items=shop.items
    )
    with Recommender.open(bundle.path) as recommender:
        camper, runner = (
            recommender.recommend(history=history, candidates=["p1"])[0].score
            for history in (["p7", "p13", "p19"], ["p217", "p223", "p229"])
        )
    assert camper > 3 * runner


def test_a_few_clicks_long_after_the_log_do_not_take_over(shop, shop_bundle, tmp_path):
    with Recommender.open(shop_bundle.path) as before:
        *popular, last = (entry.item for entry in before.recommend(k=240))
    late = write_csv(
        tmp_path / "late.csv",
        "user,item,timestamp",
        [(n, last, 1_790_000_000 + n) for n in range(3)],
    )
    bundle = train(tmp_path / "bundle", shop.clicks, late, items=shop.items, dim=32)
    with Recommender.open(bundle.path) as after:
        assert {entry.item for entry in after.recommend(k=5)} <= set(popular[:40])


def test_one_stray_impression_does_not_change_what_a_score_means(shop, shop_bundle, tmp_path):
    stray = write_csv(
        tmp_path / "stray.csv", "user,item,label,timestamp", [("u1", "p1", 0, 1_767_225_599)]
    )
    bundle = train(tmp_path / "bundle", shop.clicks, stray, items=shop.items, dim=32, order=True)
    items = [f"p{n}" for n in range(1, 241)]
    with Recommender.open(shop_bundle.path) as before, Recommender.open(bundle.path) as after:
        assert np.mean(after.score("u2", items)) == pytest.approx(
            np.mean(before.score("u2", items)), abs=0.05
        )


def test_live_clicks_without_impressions_do_not_set_the_click_rate(tmp_path):
    rng = np.random.default_rng(0)
    users, items = rng.integers(200, size=21_000), rng.integers(300, size=21_000)
    clicked = (rng.random(21_000) < 0.3 * (users % 3 == items % 3)) | (np.arange(21_000) >= 20_000)
    rows = zip(
        users, items, clicked.astype(int), 1_700_000_000 + 100 * np.arange(21_000), strict=True
    )
    log = write_csv(tmp_path / "log.csv", "user,item,label,timestamp", rows)
    with Recommender.open(train(tmp_path / "bundle", log, dim=4).path) as recommender:
        scores = [recommender.score(user, range(300)) for user in range(20)]
    assert np.mean(scores) == pytest.approx(clicked.mean(), abs=0.05)


def test_friends_connect_items_that_no_user_connects(tmp_path):
    # Four groups with items of their own. Groups 0 and 1 have friends in common, as do 2 and 3.
    rng = np.random.default_rng(0)
    rows = [(u, f"{u % 4}-{item}") for u in range(200) for item in rng.choice(12, 5, replace=False)]
    log = write_csv(tmp_path / "log.csv", "user,item", rows)
    social = write_csv(
        tmp_path / "social.csv",
        "user,friend",
        [(u, (u + n) % 200) for u in range(0, 200, 2) for n in (1, 4, 5)],
    )
    with Recommender.open(
        train(tmp_path / "b", log, social=social, friends=True, dim=4, epochs=1).path
    ) as recommender:
        for user in range(4):
            groups = {int(entry.item[0]) for entry in recommender.recommend(user, 15)}
            assert groups == {user, user ^ 1}


def test_an_order_and_friends_that_say_nothing_are_left_out(shop, tmp_path):
    plain = train(tmp_path / "plain", shop.clicks, items=shop.items, dim=32, text=False)
    assert plain.manifest.settings["order"] is False
    pairs = np.random.default_rng(0).integers(1, 601, (2400, 2))
    social = write_csv(tmp_path / "social.csv", "user,friend", np.char.add("u", pairs.astype(str)))
    settings = {"items": shop.items, "social": social, "dim": 32, "order": False, "text": False}
    bundle = train(tmp_path / "bundle", shop.clicks, **settings)
    assert bundle.manifest.settings["friends"] is False
    assert np.array_equal(bundle.nodes(), plain.nodes())
