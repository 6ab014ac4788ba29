"""`kni compare`"""

import json

import pytest
from typer.testing import CliRunner

from kni.cli.main import app
from kni.common.errors import InputError
from kni.offline.compare import compare
from kni.offline.evaluation import validation
from kni.offline.job import Inputs
from kni.store.bundle.folder import Bundle
from support.checkerboard import write_checkerboard

QUICK = ["--dim", "8", "--epochs", "2", "--device", "cpu"]


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    return write_checkerboard(tmp_path_factory.mktemp("board"))


def run(*arguments):
    result = CliRunner().invoke(
        app, ["compare", *map(str, arguments), *QUICK], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result


def test_it_tries_every_model_that_the_files_allow(board):
    result = run(board["log"], "--items", board["items"])
    heading, *rows = result.stdout.splitlines()
    assert heading.split()[:3] == ["ndcg@10", "recall@20", "auc"]
    cells = {name: len(values) for name, *values in map(str.split, rows)}
    assert cells == {"kni": 7, "kni-paper": 7, "kgat": 7, "popularity": 3}
    assert "Leaving out danser, which needs friendships" in result.stderr


def test_it_keeps_the_bundles_and_prints_json(board, tmp_path):
    result = run(board["rated"], "--model", "gcmc", "--model", "kni", "--out", tmp_path, "--json")
    entries = {entry["name"]: entry for entry in json.loads(result.stdout)}
    assert list(entries) == ["gcmc", "kni", "popularity", "recent popularity"]
    for name in ("gcmc", "kni"):
        metrics = Bundle.open(tmp_path / name).manifest.metrics
        assert entries[name]["metrics"] == pytest.approx(metrics["model"])
        assert entries["popularity"]["metrics"] == pytest.approx(metrics["popularity"])
        assert min(entries[name]["cost"].values()) > 0


def test_models_of_one_stage_and_of_two_are_evaluated_on_the_same_users(board, monkeypatch):
    monkeypatch.setattr(validation, "_MAX_RERANKED_USERS", 10)
    inputs, given = Inputs([board["log"]]), {"dim": 8, "epochs": 1}
    first, second = (
        {entry.name: entry.metrics for entry in compare(inputs, models, given, None, "cpu")}
        for models in (["kni", "kni-paper"], ["kni-paper"])
    )
    assert first["popularity"] == second["popularity"]


@pytest.mark.parametrize(("name", "message"), [("danser", "--social"), ("dancer", "choose from")])
def test_a_model_that_cannot_run_is_refused_before_any_training(board, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        compare(Inputs([board["log"]]), ["kni", name], {}, tmp_path, "cpu")
    assert list(tmp_path.iterdir()) == []
