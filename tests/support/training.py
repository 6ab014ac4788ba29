"""Trains bundles in the test's own process, which spares each one the start-up of PyTorch."""

import csv

from kni.offline.job import Inputs, run_training
from kni.offline.training.train import TrainConfig


def write_csv(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def train(out, *files, model="kni", kg=None, items=None, social=None, valid=None, **settings):
    sides = (path and str(path) for path in (kg, items, social, valid))
    inputs = Inputs([str(file) for file in files], *sides)
    return run_training(inputs, TrainConfig.of(model, settings), out, "cpu")
