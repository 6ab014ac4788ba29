"""Trains bundles in the test's own process, which spares each one the start-up of PyTorch."""

import csv
from contextlib import nullcontext
from unittest.mock import patch

from kni.offline.export import findings
from kni.offline.job import Inputs, run_training
from kni.offline.training.train import TrainConfig


def write_csv(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def train(
    out, *files, model="kni", kg=None, items=None, social=None, valid=None, report=False, **settings
):
    """To save time, it draws no report and keeps text without a trial, unless `text` is None."""
    sides = (path and str(path) for path in (kg, items, social, valid))
    inputs = Inputs([str(file) for file in files], *sides)
    settings = {"text": True} | settings if model == "kni" else settings
    config = TrainConfig.of(model, {name: v for name, v in settings.items() if v is not None})
    with nullcontext() if report else patch.object(findings, "render_report", return_value=""):
        return run_training(inputs, config, out, "cpu")
