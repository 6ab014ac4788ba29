"""`boost`, `pin` and `at_most`, checked against brute force on every path of retrieval."""

import math
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logit

from kni.offline.evaluation.replay import scratch_engine
from kni.service.requests import Recommend, Score
from kni.service.runtime import Runtime
from kni.service.search import exact
from kni.service.search.ann import AnnIndex, build_index
from kni.service.search.gpu import GpuSearch
from kni.store.live.item_change import ItemChange
from support.client import error, items_of, listed, recommend, request
from support.training import train

PATHS = ["exact", "index", "gpu", "repeats", "repeats and index", "second stage", "ranker"]
TIER = 16
CONDITIONS = {
    "kind:a": lambda values: "a" in values["kind"],
    "-kind:b": lambda values: "b" not in values["kind"],
    "tag:T1": lambda values: "t1" in values["tag"],
    "maker:3..9": lambda values: any(3 <= int(maker) <= 9 for maker in values["maker"]),
}


class Shop:
    """An engine whose items have random attributes: some set lately, and some of new items."""

    def __init__(self, engine, rng):
        self.engine, self.values = engine, {}
        self.items = [*engine.loaded.side.ids, "new1", "new2"]
        self.hidden = set(self.items[3:6])
        for changed in self.items, rng.sample(self.items, 20):
            engine.store.change_items([self._change(item, rng) for item in changed])
            engine.refresh()

    def _change(self, item, rng):
        given = {
            "kind": rng.choices([["a"], ["A"], ["b"], ["c"], []], [9, 3, 3, 1, 0.3])[0],
            "tag": rng.sample(["t0", "t1", "T1", "t2", "t3", "t4"], rng.randrange(4)),
            "maker": [str(rng.randrange(25))],
        }
        self.values[item] = {name: {v.lower() for v in values} for name, values in given.items()}
        return ItemChange(item, None, given, item in self.hidden, self.engine.store.now())

    def ask(self, asked):
        return self.engine.ask([asked])[0]

    def passes(self, item, conditions):
        return all(CONDITIONS[text](self.values[item]) for text in conditions)

    def boosted(self, scores, boosts):
        keys = {item: logit(score) for item, score in scores.items()}
        for condition, factor in (text.split("*") for text in boosts):
            for item in keys:
                keys[item] += math.log(float(factor)) * self.passes(item, [condition])
        return keys

    def first_stage(self, asked):
        loaded = self.engine.loaded
        tier, loaded.rerank_depth = loaded.rerank_depth, 0
        reply = self.ask(Recommend(asked.user, k=1000, cart=asked.cart, include_seen=True))
        loaded.rerank_depth = tier
        return {entry["item"]: entry["score"] for entry in reply["items"]}


@pytest.fixture(scope="module")
def bundles(shop, shop_bundle, ranker_bundle, tmp_path_factory):
    folder, quick = tmp_path_factory.mktemp("rules"), {"dim": 8, "epochs": 1}
    repeats = train(folder / "repeats", shop.clicks, order=True, repeats=True, **quick)
    pairwise = train(folder / "dot", shop.clicks, model="kni-paper", head="dot", **quick)
    special = {"second stage": pairwise, "ranker": ranker_bundle}
    return {p: repeats if "repeats" in p else special.get(p, shop_bundle) for p in PATHS}


@pytest.fixture(scope="module", params=PATHS)
def ruled(request, bundles):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "_ITEMS_PER_PREFILTER", 64)
        with scratch_engine(bundles[request.param], "cpu") as engine:
            shop = Shop(engine, random.Random(0))
            loaded, size = engine.loaded, engine.loaded.catalogue.trained_size
            if "index" in request.param:
                vectors = loaded.catalogue.vectors[np.arange(size)]
                loaded.index = AnnIndex(build_index(vectors, loaded.bias[1, :size], 0), size, 1)
            if request.param == "gpu":
                loaded.gpu = GpuSearch(Runtime("cpu", 1), loaded.side.vectors)
            if request.param == "second stage":
                loaded.rerank_depth = TIER
            assert bool(loaded.side.repeat_head) == ("repeats" in request.param)
            yield shop


def requests(shop):
    def some(values, most):
        return st.lists(st.sampled_from(values), max_size=most)

    few = [*shop.items[:12], "new1", "unknown"]
    boosts = [f"{text}*{factor}" for text in CONDITIONS for factor in (0.001, 0.7, 1.5, 1e5)]
    caps = [f"{name}:{limit}" for name in ("kind", "tag", "maker") for limit in (1, 2, 9)]
    return st.builds(
        Recommend,
        user=st.sampled_from(["u1", "u2", "u3", "u4", "stranger"]),
        k=st.sampled_from([1, 5, 10, 70, 300]),
        boost=some(boosts, 3),
        pin=some(few, 4),
        at_most=some(caps, 2),
        filter=some(["-kind:b", "maker:3..9"], 1),
        exclude=some(few, 2),
        include_seen=st.sampled_from([None, True]),
        only_seen=st.sampled_from([False] * 7 + [True]),
        candidates=st.sampled_from([None] * 5 + [shop.items[::2]]),
    )


def check_against_brute_force(shop, asked):
    """Each item must be the best that the rules still allow, give or take a rounding."""
    reply, scored = shop.engine.ask([asked, Score([asked.user], shop.items)])
    scores, found = dict(zip(shop.items, scored["scores"], strict=True)), items_of(reply)
    assert [e["score"] for e in reply["items"]] == pytest.approx([scores[i] for i in found], 1e-5)

    wanted = set(asked.candidates or shop.items) - shop.hidden - set(asked.exclude)
    pins = [p for p in dict.fromkeys(asked.pin) if p in wanted and shop.passes(p, asked.filter)]
    assert found[: len(pins)] == pins[: asked.k]
    plain = replace(asked, boost=(), pin=(), at_most=(), k=1000)
    left = set(items_of(shop.ask(plain))) - set(pins)
    keys, caps = shop.boosted(scores, asked.boost), [text.split(":") for text in asked.at_most]
    is_tiered = shop.engine.loaded.rerank_depth == TIER and not (
        asked.candidates or asked.only_seen
    )
    first_keys = shop.boosted(shop.first_stage(asked), asked.boost) if is_tiered else keys
    tier, counts = set(), Counter()
    for place, item in enumerate(found):
        if place >= len(pins):
            if not (tier := tier & left):
                in_order = sorted(left, key=lambda i: (-first_keys[i], shop.items.index(i)))
                tier = set(in_order[: TIER if is_tiered else None])
            assert item in tier
            assert keys[item] >= max(keys[other] for other in tier) - 1e-4
        counts.update((name, v) for name, values in shop.values[item].items() for v in values)
        left = {
            other
            for other in left - {item}
            if all(counts[name, v] < int(n) for name, n in caps for v in shop.values[other][name])
        }
    assert len(found) == asked.k or not left


@settings(max_examples=60)
@given(data=st.data())
def test_rules_agree_with_brute_force(ruled, data):
    check_against_brute_force(ruled, data.draw(requests(ruled)))


@settings(max_examples=20)
@given(data=st.data(), diversity=st.sampled_from([0, 0.5]))
def test_pages_are_slices_of_one_list_in_any_batch(ruled, data, diversity):
    asked = replace(data.draw(requests(ruled)), k=64, diversity=diversity)
    other = data.draw(requests(ruled))
    pages = [replace(asked, offset=a, k=b - a) for a, b in [(0, 2), (2, 9), (9, 55), (55, 64)]]
    together = ruled.engine.ask([*pages, other])[:-1]
    whole = items_of(ruled.ask(asked))
    assert [item for page in together for item in items_of(page)] == whole
    assert len(set(whole)) == len(whole)


def test_diversity_keeps_to_the_caps_and_still_fills_the_list(ruled):
    asked = Recommend("u1", k=1000, diversity=0.7, at_most=["maker:1"], include_seen=True)
    makers = [min(ruled.values[item]["maker"]) for item in items_of(ruled.ask(asked))]
    visible = set(ruled.items) - ruled.hidden
    assert sorted(makers) == sorted({min(ruled.values[item]["maker"]) for item in visible})


def test_get_and_post_take_the_same_rules(still, products, clicked):
    pins = [min(clicked["u1"]), "p240"]
    rules = {"boost": ["category:Music*1e6"], "pin": pins, "at_most": ["category:3", "brand:4"]}
    reply = recommend(still, "u1", **rules)
    assert reply["items"] == request(still, user="u1", **rules)["items"]
    categories = [products[item]["category"] for item in items_of(reply)]
    assert (items_of(reply)[:2], categories[2], len(categories)) == (pins, "Music", 10)
    assert max(Counter(categories).values()) == 3


def test_an_item_in_the_cart_is_not_pinned(still):
    assert "p9" not in listed(still, "u1", pin=["p9"], cart=["p9"], k=1000)


def test_an_empty_id_excludes_and_pins_nothing(still):
    first, *rest = listed(still, "u1", k=11)
    assert listed(still, "u1", exclude=["", first], pin=[""]) == rest
    assert items_of(request(still, user="u1", exclude=["", first], pin=[""])) == rest
    assert (
        still.json("GET", "/similar/p1?exclude=")["items"]
        == still.json("GET", "/similar/p1")["items"]
    )


@pytest.mark.parametrize(
    ("field", "text", "message"),
    [
        ("boost", "category:Music", "such as brand:Acme*1.5"),
        ("boost", "category:Music*nan", "such as brand:Acme*1.5"),
        ("boost", "category:Music*0", "use a filter"),
        ("boost", "category:Music*1e999", "must be from"),
        ("boost", "colour:red*2", "the known ones are: brand"),
        ("boost", "price:cheap*2", "takes a number"),
        ("at_most", "category", "such as category:2"),
        ("at_most", "category:0", "such as category:2"),
        ("at_most", "category:1.5", "such as category:2"),
        ("at_most", "colour:2", "the known ones are: brand"),
    ],
)
def test_a_bad_rule_says_what_would_do(still, field, text, message):
    problem = error(still.http.get("/recommend/u1", params={field: text}))
    assert (problem["field"], message in problem["message"]) == (field, True)
    batch = {"requests": [{"user": "u1", "pin": ["p1"]}, {field: [text]}]}
    assert error(still.http.post("/recommend", json=batch))["field"] == f"requests.1.{field}"
