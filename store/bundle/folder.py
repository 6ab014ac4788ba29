"""Opens and writes a bundle's folder, with a checksum for each file."""

import hashlib
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from ...common.errors import InputError
from .arrays import load_mapped
from .items import ItemSide
from .manifest import Manifest
from .users import UserSide

MANIFEST = "manifest.json"
ITEM_SIDE = "items"
"""The sub-folder that a replica loads whole. The rest is read from the store as needed."""
HELD_BACK = "held-back.jsonl"
"""The events that `kni train --hold-back` kept for `kni publish`. They never reach the store."""
TRAINING_STATE = "training.npz"
"""What `kni train --from` needs. It never reaches the store."""


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> Self:
        """Open a bundle, having checked every file against its manifest."""
        if not (path / MANIFEST).is_file():
            raise InputError(f"{path} is not a bundle; give the folder that `kni train --out` made")
        manifest = Manifest.parse((path / MANIFEST).read_bytes(), f"the bundle {path}")
        if damaged := first_damaged(path, manifest.checksums):
            raise InputError(f"{path / damaged} is missing or damaged; copy or train it again")
        return cls(path, manifest)

    @classmethod
    def write(
        cls,
        path: Path,
        manifest: Manifest,
        items: ItemSide,
        users: UserSide,
        nodes: NDArray[np.float32],
        extras: Mapping[str, str],
        state: Mapping[str, Any] | None = None,
    ) -> Self:
        """Write a bundle that appears at `path` whole or not at all."""
        check_destination(path)
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{path.name}-", dir=path.parent) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            items.save(draft / ITEM_SIDE)
            users.save(draft / "users")
            np.save(draft / "nodes.npy", nodes)
            if state:
                np.savez(draft / TRAINING_STATE, **state)
            files = sorted(file for file in draft.rglob("*") if file.is_file())
            checksums = {file.relative_to(draft).as_posix(): _checksum(file) for file in files}
            manifest = manifest.model_copy(update={"checksums": checksums})
            (draft / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
            for name, text in extras.items():
                (draft / name).write_text(text, encoding="utf-8")
            if path.exists():
                path.rename(Path(scratch, "replaced"))
            draft.rename(path)
        return cls(path, manifest)

    def users(self) -> UserSide:
        return UserSide.load(self.path / "users")

    def training_state(self) -> dict[str, NDArray[Any]]:
        if TRAINING_STATE not in self.manifest.checksums:
            return {}
        with np.load(self.path / TRAINING_STATE) as arrays:
            return dict(arrays)

    def nodes(self) -> NDArray[np.float32]:
        """A row for each node that an item's neighbours are read from."""
        return load_mapped(self.path / "nodes.npy")


_OWN_NAMES = {MANIFEST, ITEM_SIDE, "users", "nodes.npy", "report.html", HELD_BACK, TRAINING_STATE}


def check_destination(path: Path) -> None:
    """Refuse to write a bundle over anything but an empty folder or an earlier bundle."""
    if not path.exists():
        return
    if path.is_dir():
        names = {entry.name for entry in path.iterdir()}
        if not names or ({MANIFEST, "nodes.npy"} <= names <= _OWN_NAMES):
            return
    raise InputError(f"{path} holds something other than a bundle; give --out a new folder")


def item_side_files(manifest: Manifest) -> Iterable[str]:
    return (name for name in manifest.checksums if Path(name).parent == Path(ITEM_SIDE))


def first_damaged(folder: Path, checksums: Mapping[str, str]) -> str | None:
    for name, checksum in checksums.items():
        if not (folder / name).is_file() or _checksum(folder / name) != checksum:
            return name
    return None


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
