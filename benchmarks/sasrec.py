"""Trains RecTools' SASRec on a log, and records its accuracy against its training time.

RecTools needs older libraries than kni does, so this script imports nothing of kni and runs in an
environment of its own:

    python -m venv .bench/rectools && .bench/rectools/bin/pip install 'rectools[torch]==0.19.0'
    .bench/rectools/bin/python -P benchmarks/sasrec.py LOG.csv RESULT.json

Each user's last event is the test, the one before it chooses the epoch, and the rest are trained
on. The whole catalogue is ranked, less what the user has seen. Training runs on one thread.
"""

import argparse
import ctypes
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.transformers.lightning import TransformerLightningModule

# The usual lengths and dropout rates for Amazon's reviews and for MovieLens.
_SHORT_HISTORIES = {"session_max_len": 50, "dropout_rate": 0.5}
_LONG_HISTORIES = {"session_max_len": 200, "dropout_rate": 0.2}
_SHARED = {"n_factors": 64, "n_blocks": 2, "n_heads": 1, "batch_size": 128, "lr": 0.001}
_EPOCHS_BETWEEN_CHECKS = 2
_PATIENCE = 5
_USERS_AT_ONCE = 256
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


class SoftmaxWithoutPadding(TransformerLightningModule):
    """RecTools' own loss, but it does not score the catalogue at padded places."""

    def training_step(self, batch: dict[str, torch.Tensor], batch_idx: int) -> torch.Tensor:
        items = self.torch_model.item_model.get_all_embeddings()
        real = batch["y"] != 0
        users = self.torch_model.encode_sessions(batch, items)[real]
        return torch.nn.functional.cross_entropy(users @ items.T, batch["y"][real])


@torch.no_grad()
def ndcg(module: TransformerLightningModule, sequences: list[np.ndarray]) -> float:
    """NDCG@10 of each sequence's last item. Item 0 is padding, or unknown to the model."""
    model, length = module.torch_model, module.data_preparator.session_max_len
    items, total = model.item_model.get_all_embeddings(), 0.0
    for start in range(0, len(sequences), _USERS_AT_ONCE):
        batch = sequences[start : start + _USERS_AT_ONCE]
        histories = np.zeros((len(batch), length), np.int64)
        seen = np.zeros((len(batch), len(items)), bool)
        seen[:, 0] = True
        for row, sequence in enumerate(batch):
            known = sequence[:-1][sequence[:-1] != 0]
            histories[row, max(length - len(known), 0) :] = known[-length:]
            seen[row, known] = True
        with torch.autocast("cpu", enabled=module.trainer.precision == "bf16-mixed"):
            users = model.encode_sessions({"x": torch.from_numpy(histories)}, items)[:, -1]
        scores = (users.float() @ items.T).masked_fill_(torch.from_numpy(seen), -torch.inf).numpy()
        wanted = scores[np.arange(len(batch)), [sequence[-1] for sequence in batch]]
        ranks = np.count_nonzero(scores > wanted[:, None], axis=1)
        total += float((1 / np.log2(ranks[ranks < 10] + 2)).sum())
    return total / len(sequences)


class Record(Callback):
    """Measures every few epochs, saves the curve so far, and stops the training."""

    def __init__(
        self, log: pd.DataFrame, settings: dict[str, Any], path: Path, budget: float
    ) -> None:
        self.log_rows, self.settings, self.path, self.budget = log, settings, path, budget
        self.curve: list[dict[str, float]] = []
        self.sequences: list[np.ndarray] = []
        self.spent = self.started = 0.0

    def on_train_start(self, trainer: Trainer, module: TransformerLightningModule) -> None:
        rows = self.log_rows["item"].map(module.data_preparator.item_id_map.to_internal)
        by_user = rows.fillna(0).astype(np.int64).groupby(self.log_rows["user"])
        self.sequences = [items.to_numpy() for _, items in by_user if len(items) > 2]

    def on_train_epoch_start(self, trainer: Trainer, module: TransformerLightningModule) -> None:
        self.started = time.process_time()

    def on_train_epoch_end(self, trainer: Trainer, module: TransformerLightningModule) -> None:
        self.spent += time.process_time() - self.started
        epoch, out_of_time = trainer.current_epoch + 1, self.spent >= self.budget
        if epoch % _EPOCHS_BETWEEN_CHECKS and not out_of_time:
            return
        module.eval()
        valid = ndcg(module, [sequence[:-1] for sequence in self.sequences])
        test = ndcg(module, self.sequences)
        module.train()
        self.curve.append({"epoch": epoch, "cpu seconds": self.spent, "valid": valid, "test": test})
        best = max(self.curve, key=lambda point: point["valid"])
        converged = epoch - best["epoch"] >= _PATIENCE * _EPOCHS_BETWEEN_CHECKS
        trainer.should_stop = converged or out_of_time
        result = {"settings": self.settings, "converged": converged, "best": best}
        self.path.write_text(json.dumps(result | {"curve": self.curve}, indent=1))
        print(self.curve[-1], flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "logs", type=Path, nargs="+", help="have the columns user, item and timestamp"
    )
    parser.add_argument("result", type=Path)
    parser.add_argument("--minutes", type=float, default=22, help="most CPU minutes of training")
    parser.add_argument("--precision", choices=["bf16-mixed", "32-true"], default="bf16-mixed")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    seed_everything(0)
    # Without this glibc maps and zeroes the memory for the logits anew at every step.
    ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
    ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)

    log = pd.concat(map(pd.read_csv, arguments.logs))
    log = log.sort_values("timestamp", kind="stable", ignore_index=True)
    train = log[log.groupby("user").cumcount(ascending=False) >= 2]
    interactions = {
        Columns.User: train["user"],
        Columns.Item: train["item"],
        Columns.Weight: 1.0,
        # The row's number keeps the order of events that share a time.
        Columns.Datetime: pd.to_datetime(train.index, unit="s"),
    }
    long = train.groupby("user").size().median() > _SHORT_HISTORIES["session_max_len"]
    settings = _SHARED | (_LONG_HISTORIES if long else _SHORT_HISTORIES)
    recorded = settings | {"precision": arguments.precision}
    model = SASRecModel(lightning_module_type=SoftmaxWithoutPadding, **settings)
    # RecTools documents this attribute as the way to give a model a trainer.
    model._trainer = Trainer(
        accelerator="cpu",
        precision=arguments.precision,
        max_epochs=-1,
        callbacks=[Record(log, recorded, arguments.result, 60 * arguments.minutes)],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    model.fit(Dataset.construct(pd.DataFrame(interactions)))


if __name__ == "__main__":
    main()
