"""`kni train --tune`."""

import itertools
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest

from kni.model.registry import MODELS
from kni.offline.job import Inputs, run_training
from kni.offline.training import fit, tune
from kni.offline.training.train import TrainConfig
from support.processes import kni
from support.training import train, write_csv

POOR_DEFAULTS = {"dim": 8, "epochs": 2, "batch_size": 4096}


@pytest.fixture
def tuned(shop, tmp_path, monkeypatch, capsys):
    """Tunes by a clock that gains a minute at each reading, so that no test depends on speed."""
    readings = itertools.count(step=60)
    for module in (fit, tune):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: next(readings)))

    def run(model, given, minutes, log=shop.clicks, social=None):
        inputs, config = Inputs([str(log)], social=social), TrainConfig.of(model, given)
        bundle = run_training(inputs, config, tmp_path / "tuned", "cpu", tune_minutes=minutes)
        return bundle, capsys.readouterr().err.splitlines()

    return run


def trials(lines):
    return [line for line in lines if line.startswith("Trial ")]


def printed_config(lines):
    return tomllib.loads("\n".join(x for x in lines if " = " in x and x not in trials(lines)))


@pytest.fixture
def random_friends(tmp_path):
    pairs = np.char.add("u", np.random.default_rng(0).integers(1, 601, (6000, 2)).astype(str))
    return str(write_csv(tmp_path / "social.csv", "user,friend", pairs))


@pytest.mark.parametrize("model", MODELS)
def test_every_model_has_a_space_of_valid_settings(model):
    defaults = TrainConfig.of(model, {}).settings
    assert defaults.search_space
    for name, ends in defaults.search_space.items():
        for end in ends:
            settings = TrainConfig.of(model, {name: end}).settings
            assert getattr(settings, name) == end
            # The graph is built once, for all the trials.
            assert settings.reach == defaults.reach


def test_it_keeps_the_best_trial_and_prints_settings_that_repeat_it(tuned, shop, tmp_path):
    bundle, lines = tuned("kni-paper", POOR_DEFAULTS | {"head": "average"}, 13)
    first, *others = (float(line.split()[4]) for line in trials(lines))
    assert trials(lines)[0].endswith("with the defaults")
    assert bundle.manifest.metrics["model"]["auc"] == pytest.approx(max(others), abs=1e-4)
    assert max(others) > first

    chosen = printed_config(lines)
    assert POOR_DEFAULTS.items() <= chosen.items()
    again = train(tmp_path / "again", shop.clicks, **chosen)
    assert again.manifest.checksums == bundle.manifest.checksums


def test_the_printed_settings_repeat_a_trial_that_won_without_friends(
    tuned, shop, random_friends, tmp_path, monkeypatch
):
    monkeypatch.setattr(MODELS["kni"].Settings, "search_space", {"dim": (24, 25)})
    # The default width is far too small, so that a trial wins.
    monkeypatch.setattr(MODELS["kni"].Settings, "_for_sets", lambda *_: {"dim": 2})
    given = {"epochs": 4, "order": False}
    bundle, lines = tuned("kni", given, 36, social=random_friends)
    chosen = printed_config(lines)
    assert chosen.pop("dim") in (24, 25)
    assert chosen == {"model": "kni", **given, "friends": False}
    again = train(tmp_path / "again", shop.clicks, social=random_friends, **printed_config(lines))
    assert again.manifest.checksums == bundle.manifest.checksums


def test_dropping_the_friends_is_not_reported_as_a_gain_from_tuning(tuned, random_friends):
    bundle, lines = tuned("kni", {"dim": 16, "epochs": 1, "order": False}, 1, social=random_friends)
    assert bundle.manifest.settings["friends"] is False
    assert "No trial beat the defaults, so they were kept." in lines


def test_given_settings_stay_fixed_and_a_late_trial_is_given_up(tuned):
    bundle, lines = tuned("kni", {"dim": 8, "epochs": 2, "dropout": 0.123, "order": False}, 7)
    assert len(trials(lines)) == 2
    assert not any("dropout" in line or "epochs" in line for line in trials(lines))
    assert bundle.manifest.settings["dropout"] == 0.123


def test_a_trial_with_impossible_settings_is_passed_over(tuned, monkeypatch):
    monkeypatch.setattr(MODELS["kni"].Settings, "search_space", {"dropout": (2.0, 3.0)})
    _, lines = tuned("kni", {"dim": 8, "epochs": 1}, 3)
    assert trials(lines)[1].startswith("Trial 2: failed")
    assert "No trial beat the defaults, so they were kept." in lines


def test_without_rows_to_validate_on_it_says_so(tuned, tmp_path):
    log = write_csv(tmp_path / "log.csv", "user,item", [("a", "x"), ("a", "y")])
    _, lines = tuned("kni", {"dim": 4, "epochs": 1}, 1000, log)
    assert "Nothing was tuned, since there are too few rows to validate on." in lines


def test_the_defaults_are_trained_however_short_the_time(shop, tmp_path):
    said = kni("train", shop.clicks, "--out", tmp_path / "b", "--dim", 8, "--tune", 1e-6).stderr
    assert len(trials(said.splitlines())) == 1
    assert (tmp_path / "b" / "manifest.json").exists()
