"""Repeats, carts, types and returns as they are served, on the demo's shop."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from typer.testing import CliRunner

from kni.cli.main import app
from kni.common.head_inputs import build_inputs
from kni.common.own_items import own_items
from kni.model.predictor import Predictor
from kni.offline.data.sample import write_sample
from kni.offline.export.bundle import write_bundle
from kni.offline.job import Inputs
from kni.offline.progress import Progress
from kni.offline.training.distributed import distributed_context
from kni.offline.training.train import TrainConfig, train
from kni.service.bundle_engine import BundleEngine
from kni.service.requests import Explain, Recommend, Score
from kni.service.scoring.histories import StoredHistories
from kni.store.store import Store
from support import client
from support.client import items_of
from support.processes import kni_server
from support.training import read_csv, write_csv

ITEMS = [f"p{n}" for n in range(1, 257)]
COFFEE_BEANS = "p243"
users = st.integers(1, 300).map("u{}".format)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return write_sample(tmp_path_factory.mktemp("sample"), users=300)


@pytest.fixture(scope="module")
def trained(sample):
    quiet = Progress(quiet=True)
    corpus = Inputs([str(sample.log)], items=str(sample.items)).read(1, quiet)
    with distributed_context("cpu") as context:
        outcome = train(corpus, TrainConfig.of("kni", {"dim": 32}), context, quiet)
    bundle = write_bundle(corpus, outcome, sample.log.with_name("bundle"))
    with torch.no_grad():
        return corpus, Predictor(outcome.model, corpus.graph), bundle


@pytest.fixture(scope="module")
def engine(trained):
    return BundleEngine(trained[2], "cpu")


@pytest.fixture(scope="module")
def server(new_store, trained):
    url, namespace = new_store("redis")
    with Store(url, namespace) as store:
        server_release = store.releases.publish(trained[2])
        with kni_server(KNI_STORE=url, KNI_NAMESPACE=namespace) as server:
            server.store, server.release = store, server_release
            yield server


def own(trained, user, kind=None):
    corpus, graph = trained[0], trained[0].graph
    rows = graph.rows[graph.rows.users == corpus.users.index(user)]
    kinds = [kind in (None, graph.event_types[number]) for number in rows.types]
    return {corpus.items[item] for item in rows.items[kinds]}


@settings(max_examples=15)
@given(user=users, k=st.integers(1, len(ITEMS)))
def test_a_list_is_the_sorted_scores_that_training_would_give(trained, engine, user, k):
    corpus, predictor, _ = trained
    scored, reply = engine.ask([Score([user], corpus.items), Recommend(user, k)])
    rows = np.full(len(ITEMS), corpus.users.index(user))
    with torch.no_grad():
        logits = predictor.logits(rows, np.arange(len(ITEMS)))
        [top] = predictor.top(rows[:1], k)
    assert scored["scores"] == pytest.approx(expit(logits), abs=1e-3)
    scores, best = (
        dict(zip(corpus.items, scored["scores"], strict=True)),
        -np.sort(-scored["scores"]),
    )
    assert [scores[item] for item in items_of(reply)] == pytest.approx(best[:k], abs=1e-6)
    assert [entry["score"] for entry in reply["items"]] == pytest.approx(best[:k], abs=1e-6)
    assert scored["scores"][top] == pytest.approx(best[:k], abs=1e-3)


@given(user=users, cart=st.lists(st.sampled_from(ITEMS), max_size=3))
def test_each_option_only_leaves_items_out_of_one_ranking(trained, engine, user, cart):
    options = [{}, {"include_seen": False}, {"only_seen": True}, {"offset": 5}]
    options += [{"filter": ["category:Coffee"]}, {"candidates": ITEMS[::2]}]
    whole, unseen, again, later, coffee, listed = map(
        items_of, engine.ask([Recommend(user, 256, cart=cart, **fields) for fields in options])
    )
    assert sorted(whole) == sorted({*ITEMS} - {*cart})
    had = own(trained, user)
    assert unseen == [item for item in whole if item not in had]
    assert again == [item for item in whole if item in own(trained, user, "purchase")]
    assert later == whole[5:]
    assert coffee == [item for item in whole if item in ITEMS[30:60] + ITEMS[242:244]]
    assert listed == [item for item in whole if item in ITEMS[::2]]


@given(user=users, cart=st.lists(st.sampled_from(ITEMS[:240]), max_size=2))
def test_the_explanations_of_new_and_own_items_add_up(engine, user, cart):
    requests = [Recommend(user, 1, cart=cart, only_seen=seen) for seen in (False, True)]
    for entry in (entry for reply in engine.ask(requests) for entry in reply["items"]):
        [why] = engine.ask([Explain(entry["item"], user, cart=cart)])
        total = np.sum(why["contributions"]) + sum(why["bias"].values())
        assert expit(total) == pytest.approx(entry["score"], abs=1e-3)
        assert why["score"] == pytest.approx(entry["score"], abs=1e-6)


def test_a_history_sent_as_events_gives_the_inputs_that_training_had(trained, sample, server):
    corpus, predictor, bundle = trained
    events = [{name: value for name, value in row.items() if value} for row in read_csv(sample.log)]
    for event in events:
        event |= {"user": f"copy of {event['user']}", "basket": event.pop("order", None)}
        event["timestamp"] = int(event["timestamp"])
        event["quantity"] = int(event.get("quantity", 1))
    client.send(server, *events)

    loaded, rows = BundleEngine(bundle, "cpu").loaded, np.arange(len(corpus.users))
    _, records = server.store.read(server.release, [f"copy of {user}" for user in corpus.users])
    histories, names = StoredHistories(records, loaded), bundle.manifest.head.inputs
    serving, training = (
        build_inputs(names, h.neighbourhoods(rows)) for h in (histories, predictor)
    )
    for name in names:
        np.testing.assert_array_equal(serving[name], training[name], name)
    for ours, theirs in zip(*(own_items(h, rows, 3) for h in (histories, predictor)), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_buying_again_follows_live_purchases_and_returns(server):
    def send(kind, day, **fields):
        event = {"user": "Ada", "item": COFFEE_BEANS, "timestamp": 1_767_225_600 + 86_400 * day}
        client.send(server, event | {"event": kind} | fields)
        return client.listed(server, "Ada", only_seen=True)

    assert send("view_item", 0) == send("add_to_cart", 0) == []
    assert send("Order Completed", 0, quantity=3) == [COFFEE_BEANS]
    assert send("refund", 1, quantity=1) == send("refund", 1, quantity=1) == [COFFEE_BEANS]
    assert send("refund", 1, quantity=1) == []
    assert client.recommend(server, "Ada")["source"] == "popular"
    for day in 14, 28, 42:
        send("purchase", day)
    assert client.listed(server, "Ada", k=1) == [COFFEE_BEANS]
    assert COFFEE_BEANS not in client.listed(server, "Ada", include_seen=False, k=256)
    why = server.json("GET", "/explain", params={"user": "Ada", "item": COFFEE_BEANS})
    assert why["reasons"][0]["text"].startswith("You bought")
    assert why["reasons"][0]["text"].endswith("coffee beans 3 times.")


def test_a_cart_is_the_same_by_get_and_post_and_is_not_stored(server):
    by_get = client.listed(server, "stranger", cart=["p1", "p31"])
    assert by_get == items_of(client.request(server, cart=["p1", "p31"]))
    assert by_get != client.listed(server, "stranger")
    assert client.recommend(server, "stranger")["source"] == "popular"


def test_only_seen_items_that_are_not_seen_is_an_error(server):
    reply = server.http.get("/recommend/u1?only_seen=true&include_seen=false")
    assert client.error(reply)["field"] == "only_seen"


def test_evaluate_shows_their_own_most_bought_beside_the_model(trained, sample, tmp_path):
    rows = [row for row in read_csv(sample.log) if row["user"] == "u1"]
    items = [row["item"] for row in reversed(rows) if row["event"] != "return"]
    later = write_csv(tmp_path / "later.csv", "user,item", [("u1", max(items, key=items.count))])
    command = ["evaluate", str(trained[2].path), str(later)]
    metrics = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert metrics["their own most bought"]["ndcg@10"] == 1
    assert metrics["recall@10"] == 1
    assert "their own most bought" in CliRunner().invoke(app, command).stdout.splitlines()[0]
