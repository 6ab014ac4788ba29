"""The public data sets that accuracy is measured on, each a folder of CSV files."""

from pathlib import Path

from kni.offline.evaluation.evaluate import evaluate
from kni.offline.export.bundle import write_bundle
from kni.offline.job import Inputs
from kni.offline.progress import Progress
from kni.offline.read import read_interactions
from kni.offline.read.parsed import Interactions
from kni.offline.training.distributed import distributed_context
from kni.offline.training.train import TrainConfig, train
from kni.service.engine import Engine
from kni.store.bundle.folder import Bundle

LABELLED = ("c-book", "movie-1m", "lastfm")
CLICKS_ONLY = ("movietweetings", "amazon-book")
LIST_LENGTHS = (10, 20)
QUIET = Progress(quiet=True)


def inputs_of(folder: Path) -> Inputs:
    """train.csv, with whichever of kg.csv, items.csv and valid.csv the folder has."""
    sides = {name: folder / f"{name}.csv" for name in ("kg", "items", "valid")}
    kg, items, valid = (str(path) if path.exists() else None for path in sides.values())
    return Inputs([str(folder / "train.csv")], kg=kg, items=items, valid=valid)


def rows_to_test(folder: Path) -> Interactions:
    return read_interactions([str(folder / "test.csv")])


def train_quietly(inputs: Inputs, config: TrainConfig, out: Path) -> Bundle:
    corpus = inputs.read(config.settings.reach, QUIET)
    with distributed_context("cpu") as context:
        return write_bundle(corpus, train(corpus, config, context, QUIET), out)


def measure(engine: Engine, rows: Interactions) -> dict[str, float]:
    """What `kni evaluate` prints."""
    return evaluate(engine, rows, LIST_LENGTHS, QUIET)["model"]
