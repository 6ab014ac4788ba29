"""The ranker as it is served, on a log whose true click rates are known."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from scipy.special import expit, logit
from typer.testing import CliRunner

from kni import KniError, Recommender
from kni.cli.main import app
from kni.common.impressions import IMPRESSION, MAX_IMPRESSIONS
from kni.model.ranker.context_effects import exposures_of
from kni.model.ranker.timeline import ImpressionLog
from kni.offline.evaluation.replay import scratch_engine
from kni.offline.export import ann
from kni.offline.job import Inputs, run_training
from kni.offline.progress import Progress
from kni.offline.read import ReadOptions
from kni.offline.training.train import TrainConfig
from kni.service.bundle_engine import BundleEngine
from kni.service.requests import Explain, Recommend, Score
from kni.service.scoring.ranker import Pairs, Ranker
from kni.service.store_engine import engine_on
from kni.store.formats import id_hashes, user_tag
from kni.store.store import Store
from support import client
from support.client import items_of
from support.impressions import ITEMS, START, Impression, impressions, train_ranker
from support.processes import eventually, kni_server
from support.stored import change, event, keys
from support.training import train, write_csv

LATER = impressions(4600)[20_000:]
END = LATER[0].timestamp
USERS = [f"u{n}" for n in range(200)]
contexts = st.fixed_dictionaries(
    {}, optional={"device": st.sampled_from(["phone", "desktop"]), "position": st.integers(1, 9)}
)


@pytest.fixture(scope="module")
def still(ranker_bundle):
    return BundleEngine(ranker_bundle, "cpu")


@pytest.fixture
def engine(ranker_bundle):
    with scratch_engine(ranker_bundle, "cpu") as engine:
        yield engine


@pytest.fixture
def server(new_store, ranker_bundle):
    url, namespace = new_store("redis")
    with Store(url, namespace) as store:
        store.releases.publish(ranker_bundle, force=True)
        with kni_server(KNI_STORE=url, KNI_NAMESPACE=namespace) as server:
            server.store = store
            yield server


def logits(engine, user, items=ITEMS, **context):
    return logit(engine.ask([Score([user], items, [{"hour": 12} | context])])[0]["scores"])


def shown(engine, rows):
    engine.record(
        [event(user, item, label=label, timestamp=END + 60) for user, item, label in rows]
    )
    engine.sync_impressions()


def test_a_replay_over_http_finds_the_features_that_training_has(server, ranker_bundle, tmp_path):
    later = [*LATER[:300], *(row._replace(item="new", user="stranger") for row in LATER[300:320])]
    log = write_csv(tmp_path / "log.csv", ",".join(Impression._fields), impressions(4000) + later)
    options, config = ReadOptions(context=("device", "position")), ranker_bundle.manifest.ranker
    corpus = Inputs([str(log)], options=options).read(1, Progress(quiet=True))
    rows, fields = corpus.graph.rows, config.fields[:-1]
    assert [field.categories for field in corpus.context] == [field.categories for field in fields]
    timeline = ImpressionLog(rows, exposures_of(fields, rows), 20_000)
    wanted = timeline.features(rows.users, rows.items, rows.times.searchsorted(rows.times))[20_000:]

    with engine_on(server.store, "cpu") as engine:
        for start in range(0, len(later), 5):
            visit, loaded = later[start : start + 5], engine.loaded
            records = server.store.read(loaded.release, [visit[0].user])[1]
            pairs = Pairs(
                np.zeros(5, int), None, id_hashes(row.item for row in visit), None, None, None
            )
            found = Ranker(loaded, records).features(pairs)
            np.testing.assert_allclose(found, wanted[start : start + 5], atol=1e-3)
            client.send(server, *(row.event() for row in visit))

            def counted(at=visit[0].timestamp):
                engine.sync_impressions()
                return engine.loaded.impressions.now == at

            eventually(counted)


def test_context_and_attributes_change_what_comes_first(still):
    phone, desktop = (logits(still, "u1", device=device) for device in (" PHONE", "desktop"))
    gains = phone - desktop
    assert gains[9::10].min() > np.delete(gains, [9, 19, 29]).max() > 0
    gains = logits(still, "young") - logits(still, "old")
    assert gains[8::10].min() > np.delete(gains, [8, 18, 28]).max()
    assert logits(still, "visitor", age=20) == pytest.approx(logits(still, "young"))

    missing = logits(still, "u1")
    assert desktop.mean() < missing.mean() < phone.mean()
    assert logits(still, "u1", device="fridge", position="top") == pytest.approx(missing)


def test_a_position_moves_every_score_and_earns_no_item_credit(still):
    drops = logits(still, "stranger", position=1) - logits(still, "stranger", position=5)
    assert drops == pytest.approx(drops[0], abs=1e-4)
    assert drops[0] > 1.3
    rows = impressions(4000)
    rates = [np.mean([r.label for r in rows if r.item in ITEMS[n : n + 8]]) for n in (0, 10, 20)]
    assert rates[0] > max(1.4 * rates[1], rates[2])
    first, middle, last = logits(still, "stranger").reshape(3, 10)[:, :8].mean(axis=1)
    assert first == pytest.approx(middle, abs=0.25)
    assert last > first + 0.3


def test_a_score_does_not_depend_on_its_place_in_a_batch(still):
    for item in ITEMS[:10]:
        scores = [logits(still, "u1", [item] * size) for size in (3, 19, 203)]
        assert len(set(np.concatenate(scores))) == 1


def test_taste_counts_too(still):
    table = np.array([logits(still, user) for user in USERS])
    suits = np.arange(200)[:, None] % 3 == np.arange(30) % 3
    assert table[suits].mean() > table[~suits].mean() + 0.15
    assert still.loaded.manifest.ranker.score_weights[1] > 0.3


def test_a_new_item_earns_its_rate_and_an_ignored_one_fades(engine):
    engine.store.change_items([change("hit"), change("flop")])
    before = logits(engine, "u199", ["hit", "flop", "i0"])
    assert before[0] == before[1]
    shown(engine, [(user, "hit", n % 2) for n, user in enumerate(USERS[:100])])
    shown(engine, [(user, "flop", 0) for user in USERS[:100]] + [("u199", "i0", 0)] * 5)
    hit, flop, ignored = logits(engine, "u199", ["hit", "flop", "i0"])
    assert expit(hit) > 0.25 > 0.04 > expit(flop)
    assert ignored < before[2] - 0.3
    assert "hit" in items_of(engine.ask([Recommend("u199", 3)])[0])


def test_clicks_without_impressions_leave_the_rates_alone(engine):
    before = logits(engine, "stranger")
    engine.record([event(user, "i0", timestamp=END) for user in USERS])
    engine.sync_impressions()
    assert logits(engine, "stranger") == pytest.approx(before)


def test_live_impressions_long_after_the_log_do_not_wipe_out_its_counts(engine):
    before = logits(engine, "stranger")
    engine.record([event("u1", "elsewhere", label=0)])
    engine.sync_impressions()
    assert logits(engine, "stranger") == pytest.approx(before, abs=0.5)


def test_a_users_impressions_are_bounded_and_erased(engine):
    shown(engine, [("u1", item, 0) for item in ITEMS] * 20)
    [records] = engine.store.read(engine.loaded.release, ["u1"])[1]
    assert len(records.impressions) == MAX_IMPRESSIONS * IMPRESSION.itemsize
    engine.store.erase("u1")
    assert logits(engine, "u1") == pytest.approx(logits(engine, "stranger"))
    assert [key[:5] for key in keys(engine.store) if user_tag("u1") in key] == ["live:"]

    shown(engine, [("u2", "i0", 0)])
    engine.store.removal.trim(engine.store.now() + 1)
    assert not keys(engine.store, "impressions:")


def test_replicas_agree_to_the_last_digit_however_they_batched_the_impressions(engine):
    for start in range(0, 600, 20):
        rows = LATER[start : start + 20]
        engine.record([event(r.user, r.item, label=r.label, timestamp=r.timestamp) for r in rows])
        engine.sync_impressions()
    with engine_on(engine.store, "cpu") as fresh:
        assert logits(fresh, "u1").tolist() == logits(engine, "u1").tolist()


def test_replicas_agree_whenever_they_started(engine):
    for start in range(0, 600, 100):
        rows = LATER[start : start + 100]
        engine.record([event(r.user, r.item, label=r.label, timestamp=r.timestamp) for r in rows])
        if start in (200, 300):
            engine.store.impressions.compact()
        engine.sync_impressions()
        with engine_on(engine.store, "cpu") as fresh:
            assert logits(fresh, "u1") == pytest.approx(logits(engine, "u1"), abs=1e-4)


@settings(max_examples=15)
@given(user=st.sampled_from([*USERS, "young", "stranger"]), context=contexts)
def test_lists_scores_and_explanations_agree(still, user, context):
    context |= {"hour": 3}
    scores = expit(logits(still, user, **context))
    requests = Recommend(user, 30, include_seen=True, context=context)
    listed, why = still.ask([requests, Explain("i9", user, context=context)])
    assert [entry["score"] for entry in listed["items"]] == pytest.approx(sorted(scores)[::-1])
    assert why["score"] == pytest.approx(scores[9])
    assert sum(why["parts"].values()) == pytest.approx(why["logit"], abs=1e-4)
    total = np.sum(why["contributions"]) + sum(why["bias"].values())
    assert total == pytest.approx(why["logit"], abs=1e-4)


def test_each_part_of_an_explanation_follows_its_source(still):
    def parts(item, user, **context):
        return still.ask([Explain(item, user, context=context)])[0]["parts"]

    phone, desktop = (parts("i9", "u1", device=device) for device in ("phone", "desktop"))
    assert phone.pop("context") > desktop.pop("context") + 0.7
    assert phone == pytest.approx(desktop, abs=1e-4)
    assert parts("i20", "u1")["popularity"] > parts("i10", "u1")["popularity"]
    assert parts("i9", "stranger")["taste"] == parts("i9", "stranger")["activity"] == 0
    assert parts("i9", "u1")["base"] - parts("i20", "u1")["base"] == pytest.approx(0, abs=1e-4)


def test_context_over_http(server, shop_bundle, ranker_bundle):
    context = {"device": "phone", "position": 2, "hour": 3}

    def scores(**body):
        return server.json("POST", "/score", json=body)["scores"]

    [score] = scores(user="u1", items=["i9"], context=context)
    pairs = [{"user": user, "item": "i9", "context": {"position": 2}} for user in USERS]
    assert scores(pairs=pairs, context=context | {"position": 5})[1] == pytest.approx(score)
    listed = client.request(
        server, user="u1", candidates=["i9"], include_seen=True, context=context
    )
    assert listed["items"][0]["score"] == pytest.approx(score)
    asked = {"user": "u1", "item": "i9", "context": [f"{k}:{v}" for k, v in context.items()]}
    assert server.json("GET", "/explain", params=asked)["score"] == pytest.approx(score)
    with Recommender.open(ranker_bundle.path) as recommender:
        assert recommender.score("u1", ["i9"], context=context) == pytest.approx([score])
        with pytest.raises(KniError, match="no field 'devise'"):
            recommender.recommend("u1", context={"devise": "phone"})

    wrong = {"user": "u1", "items": ["i9"], "context": {"devise": "phone"}}
    problem = client.error(server.http.post("/score", json=wrong))
    assert problem["message"].endswith("age, device, hour, position, weekday")
    assert server.json("GET", "/release")["live"]["score_meaning"] == "click"

    # A client must outlive a swap to a release that knows none of its fields.
    release = server.store.releases.publish(shop_bundle, force=True).id
    eventually(lambda: client.recommend(server, "u1")["release"] == release)
    assert len(scores(user="u1", items=["p1"], context=context)) == 1
    client.error(server.http.post("/score", json=wrong))


def test_predicted_and_observed_rates_are_exported_and_agree(server):
    later = impressions(6500)[20_000:]
    for start in range(0, len(later), 250):
        client.send(server, *(row.event() for row in later[start : start + 250]))
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    totals = {sample.name: sample.value for family in families for sample in family.samples}
    clicks = sum(row.label for row in later)
    assert totals["kni_impressions_total"] == len(later)
    assert totals["kni_observed_clicks_total"] == clicks
    # Users tire of the items, so the rate is a third below that of the training log.
    assert clicks / len(later) < 0.7 * np.mean([row.label for row in impressions(4000)])
    assert totals["kni_predicted_clicks_total"] == pytest.approx(clicks, rel=0.1)


def test_a_replay_measures_what_live_counts_add(ranker_bundle, tmp_path):
    rng = np.random.default_rng(0)
    launched = [
        row._replace(item=f"new{n % 2}", label=int(rng.random() < 0.6 * (n % 2)))
        for n, row in enumerate(LATER[::3])
    ]
    file = write_csv(tmp_path / "later.csv", ",".join(Impression._fields), LATER + launched)

    def measured(*flags):
        command = ["evaluate", str(ranker_bundle.path), str(file), "--json", *flags]
        return json.loads(CliRunner().invoke(app, command).stdout)

    still, replayed = measured(), measured("--replay", "--step", "30")
    assert replayed["auc"] > still["auc"] + 0.03
    assert replayed["user_auc"] > still["user_auc"] > 0.6
    assert replayed["ece"] < still["ece"]


def test_a_log_without_times_gets_a_ranker_that_counts(tmp_path):
    rows = sorted(row._replace(timestamp="") for row in impressions(2000))
    with scratch_engine(train_ranker(tmp_path, rows), "cpu") as engine:
        before = engine.ask([Score(["u1"], ["i0"])])[0]["scores"]
        engine.record([event(user, "i0", label=0) for user in USERS * 3])
        engine.sync_impressions()
        assert engine.ask([Score(["u1"], ["i0"])])[0]["scores"] < 0.7 * before


def test_attributes_serve_newcomers_in_a_log_of_clicks_alone(tmp_path, shop_bundle):
    rng = np.random.default_rng(0)
    rows = [(u, f"{u % 3}-{n}") for u in range(600) for n in rng.permutation(20)[:4]]
    countries = [(user, "abc"[user % 3]) for user in range(603)]
    log = write_csv(tmp_path / "log.csv", "user,item", rows)
    users = write_csv(tmp_path / "users.csv", "user,country", countries)
    config = TrainConfig.of("kni", {"dim": 8})
    bundle = run_training(Inputs([str(log)], users=str(users)), config, tmp_path / "b", "cpu")
    with Recommender.open(bundle.path) as recommender:
        for user in 0, 600, 601, 602:
            assert {entry.item[0] for entry in recommender.recommend(user)} == {str(user % 3)}
    assert bundle.manifest.score_meaning == "relative"
    assert shop_bundle.manifest.ranker is None


def test_a_new_hit_is_retrieved_and_pages_do_not_overlap_with_an_index(tmp_path, monkeypatch):
    rng, count = np.random.default_rng(0), 60_000
    users = rng.integers(1000, size=count)
    items = users % 30 + 30 * rng.integers(100, size=count)
    rows = zip(users, items, 1 * (rng.random(count) < 0.3), START + np.arange(count), strict=True)
    monkeypatch.setattr(ann, "EXACT_UP_TO", 1000)
    log = write_csv(tmp_path / "log.csv", "user,item,label,timestamp", rows)
    with scratch_engine(train(tmp_path / "b", log, dim=32, order=False), "cpu") as engine:
        assert engine.loaded.index
        engine.store.change_items([change("hit")])
        engine.record([event(f"fan{n}", "hit", label=int(n > 9)) for n in range(200)])
        engine.sync_impressions()
        whole, *pages = engine.ask(
            [Recommend("1", 180), *(Recommend("1", 30, offset=n) for n in range(0, 180, 30))]
        )
    assert items_of(whole)[0] == "hit"
    assert [item for page in pages for item in items_of(page)] == items_of(whole)
    assert len(set(items_of(whole))) == 180


@pytest.mark.gpu
def test_a_gpu_gives_the_scores_of_the_cpu(ranker_bundle, still):
    on_gpu = logits(BundleEngine(ranker_bundle, "cuda"), "u1", device="phone")
    assert on_gpu == pytest.approx(logits(still, "u1", device="phone"), abs=1e-3)


def test_a_surge_of_traffic_does_not_pass_for_appeal(engine):
    before = expit(logits(engine, "stranger")).mean()
    surge = [row.event() for row in LATER]
    engine.record(
        [
            event(f"guest{n}", e["item"], label=e["label"], context=e["context"])
            for n, e in enumerate(surge)
        ]
    )
    engine.sync_impressions()
    assert expit(logits(engine, "stranger")).mean() == pytest.approx(before, rel=0.3)
