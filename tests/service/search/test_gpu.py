"""The CUDA path. The same graphs run on the CPU provider in every other test."""

import pytest

from kni.offline.evaluation.replay import scratch_engine
from kni.offline.job import Inputs, run_training
from kni.offline.training.train import TrainConfig
from kni.service.requests import Recommend
from kni.store.live.item_change import ItemChange

pytestmark = pytest.mark.gpu


def test_the_gpu_answers_as_the_cpu_does(shop_bundle):
    requests = [Recommend(f"u{n}", filter=["style:Pro"] * (n % 2)) for n in range(1, 80)]
    requests += [Recommend("stranger"), Recommend("u1", k=1000)]
    requests += [Recommend("u2", filter=["style:Pro", "category:Music"]), Recommend("u3", 5, 40)]
    answers = {}
    for device in ("cpu", "cuda"):
        with scratch_engine(shop_bundle, device) as engine:
            assert engine.runtime.device == device
            engine.store.change_items([ItemChange("new", None, {"style": ["Pro"]}, None, 1.0)])
            replies = engine.ask(requests) + engine.ask(requests[-2:-1])
        answers[device] = [[entry["score"] for entry in reply["items"]] for reply in replies]
    for on_gpu, on_cpu in zip(answers["cuda"], answers["cpu"], strict=True):
        assert on_gpu == pytest.approx(on_cpu, abs=1e-4)


def test_the_item_table_is_on_the_gpu(shop_bundle):
    with scratch_engine(shop_bundle, "auto") as engine:
        assert engine.loaded.gpu._table.device_name() == "cuda"


@pytest.mark.parametrize("model", ["kni", "kni-paper"])
def test_training_on_the_gpu(shop, tmp_path, model):
    inputs = Inputs([str(shop.clicks)], items=str(shop.items))
    metrics = run_training(
        inputs, TrainConfig.of(model, {}), tmp_path / "bundle", "cuda"
    ).manifest.metrics
    assert metrics["model"]["ndcg@10"] > metrics["popularity"]["ndcg@10"]
