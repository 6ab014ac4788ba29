"""Training in two processes under `torchrun`, on loopback."""

import json
import subprocess
import sys
import time

import pytest

from kni.model.registry import MODELS
from kni.store.bundle.folder import Bundle
from support.processes import environment, free_port
from support.training import read_csv, write_csv

# Each process notes what came of several runs, since starting the processes is most of the cost.
WORKER = """
import hashlib, json, sys
from pathlib import Path

import torch

from kni.model.registry import MODELS
from kni.offline.training import checkpoint
from kni.offline.job import Inputs
from kni.offline.progress import Progress
from kni.offline.training.distributed import distributed_context
from kni.offline.training.train import TrainConfig, train
from kni.offline.training.tune import tune
from kni.common.errors import InputError

def digest(trained):
    weights = trained.model.state_dict().values()
    return hashlib.sha256(b"".join(w.numpy().tobytes() for w in weights)).hexdigest()

def gloo_threads():
    return sum("gloo" in name.read_text() for name in Path("/proc/self/task").glob("*/comm"))

log, items, folder = sys.argv[1:]
folder, quiet, small = Path(folder), Progress(quiet=True), {"dim": 8, "epochs": 2}
friends = folder / "social.csv"
corpus = Inputs([log], items=items, social=str(friends)).read(1, quiet)
with distributed_context("cpu") as context:
    rank = context.shard.rank
    found = {
        model: digest(train(corpus, TrainConfig.of(model, small | {"epochs": 1}), context, quiet))
        for model in MODELS
    }
    config = TrainConfig.of("kni", small)
    found["tuned"] = digest(tune(corpus, config, context, quiet, 0.02))

    checkpoint._MIN_SECONDS_BETWEEN, checkpoint._WORK_PER_SAVE = 0, 1e9
    # The first run leaves its first epoch's checkpoint, where only the main process can see it.
    found["whole"] = digest(train(corpus, config, context, quiet, folder / f"bundle-{rank}"))
    found["resumed"] = digest(train(corpus, config, context, Progress(), folder / f"bundle-{rank}"))

    lopsided = torch.nn.ModuleList([torch.nn.Embedding(2, 1, sparse=s) for s in (False, True)])
    lopsided[rank](torch.tensor([rank])).sum().backward()
    context.average_gradients(lopsided)
    found["lopsided"] = [part.weight.grad.to_dense().flatten().tolist() for part in lopsided]
    try:
        train(corpus, TrainConfig.of("kni", small | {"seed": rank}), context, quiet)
    except InputError as error:
        found["refusal"] = str(error)
    found["threads"] = [gloo_threads()]
found["threads"].append(gloo_threads())
(folder / f"{rank}.json").write_text(json.dumps(found))
"""


def torchrun(*arguments):
    meeting = ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={free_port()}"]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *meeting]
    done = subprocess.run(
        [*launcher, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=environment(GLOO_SOCKET_IFNAME="lo", CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1"),
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.fixture(scope="module")
def ranks(shop, tmp_path_factory):
    """What each process found, and what they printed."""
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "worker.py").write_text(WORKER)
    write_csv(folder / "social.csv", "user,friend", [(f"u{n}", f"u{n + 1}") for n in range(1, 600)])
    said = torchrun(folder / "worker.py", shop.clicks, shop.items, folder)
    return *(json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)), said


def test_processes_agree_on_a_log_whose_clock_runs_ahead(shop, tmp_path):
    clicks = read_csv(shop.clicks)
    ahead = time.time() + 8 * 3600 - int(clicks[-1]["timestamp"])
    rows = [(row["user"], row["item"], int(int(row["timestamp"]) + ahead)) for row in clicks]
    log = write_csv(tmp_path / "log.csv", "user,item,timestamp", rows)
    said = torchrun("-m", "kni", "train", log, "--dim", 8, "--epochs", 1, "--out", tmp_path / "b")
    assert said.count("dated in the future") == 1
    manifest = Bundle.open(tmp_path / "b").manifest
    assert manifest.serving.trained_until <= manifest.created.timestamp()


def test_two_processes_train_as_good_a_model_as_one(shop, shop_bundle, tmp_path, tmp_path_factory):
    out = tmp_path / "bundle"
    config = tmp_path_factory.mktemp("config") / "settings.toml"
    config.write_text("dim = 32\norder = true\ntext = true")
    flags = "--items", shop.items, "--config", config, "--out", out
    said = torchrun("-m", "kni", "train", shop.clicks, *flags)
    two, one = Bundle.open(out).manifest.metrics["model"], shop_bundle.manifest.metrics["model"]
    assert two["ndcg@10"] == pytest.approx(one["ndcg@10"], rel=0.05)
    assert two["auc"] == pytest.approx(one["auc"], abs=0.01)
    assert said.count("Epoch 1/") == said.count("Wrote ") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["bundle"]


@pytest.mark.parametrize("run", [*MODELS, "tuned"])
def test_the_processes_end_with_identical_weights(ranks, run):
    first, second, _ = ranks
    assert first[run] == second[run]


def test_all_resume_from_the_main_process_checkpoint(ranks):
    first, second, said = ranks
    assert "Resuming after epoch 1." in said
    assert first["whole"] == first["resumed"] == second["resumed"]


def test_a_gradient_that_only_one_process_has_is_shared(ranks):
    first, second, _ = ranks
    assert first["lopsided"] == second["lopsided"] == [[0.5, 0], [0, 0.5]]


def test_no_thread_of_the_group_is_left_to_abort_the_process_at_exit(ranks):
    for within, after in (found["threads"] for found in ranks[:2]):
        assert within > 0
        assert after == 0


def test_processes_with_different_settings_all_refuse(ranks):
    first, second, _ = ranks
    assert first["refusal"] == second["refusal"]
    assert "the processes differ" in first["refusal"]
