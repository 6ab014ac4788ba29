"""Lets an interrupted run go on from its last saved epoch, and clears up after it."""

import hashlib
import re
import shutil
import time
import zipfile
from dataclasses import fields, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...common.files import draft_of, drafted
from ...model.base import AnyModel
from ..data.corpus import Corpus
from ..progress import Progress

# Saving may take a fortieth of the time, and a run shorter than this is not worth resuming.
_MIN_SECONDS_BETWEEN = 2.0
_WORK_PER_SAVE = 40


def fingerprint(model: AnyModel, corpus: Corpus) -> str:
    """A hash of a run's inputs and settings, which does not depend on when the run starts."""
    graph = corpus.graph
    run = version("kni"), type(model), model.settings, graph.users, graph.items
    digest = hashlib.sha256(repr(run).encode())
    rows = replace(corpus.rows, times=corpus.logged_times)
    for part in (rows, corpus.validation, graph.links, graph.friends, graph.words):
        for field in fields(part) if part is not None else ():
            digest.update(np.ascontiguousarray(getattr(part, field.name)).data)
    for table in graph.embeddings.values():
        digest.update(table.data)
    return digest.hexdigest()


class Checkpoint:
    """A file beside the output folder. Only a run with the same data and settings uses it."""

    def __init__(self, bundle: Path, model: AnyModel, corpus: Corpus) -> None:
        self._path = _path_beside(bundle)
        self._run = model, corpus
        self._due = time.monotonic() + _MIN_SECONDS_BETWEEN

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(*self._run)

    def load(self, progress: Progress) -> dict[str, Any] | None:
        if not self._path.exists():
            return None
        try:
            # PyTorch writes a checksum for each tensor, but does not check them.
            with zipfile.ZipFile(self._path) as archive:
                if name := archive.testzip():
                    raise zipfile.BadZipFile(name)
            saved = torch.load(self._path, map_location="cpu", weights_only=True)
            if saved["fingerprint"] == self._fingerprint:
                return saved["state"]
            reason = "is of other data or settings"
        except Exception:  # Damage shows as any of a dozen errors, and the cure is the same.
            reason = "is damaged"
        progress.say(f"{self._path} {reason}, so training starts afresh.")
        return None

    def save_if_due(self, **state: Any) -> None:
        started = time.monotonic()
        if started < self._due:
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with drafted(self._path) as draft:
            torch.save({"fingerprint": self._fingerprint, "state": state}, draft)
        now = time.monotonic()
        self._due = now + max(_MIN_SECONDS_BETWEEN, _WORK_PER_SAVE * (now - started))


def discard_checkpoint(bundle: Path) -> None:
    for path in (_path_beside(bundle), draft_of(_path_beside(bundle))):
        path.unlink(missing_ok=True)


def clear_killed_exports(bundle: Path) -> None:
    """Remove the scratch folders that `Bundle.write` leaves if its process is killed."""
    bundle = bundle.resolve()
    for scratch in bundle.parent.glob(".*"):
        if (
            re.fullmatch(rf"\.{re.escape(bundle.name)}-\w{{8}}", scratch.name)
            and scratch.is_dir()
            and {entry.name for entry in scratch.iterdir()} <= {"draft", "replaced"}
        ):
            # It was killed between moving the old bundle away and moving the new one in.
            if len(list(scratch.iterdir())) == 2 and not bundle.exists():
                (scratch / "replaced").rename(bundle)
            shutil.rmtree(scratch, ignore_errors=True)


def _path_beside(bundle: Path) -> Path:
    return Path(f"{bundle.resolve()}.checkpoint")
