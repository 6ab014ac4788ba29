"""Low precision picks the candidates, and the answer is still exact."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kni.offline.evaluation.replay import scratch_engine
from kni.service.bundle_engine import BundleEngine
from kni.service.catalogue.vectors import Vectors
from kni.service.release.popular_items import highest
from kni.service.requests import Recommend, Similar
from kni.service.runtime import Runtime
from kni.service.search import exact as search
from kni.service.search import gpu
from kni.service.search import prefilter as prefilter
from kni.service.search.gpu import GpuSearch
from kni.service.search.mask import Mask
from kni.service.search.prefilter import Prefilter
from kni.service.search.queries import Queries
from kni.service.search.top_k import ScoredPairs
from kni.store.bundle.fixed_point import MAX_CODE, FixedPoint
from kni.store.live.item_change import ItemChange

QUERIES = 5
SEEDS = st.integers(0, 2**16)
DRAWS = {
    "ties": lambda rng, shape: rng.integers(-1, 2, shape),
    "normal": lambda rng, shape: rng.normal(size=shape),
    "outliers": lambda rng, shape: rng.standard_t(2, shape),
    # Closer together than 8 bits or half precision can tell apart.
    "crowded": lambda rng, shape: 1 + 1e-3 * rng.normal(size=shape),
    "zero": lambda _, shape: np.zeros(shape),
}


@st.composite
def cases(draw, for_gpu=False):
    """A table, queries of it, and every exact score."""
    rng = np.random.default_rng(draw(SEEDS))
    size, width = draw(st.integers(1, 700)), draw(st.sampled_from([1, 3, 64]))
    table, vectors, bias = (
        DRAWS[draw(st.sampled_from(list(DRAWS)))](rng, shape).astype(np.float32)
        for shape in ((size, width), (QUERIES, width), size)
    )
    bias[rng.random(size) < draw(st.sampled_from([0, 0.3, 0.98]))] = -np.inf
    fixed, inverse_norms = FixedPoint.of(table), None
    if not for_gpu and draw(st.booleans()):
        inverse_norms = 1 / np.maximum(Vectors(fixed).norms(), np.float32(1e-6))
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
        bias[bias > -np.inf] = 0
    shares = rng.choice([1, 0.5, 0.02], (1 if for_gpu else QUERIES, 1))
    allowed = np.resize(rng.random((len(shares), size)) < shares, (QUERIES, size))
    queries = Queries(
        Vectors(fixed).project(vectors),
        bias,
        [None if own.all() else Mask(own) for own in allowed],
        [np.flatnonzero(rng.random(size) < 0.1) for _ in range(QUERIES)],
        rng.integers(1, draw(st.sampled_from([3, 12, 200])), QUERIES),
        inverse_norms,
    )
    rows, items = np.indices((QUERIES, size)).reshape(2, -1)
    scores = Vectors(fixed).products(items, queries.projected, rows).reshape(-1, size)
    scores = (scores + bias) * (1 if inverse_norms is None else inverse_norms)
    scores[~allowed] = -np.inf
    scores[queries.excluded] = -np.inf
    return fixed.codes, queries, scores


def by_sorting(scores, depth):
    return [item for item in np.argsort(-scores, kind="stable")[:depth] if scores[item] > -np.inf]


@given(case=cases(), floats=st.booleans(), threads=st.integers(1, 3), trained_share=st.floats(0, 1))
def test_the_search_finds_what_a_sort_does(case, floats, threads, trained_share):
    codes, queries, scores = case
    trained = int(trained_share * (len(codes) - 1)) + 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_ITEMS_PER_PREFILTER", 100)
        patch.setattr(search, "_ADDED_PER_PREFILTER", 50)
        patch.setattr(prefilter, "_MIN_GROUPS", 8)
        patch.setattr(prefilter, "_PAIRS_PER_WIDENING", -np.inf if floats else np.inf)
        added, exact = codes[trained:], search.ExactSearch(codes[:trained], threads)
        exact = exact.with_added(len(added), added.__getitem__, np.arange(len(added)))
        found = exact.best(queries, lambda rows, items: scores[rows, items])
    for own, depth, (items, _) in zip(scores, queries.depths, found.rankings(QUERIES), strict=True):
        assert items.tolist() == highest(own, depth).tolist() == by_sorting(own, depth)


def test_the_prefilter_allows_for_the_worst_rounding():
    """In every column, the better item is rounded down by half a step and the other up."""
    half = 1 << 8
    codes = np.array([[half - 1] * 64, [half] * 63 + [0]], np.int16)
    nothing = np.empty(0, int)
    queries = Queries(np.ones((1, 64), "f"), np.zeros(2, "f"), [None], [nothing], [1])
    _, items = Prefilter(0, codes).candidates(queries, np.array([-1e30], "f")).pairs
    assert codes[0].sum() > codes[1].sum()
    assert 0 in items


@pytest.mark.parametrize(
    ("draw", "floats"),
    [("normal", False), ("spiky", False), ("lopsided", True)],
)
def test_the_prefilter_rules_out_nearly_everything(draw, floats, monkeypatch):
    """Spiky vectors are like trained ones. Only lopsided lengths need the product in floats."""
    rng = np.random.default_rng(0)
    table, vectors = (rng.normal(size=(count, 128)).astype("f") for count in (16_000, 10))
    if draw == "spiky":
        table[np.arange(len(table)), rng.integers(128, size=len(table))] *= 20
        table /= np.linalg.norm(table, axis=1, keepdims=True)
    if draw == "lopsided":
        table[0] *= 100
    widened, wide_product = [], prefilter._wide_product()
    monkeypatch.setattr(prefilter, "_wide_product", lambda: widened.append(1) or wide_product)
    fixed, bias, nothing = FixedPoint.of(table), np.zeros(len(table), "f"), np.empty(0, int)
    queries = Queries(Vectors(fixed).project(vectors), bias, [None] * 10, [nothing] * 10, [10] * 10)
    rows, _ = Prefilter(0, fixed.codes).candidates(queries, np.full(10, -1e30, "f")).pairs
    assert 10 <= np.bincount(rows).min() <= np.bincount(rows).max() < 400
    assert bool(widened) == floats


@given(seed=SEEDS, size=st.integers(0, 1000), draw=st.sampled_from(list(DRAWS)))
def test_the_best_pairs_are_those_of_a_stable_sort(seed, size, draw):
    rng = np.random.default_rng(seed)
    signs = rng.choice([-1.0, 1.0], size)
    rows, scores = rng.integers(4, size=size), (DRAWS[draw](rng, size) * signs).astype("f")
    depths = rng.integers(300, size=5)
    rankings = ScoredPairs(rows, np.arange(size), scores).best(depths).rankings(5)
    for row, (items, _) in enumerate(rankings):
        assert items.tolist() == by_sorting(np.where(rows == row, scores, -np.inf), depths[row])


@given(seed=SEEDS, draw=st.sampled_from(list(DRAWS)))
def test_fixed_point_loses_next_to_nothing(seed, draw):
    vectors = DRAWS[draw](np.random.default_rng(seed), (50, 4)).astype("f")
    mean = vectors.mean(axis=0)
    table = Vectors(FixedPoint.of(vectors)).changed(51, np.array([50]), mean[None])
    errors = np.linalg.norm(table[np.arange(51)] - np.vstack([vectors, mean]), axis=1)
    assert errors.max() <= np.linalg.norm(vectors, axis=1).max() / MAX_CODE


@given(case=cases(for_gpu=True))
def test_where_the_gpu_graph_is_sure_it_has_the_best(case):
    codes, queries, scores = case
    on_gpu = GpuSearch(Runtime("cpu"), codes)
    run = on_gpu._session.run

    def run_with_finite_scores(inputs):
        outputs = run(inputs)
        assert (outputs["scores"] > np.finfo(np.float16).min).all()  # As CUDA's top-k needs.
        return outputs

    on_gpu._session.run = run_with_finite_scores
    picked, sure = on_gpu.candidates(queries)
    for own, depth, items in zip(scores[sure], queries.depths[sure], picked[sure], strict=True):
        assert set(by_sorting(own, depth)) <= set(items)
        assert (own[items[items >= 0]] > -np.inf).all()


@pytest.mark.parametrize(("error", "least", "most"), [(gpu._RELATIVE_ERROR, 0.9, 1), (1, 0, 0.1)])
def test_the_gpu_graph_gives_the_answers_of_the_exact_search(
    shop_bundle, monkeypatch, error, least, most
):
    """On the CPU provider. With a vast error it is never sure, and the exact search takes over."""
    requests = [Recommend(f"u{n}", filter=["style:Pro"] * (n % 2)) for n in range(1, 80)]
    requests += [Recommend("stranger"), Recommend("u1", k=1000), Recommend("u2", offset=40)]
    monkeypatch.setattr(gpu, "_RELATIVE_ERROR", error)
    with scratch_engine(shop_bundle, "cpu") as engine:
        engine.store.change_items([ItemChange("new", None, {"style": ["Pro"]}, None, 1.0)])
        expected = engine.ask(requests)
        side, sure = engine.loaded.side, []

        class Watched(GpuSearch):
            def candidates(self, queries):
                found = super().candidates(queries)
                sure.extend(found[1][queries.depths == 10])
                return found

        engine.loaded.gpu = Watched(engine.runtime, side.vectors)
        assert engine.ask(requests) == expected
    assert least <= np.mean(sure) <= most


def test_similar_items_are_those_at_the_least_angle_in_any_batch(shop_bundle):
    engine = BundleEngine(shop_bundle, "cpu")
    ids = engine.loaded.catalogue.ids
    vectors = engine.loaded.catalogue.vectors[np.arange(len(ids))].astype(float)
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    requests = [Similar(item, k=1 + n % 20, offset=n % 3) for n, item in enumerate(ids[:100])]
    for unit, request, reply in zip(units, requests, engine.ask(requests), strict=False):
        expected = np.sort(units @ unit)[::-1][1 + request.offset :][: request.k]
        assert [e["similarity"] for e in reply["items"]] == pytest.approx(expected, abs=1e-5)
        assert engine.ask([request]) == [reply]
