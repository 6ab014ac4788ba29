"""Recommendations and scores over HTTP."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kni import KniError, Recommender
from support.client import error, items_of, listed, recommend, request, score

users = st.integers(1, 600).map("u{}".format) | st.just("stranger")


@given(user=users, k=st.integers(1, 300))
def test_recommend_equals_sorting_score_over_the_catalogue(still, products, clicked, user, k):
    scores = dict(zip(products, score(still, user, products)["scores"], strict=True))
    unseen = products.keys() - clicked.get(user, set())
    best = sorted(unseen, key=lambda item: (-scores[item], item))[:k]
    assert recommend(still, user, k=k)["items"] == [
        {"item": item, "score": scores[item], "title": products[item]["title"]} for item in best
    ]


def test_a_reply_does_not_depend_on_the_batch_that_it_was_in(still):
    names = [f"u{n}" for n in range(1, 120)] + ["stranger"]
    together = still.json("POST", "/recommend", json={"requests": [{"user": u} for u in names]})
    with ThreadPoolExecutor(16) as pool:
        apart = list(pool.map(lambda user: recommend(still, user), names))
    assert [reply["items"] for reply in apart] == [r["items"] for r in together["results"]]
    assert len({reply["request_id"] for reply in apart + together["results"]}) == 2 * len(names)


def test_pairs_score_as_a_user_and_items_do(still):
    pairs = [{"user": user, "item": "p7"} for user in ("u1", "u2", "u1")]
    expected = [score(still, pair["user"], ["p7"])["scores"][0] for pair in pairs]
    assert still.json("POST", "/score", json={"pairs": pairs})["scores"] == expected


def test_unknown_ids_get_a_prior_and_are_listed(still, clicked):
    reply = score(still, 7, ["p1", 8, "nothing", "nothing"])
    assert (reply["unknown_users"], reply["unknown_items"]) == (["7"], ["8", "nothing"])
    assert all(0 < value < 1 for value in reply["scores"])
    assert score(still, "u1", [])["scores"] == []

    popular = recommend(still, "stranger")
    assert (popular["source"], recommend(still, "u1")["source"]) == ("popular", "personal")
    fans = [sum(item in own for own in clicked.values()) for item in items_of(popular)]
    assert sum(fans) / 10 > 1.5 * sum(map(len, clicked.values())) / 240


def test_the_python_api_gives_the_same_answers(still, shop_bundle):
    with Recommender.open(shop_bundle.path) as recommender:
        assert [vars(e) for e in recommender.recommend("u5")] == recommend(still, "u5")["items"]
        assert recommender.score("u5", ["p1", 2]) == score(still, "u5", ["p1", 2])["scores"]


def test_the_python_api_takes_any_integer_and_names_bad_input(shop_bundle):
    with Recommender.open(shop_bundle.path) as recommender:
        page = recommender.recommend("u5", np.int64(2), offset=np.int8(1))
        assert page == recommender.recommend("u5", 3)[1:]
        for field, value in {"k": 2.0, "user": "\ud800", "history": ["\ud800"]}.items():
            with pytest.raises(KniError, match=f"^{field}"):
                recommender.recommend(**{field: value})


def test_an_open_bundle_may_be_written_over(shop_bundle, tmp_path):
    with Recommender.open(shutil.copytree(shop_bundle.path, tmp_path / "bundle")) as recommender:
        before = recommender.recommend("u5")
        for file in tmp_path.rglob("*.npy"):
            file.write_bytes(bytes(file.stat().st_size))
        assert recommender.recommend("u5") == before


@pytest.mark.parametrize("diversity", [0, 0.6])
def test_pages_neither_overlap_nor_skip(still, clicked, diversity):
    pages = [listed(still, "u3", k=70, offset=n, diversity=diversity) for n in range(0, 350, 70)]
    joined = [item for page in pages for item in page]
    assert joined == listed(still, "u3", k=1000, diversity=diversity)
    assert len(set(joined)) == len(joined) == 240 - len(clicked["u3"])


def test_diversity_spreads_a_list_over_more_categories(still, products):
    def spread(diversity):
        lists = (listed(still, f"u{n}", diversity=diversity) for n in range(1, 21))
        return sum(len({products[item]["category"] for item in own}) for own in lists)

    assert spread(0) < spread(0.6) < spread(1)


def test_exclude_and_include_seen(still, clicked):
    plain = listed(still, "u4", k=15)
    assert (
        listed(still, "u4", exclude=plain[:5] + [f"unknown-{n}" for n in range(600)]) == plain[5:]
    )
    assert set(listed(still, "u4", k=240, include_seen=True)) >= clicked["u4"]


def test_candidates_are_ranked_as_the_catalogue_is(still, clicked):
    full = recommend(still, "u6", k=1000)["items"]
    chosen = full[::9]
    candidates = [*(e["item"] for e in chosen[::-1]), *clicked["u6"], "unknown", chosen[0]["item"]]
    assert request(still, user="u6", candidates=candidates, k=1000)["items"] == chosen
    assert request(still, user="u6", candidates=[])["items"] == []


def test_a_visitor_is_served_from_the_history_in_the_request(still, products):
    coffee = [item for item, row in products.items() if row["category"] == "Coffee"]
    reply = request(still, history=[*coffee[:4], "unknown"])
    assert (reply["user"], reply["source"]) == (None, "personal")
    assert len(set(items_of(reply)) & set(coffee[4:])) >= 8
    assert request(still, history=["unknown"])["source"] == "popular"


FILTERS = {
    ("category:Coffee",): lambda p: p["category"] == "Coffee",
    ("category:Coffee", "category:Music"): lambda p: p["category"] in ("Coffee", "Music"),
    ("category:Music", "style:Pro"): lambda p: (p["category"], p["style"]) == ("Music", "Pro"),
    ("-style:Pro", "-style:Classic"): lambda p: p["style"] not in ("Pro", "Classic"),
    ("price:20..30.5",): lambda p: 20 <= float(p["price"]) <= 30.5,
    ("price:..15", "price:150.."): lambda p: not 15 < float(p["price"]) < 150,
    ("-price:..100",): lambda p: float(p["price"]) > 100,
    ("category:Submarines",): lambda p: False,
}


@pytest.mark.parametrize("filters", FILTERS, ids=" ".join)
@pytest.mark.parametrize("route", ["/recommend/u8", "/recommend/stranger", "/similar/p9"])
def test_filters_apply_before_the_top_k(still, products, route, filters):
    everything = items_of(still.json("GET", route, params={"k": 1000}))
    expected = [item for item in everything if FILTERS[filters](products[item])][:10]
    assert items_of(still.json("GET", route, params={"filter": filters})) == expected


def test_a_bad_filter_says_what_would_do(still):
    problem = error(still.http.get("/recommend/u1?filter=colour:red"))
    assert problem["field"] == "filter"
    assert "'colour'; the known ones are: brand, category, price, style" in problem["message"]
    assert "takes no range" in error(still.http.get("/similar/p1?filter=brand:1..2"))["message"]
    batch = {"requests": [{"user": "u1"}, {"filter": ["Coffee"]}]}
    assert error(still.http.post("/recommend", json=batch))["field"] == "requests.1.filter"


def test_similar_items_are_of_the_same_kind(still, products):
    reply = still.json("GET", "/similar/p1?k=5")
    assert [products[item]["category"] for item in items_of(reply)].count("Camping") >= 4
    assert "p1" not in items_of(reply)
    cosines = [entry["similarity"] for entry in reply["items"]]
    assert cosines == sorted(cosines, reverse=True)
    assert error(still.http.get("/similar/unknown"), 404)["field"] == "item"


def test_an_explanation_gives_true_paths(still, products, clicked):
    [best] = recommend(still, "u9", k=1)["items"]
    reply = still.json("GET", "/explain", params={"user": "u9", "item": best["item"]})
    total = sum(map(sum, reply["contributions"])) + sum(reply["bias"].values())
    assert (reply["score"], total) == (best["score"], pytest.approx(reply["logit"], abs=1e-4))
    assert {row["item"] for row in reply["rows"] if row["kind"] == "item"} == clicked["u9"]
    first = reply["reasons"][0]
    assert first["text"].startswith(f"You liked {first['title']}, which shares ")
    for fact in (fact for fact in first["shared"] if fact["relation"] != "price"):
        for product in products[first["item"]], products[best["item"]]:
            if fact["relation"] == "word":
                assert fact["value"] in product["title"].lower()
            else:
                assert fact["value"] == product[fact["relation"]]
    assert set(re.findall(r"'(u\d+)'", str(reply))) == {"u9"}


def test_browsing(still, clicked):
    assert still.json("GET", "/users?q=u59&limit=3")["users"] == ["u59", "u590", "u591"]
    assert set(items_of(still.json("GET", "/users/u2"))) == clicked["u2"]
    assert set(items_of(still.json("GET", "/items?q=TENT"))) == {"p1", "p2", "p3", "p4", "p5"}
    assert still.json("GET", "/release")["live"]["counts"]["items"] == 240
