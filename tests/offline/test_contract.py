"""What every model must do, through ONNX Runtime, the store, the engine and HTTP."""

import functools
import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter
from scipy.special import expit, logit

from kni.common.errors import InputError
from kni.common.head_inputs import INPUTS, RERANK_DEPTH, build_inputs
from kni.model.kgat.model import collaborative_graph
from kni.model.predictor import Predictor
from kni.model.registry import MODELS
from kni.offline.evaluation.replay import scratch_engine
from kni.offline.export.bundle import write_bundle
from kni.offline.job import Inputs
from kni.offline.progress import Progress
from kni.offline.training.distributed import distributed_context
from kni.offline.training.train import TrainConfig, train
from kni.service.bundle_engine import BundleEngine
from kni.service.replies import Explanation
from kni.service.requests import Explain, Recommend, Score, Similar
from kni.service.scoring.histories import StoredHistories
from kni.store.bundle.manifest import Manifest
from kni.store.live.event import Event
from kni.store.live.item_change import ItemChange
from kni.store.store import Store
from support import client
from support.checkerboard import ITEMS, USERS, group_of, write_checkerboard
from support.clicks import write_clicks
from support.processes import eventually, kni_server
from support.training import read_csv, write_csv

PAPER = {"learning_rate": 0.03, "batch_size": 128, "dropout": 0.1, "epochs": 8, "patience": 8}
CONFIGS = {"kni": ("kni", {})} | {
    f"{encoder}-{head}": (
        "kni-paper",
        PAPER | {"encoder": encoder, "head": head, "hops": 1 + n % 2, "sampled_neighbours": 4},
    )
    for n, (head, encoder) in enumerate(
        itertools.product(
            ["average", "attention", "dot", "tanh"], ["none", "light", "gcn", "sage", "gat"]
        )
    )
}
CONFIGS |= {
    name: (name, {"epochs": 8, "patience": 8, "learning_rate": 0.02})
    for name in ("kgat", "danser", "gcmc", "score")
}
OVER_HTTP = ["kni", "none-dot", "kgat", "danser", "gcmc", "score"]


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    return write_checkerboard(tmp_path_factory.mktemp("board"))


def train_on(inputs, name, given_settings):
    config, quiet = TrainConfig.of(name, given_settings | {"dim": 16}), Progress(quiet=True)
    corpus = inputs.read(config.settings.reach, quiet)
    with distributed_context("cpu") as context:
        return corpus, train(corpus, config, context, quiet)


@pytest.fixture(scope="module")
def trained_by(board, tmp_path_factory):
    """Gives a config's corpus, its model in PyTorch and its bundle."""

    @functools.cache
    def once(config_name):
        log = board["rated" if config_name in ("gcmc", "score") else "log"]
        inputs = Inputs([log], items=board["items"], social=board["social"])
        corpus, outcome = train_on(inputs, *CONFIGS[config_name])
        bundle = write_bundle(corpus, outcome, tmp_path_factory.mktemp("contract") / "bundle")
        return corpus, outcome.model, bundle

    return once


@pytest.fixture(scope="module", params=CONFIGS)
def trained(request, trained_by):
    return trained_by(request.param)


@pytest.fixture(scope="module")
def server(new_store, trained_by):
    """One server, to which each model is published in turn."""
    url, namespace = new_store("redis")
    with Store(url, namespace) as store:
        store.releases.publish(trained_by("kni")[2])
        with kni_server(KNI_STORE=url, KNI_NAMESPACE=namespace) as server:
            server.store = store
            yield server


@pytest.fixture(scope="module")
def engine(trained):
    with scratch_engine(trained[2], "cpu") as engine:
        yield engine


def test_a_bundle_answers_as_its_release_does(trained, engine):
    requests = [Recommend(user) for user in [*USERS[:5], "", "stranger", "zzz"]]
    direct = BundleEngine(trained[2], "cpu")
    for ours, published in zip(direct.ask(requests), engine.ask(requests), strict=True):
        assert ours | {"release": None} == published | {"release": None}
    assert list(direct.user_pages()) == list(engine.user_pages())


def test_the_heads_inferred_for_an_old_manifest_are_those_that_export_writes(trained):
    written = trained[2].manifest
    old = written.model_dump_json(exclude={"head", "reranker", "explanation"})
    inferred = Manifest.parse(old.encode(), "an old bundle")
    assert inferred.explanation == written.explanation
    for ours, theirs in (written.head, inferred.head), (written.reranker, inferred.reranker):
        assert (ours and set(ours.inputs)) == (theirs and set(theirs.inputs))


def ask(engine, request):
    return engine.ask([request])[0]


def listed(reply):
    return [entry["item"] for entry in reply["items"]]


def test_it_recommends_from_the_users_own_square(engine):
    replies = engine.ask([Recommend(user, 3) for user in USERS])
    right = [group_of(item) == group_of(r["user"]) for r in replies for item in listed(r)]
    assert np.mean(right) > 0.8


@settings(max_examples=5)
@given(pairs=st.lists(st.tuples(st.sampled_from(USERS), st.sampled_from(ITEMS)), min_size=1))
def test_onnx_equals_pytorch(trained, engine, pairs):
    corpus, model, _ = trained
    users, items = zip(*pairs, strict=True)
    with torch.no_grad():
        logits = Predictor(model, corpus.graph).logits(
            np.array([corpus.users.index(user) for user in users]),
            np.array([corpus.items.index(item) for item in items]),
        )
    assert ask(engine, Score(users, items))["scores"] == pytest.approx(expit(logits), abs=1e-4)


@settings(max_examples=5)
@given(user=st.sampled_from([*USERS, "stranger"]), k=st.integers(1, len(ITEMS)))
def test_recommending_is_sorting_the_scores(engine, user, k):
    scores = dict(zip(ITEMS, ask(engine, Score([user], ITEMS))["scores"], strict=True))
    reply = ask(engine, Recommend(user, k, include_seen=True))
    best = sorted(scores.values(), reverse=True)[:k]
    assert [scores[item] for item in listed(reply)] == pytest.approx(best, abs=1e-6)
    assert [entry["score"] for entry in reply["items"]] == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("config_name", OVER_HTTP)
def test_training_and_serving_build_the_same_inputs(trained_by, config_name):
    corpus, model, bundle = trained_by(config_name)
    rows, items = np.arange(len(USERS)), np.arange(len(USERS)) % len(ITEMS)
    with torch.no_grad(), scratch_engine(bundle, "cpu") as engine:
        predictor, loaded = Predictor(model, corpus.graph), engine.loaded
        histories = StoredHistories(engine.store.read(loaded.release, corpus.users)[1], loaded)
        # A model that keeps no rows for its nodes cannot take the items' inputs.
        has_nodes = len(predictor.tables.nodes) > 0
        names = [name for name in INPUTS if has_nodes or INPUTS[name].side == "user"]
        training, serving = (
            build_inputs(
                names,
                users.neighbourhoods(rows),
                catalogue.item_neighbourhoods(items) if has_nodes else None,
            )
            for users, catalogue in [(predictor, predictor), (histories, loaded)]
        )
    for name in names:
        np.testing.assert_array_equal(serving[name], training[name], name, strict=True)


@pytest.fixture(scope="module")
def large_shop(tmp_path_factory):
    """The synthetic shop with each product in three sizes, which fills over two rerank tiers."""
    folder = tmp_path_factory.mktemp("large")
    clicks = read_csv(write_clicks(folder, users=200).clicks)
    rows = [(r["user"], f"{r['item']}-{n % 3}", r["timestamp"]) for n, r in enumerate(clicks)]
    log = write_csv(folder / "log.csv", "user,item,timestamp", rows)
    friends = write_csv(folder / "social.csv", "user,friend", [("u1", "u2"), ("u1", "u3")])
    return Inputs([str(log)], social=str(friends))


@pytest.mark.parametrize("config_name", ["none-dot", "danser", "score"])
def test_a_second_stage_reorders_each_tier_of_the_first(large_shop, tmp_path, config_name):
    name, given_settings = CONFIGS[config_name]
    corpus, outcome = train_on(large_shop, name, given_settings | {"epochs": 2})
    user, count = np.array([corpus.users.index("u1")]), len(corpus.items)
    with torch.no_grad():
        predictor = Predictor(outcome.model, corpus.graph)
        [first_stage], [top] = predictor.top(user, count, reranked=0), predictor.top(user, 10)
        first_stage = first_stage[first_stage >= 0]
        scores = expit(predictor.logits(user.repeat(count), np.arange(count)))
    assert len(first_stage) > 2 * RERANK_DEPTH

    with scratch_engine(write_bundle(corpus, outcome, tmp_path / "bundle"), "cpu") as engine:
        whole = ask(engine, Recommend("u1", count))
        for k in (10, RERANK_DEPTH, RERANK_DEPTH + 1):
            assert listed(ask(engine, Recommend("u1", k))) == listed(whole)[:k]
        pages = engine.ask([Recommend("u1", 70, offset=n) for n in range(0, count, 70)])
    assert [item for page in pages for item in listed(page)] == listed(whole)

    served = np.array([corpus.items.index(item) for item in listed(whole)])
    assert [entry["score"] for entry in whole["items"]] == pytest.approx(scores[served], abs=1e-4)
    assert scores[served[:10]] == pytest.approx(scores[top], abs=1e-5)
    for start in range(0, count, RERANK_DEPTH):
        tier = slice(start, start + RERANK_DEPTH)
        assert sorted(served[tier]) == sorted(first_stage[tier])
        assert (np.diff(scores[served[tier]]) < 1e-5).all()
    # If the two stages agreed across the tiers, this test could not tell tiers from one sort.
    assert scores[served[RERANK_DEPTH]] > scores[served[RERANK_DEPTH - 1]]


@pytest.mark.parametrize("user", [USERS[0], "stranger"])
def test_an_explanation_adds_up_and_names_no_other_user(engine, user):
    reply = ask(engine, Explain(ITEMS[0], user))
    total = np.sum(reply["contributions"]) + sum(reply["bias"].values())
    assert total == pytest.approx(reply["logit"], abs=1e-3)
    assert 1 / (1 + math.exp(-total)) == pytest.approx(
        ask(engine, Score([user], ITEMS[:1]))["scores"][0], abs=1e-3
    )
    assert [other for other in USERS[1:] if other in str(reply)] == []


def test_a_newcomer_is_served_from_their_events(engine):
    own = [item for item in ITEMS if group_of(item) == 1]
    engine.record([Event("newcomer", item, 1, None, 9.0, None, None, 9.0) for item in own[:4]])
    reply = ask(engine, Recommend("newcomer", 5))
    assert reply["source"] == "personal"
    assert len(set(listed(reply)) & set(own[4:])) >= 4


def test_a_new_item_is_placed_by_its_attributes(engine):
    engine.store.change_items([ItemChange("novelty", None, {"square": ["s2"]}, None, 9.0)])
    fans, others = ([u for u in USERS if (group_of(u) == 2) == fan] for fan in (True, False))
    own_scores, other_scores = (
        ask(engine, Score(users, ["novelty"] * len(users)))["scores"] for users in (fans, others)
    )
    assert own_scores.mean() > other_scores.mean()
    assert {group_of(item) for item in listed(ask(engine, Similar("novelty", 3)))} == {2}
    reply = ask(engine, Explain("novelty", fans[0]))
    total = np.sum(reply["contributions"]) + sum(reply["bias"].values())
    assert total == pytest.approx(reply["logit"], abs=1e-3)


def test_every_model_is_under_this_contract():
    assert {CONFIGS[config_name][0] for config_name in OVER_HTTP} == MODELS.keys()


@pytest.mark.parametrize("config_name", OVER_HTTP)
def test_it_is_served_on_every_route(server, trained_by, config_name):
    corpus, model, bundle = trained_by(config_name)
    release = server.store.releases.publish(bundle, force=True).id
    eventually(lambda: client.recommend(server, USERS[0])["release"] == release)

    with torch.no_grad():
        logits = Predictor(model, corpus.graph).logits(np.zeros(64, int), np.arange(64))
    scores = client.score(server, USERS[0], ITEMS)["scores"]
    assert scores == pytest.approx(expit(logits), abs=1e-4)
    why = server.json("GET", "/explain", params={"user": USERS[0], "item": ITEMS[4]})
    assert TypeAdapter(Explanation).validate_python(why)["score"] == pytest.approx(
        scores[4], abs=1e-6
    )
    assert group_of(listed(server.json("GET", f"/similar/{ITEMS[4]}"))[0]) == 0

    filtered = client.listed(server, USERS[0], filter="square:s3", exclude=ITEMS[3], k=64)
    assert sorted(filtered) == ITEMS[7::4]
    client.put(server, filtered[0], hidden=True)
    assert client.listed(server, USERS[0], filter="square:s3", exclude=ITEMS[3]) == filtered[1:11]
    client.put(server, filtered[0], hidden=False)

    visitor = f"visitor of {config_name}"
    assert client.recommend(server, visitor)["source"] == "popular"
    client.send(server, *({"user": visitor, "item": item} for item in ITEMS[2:18:4]))
    assert len(set(client.listed(server, visitor, k=5)) & set(ITEMS[18::4])) >= 4
    server.json("DELETE", client.path("/users", visitor))
    assert client.recommend(server, visitor)["source"] == "popular"


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("kgat", "--kg"),
        ("danser", "--social"),
        ("gcmc", "--time-column"),
        ("score", "--time-column"),
    ],
)
def test_a_model_that_lacks_its_input_names_the_flag(board, name, flag):
    with pytest.raises(InputError, match=f"{name} needs .*{flag}"):
        train_on(Inputs([board["log"]]), name, {})


@pytest.mark.parametrize("config_name", ["kgat", "gcmc", "danser", "score"])
def test_the_like_from_the_items_own_square_is_the_first_reason(trained_by, config_name):
    with scratch_engine(trained_by(config_name)[2], "cpu") as engine:
        replies = engine.ask(
            [
                Explain(ITEMS[n], history=[ITEMS[n + 1], ITEMS[n + 4], ITEMS[n + 2]])
                for n in range(40)
            ]
        )
    firsts = [reply["reasons"][0]["item"] if reply["reasons"] else None for reply in replies]
    assert np.mean(np.array(firsts) == ITEMS[4:44]) > 0.8
    assert [column["item"] for column in replies[0]["columns"]] == [ITEMS[0]]


def test_gcmc_uses_a_live_low_rating(trained_by):
    with scratch_engine(trained_by("gcmc")[2], "cpu") as engine:
        ratings = [("calm", ITEMS[0], 5), ("cross", ITEMS[0], 5), ("cross", ITEMS[1], 1)]
        ratings += [("keen", ITEMS[0], 5), ("keen", ITEMS[1], 5)]
        engine.record([Event(u, i, None, stars, 9.0, None, None, 9.0) for u, i, stars in ratings])
        calm, cross, keen = ask(engine, Score(["calm", "cross", "keen"], [ITEMS[5]] * 3))["scores"]
        why = ask(engine, Explain(ITEMS[5], "cross"))
    assert logit(cross) != pytest.approx(logit(calm), abs=0.1)
    assert cross < keen
    assert ITEMS[1] not in str(why)


def test_kgat_explains_by_its_attention_paths(trained_by):
    corpus, model, bundle = trained_by("kgat")
    with scratch_engine(bundle, "cpu") as engine:
        ask_why = functools.partial(ask, engine, Explain(ITEMS[0], history=[ITEMS[4]]))
        paths = ask_why()["paths"]
        engine.store.change_items([ItemChange(ITEMS[4], None, None, True, 9.0)])
        assert ask_why()["paths"] == []

    # The only like has all the user's attention.
    attention = model.attention(collaborative_graph(corpus.graph)).toarray()
    shared, first_user = attention[0] * attention[4], corpus.graph.first_user
    assert {path["through"].get("value"): path["attention"] for path in paths} == pytest.approx(
        {"s0": shared[:first_user].sum(), None: shared[first_user:].sum()}, rel=1e-4
    )
    assert [path["item"] for path in paths] == [ITEMS[4]] * 2


def test_a_reason_names_a_direct_link(board, tmp_path):
    facts = write_csv(tmp_path / "kg.csv", "head,relation,tail", [(ITEMS[0], "sequel", ITEMS[4])])
    inputs = Inputs([board["log"]], kg=str(facts), items=board["items"])
    bundle = write_bundle(*train_on(inputs, *CONFIGS["kgat"]), tmp_path / "bundle")
    with scratch_engine(bundle, "cpu") as engine:
        reply = ask(engine, Explain(ITEMS[0], history=[ITEMS[4], ITEMS[8], ITEMS[1], ITEMS[2]]))
    links = {reason["item"]: reason["link"] for reason in reply["reasons"]}
    assert (links[ITEMS[4]], links[ITEMS[8]]) == ("sequel", None)
    assert [path["item"] for path in reply["paths"] if path["through"] is None] == [ITEMS[4]]
