"""The user side of a bundle: each user's history, which a release keeps in the store."""

import struct
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from .arrays import load_mapped
from .format_1 import ENTRY, array_file, widened_entries

TRAINED_ENTRY = np.dtype(
    [
        ("item", "<i4"),
        ("time", "<u4"),
        ("liked", "?"),
        ("type", "u1"),
        ("quantity", "<f4"),
        ("basket", "<u4"),
    ]
)
"""A click, a rating or a return, with the fields of `Entries`. A time of 0 is unknown."""

_TRAINED_HEADER = struct.Struct("<dI")


@dataclass(slots=True)
class TrainedRecord:
    """What a release knows of a user. Its format is that of the release."""

    erased_at: float = 0.0
    profile: bytes = b""
    """Their embedding, the codes of their attributes and their latest impressions, where used."""
    entries: bytes = b""

    def pack(self) -> bytes:
        header = _TRAINED_HEADER.pack(self.erased_at, len(self.profile))
        return header + self.profile + self.entries

    @classmethod
    def unpack(cls, value: bytes) -> Self:
        erased_at, size = _TRAINED_HEADER.unpack_from(value)
        start = _TRAINED_HEADER.size
        return cls(erased_at, value[start : start + size], value[start + size :])


def trained_entries(stored: bytes, bundle_format: int) -> NDArray[Any]:
    """An array of TRAINED_ENTRY, from the entries of any records of one release."""
    if bundle_format == 1:
        return widened_entries(stored, TRAINED_ENTRY)
    return np.frombuffer(stored, TRAINED_ENTRY)


def entry_bytes(bundle_format: int) -> int:
    return (ENTRY if bundle_format == 1 else TRAINED_ENTRY).itemsize


@dataclass(frozen=True)
class UserSide:
    ids: list[str]
    """The user ids, in sorted order."""
    starts: NDArray[np.int64]
    entries: NDArray[Any]
    """Each user's whole history, in the bundle's format, latest first."""
    erased_at: dict[str, float]
    """The erasures that training honoured."""
    embeddings: NDArray[np.float32]
    """A row for each user, which has no columns if the model keeps nothing of a user's own."""
    codes: NDArray[np.int16] | None = None
    """[users, fields], for the ranker's fields that come from the users' attributes."""
    impression_starts: NDArray[np.int64] | None = None
    impressions: NDArray[Any] | None = None
    """Each user's latest IMPRESSION values, latest first."""

    _FOR_RANKER = ("codes", "impression_starts", "impressions")

    def record(self, row: int) -> TrainedRecord:
        entries = self.entries[self.starts[row] : self.starts[row + 1]]
        erased_at = self.erased_at.get(self.ids[row], 0.0)
        profile = [self.embeddings[row], *([] if self.codes is None else [self.codes[row]])]
        if self.impressions is not None and (starts := self.impression_starts) is not None:
            profile.append(self.impressions[starts[row] : starts[row + 1]])
        joined = b"".join(part.tobytes() for part in profile)
        return TrainedRecord(erased_at, joined, entries.tobytes())

    def first(self, count: int) -> Self:
        """Without the users after the first `count`."""
        shown, shown_starts = self.impressions, self.impression_starts
        if shown is not None and shown_starts is not None:
            shown, shown_starts = shown[: shown_starts[count]], shown_starts[: count + 1]
        return replace(
            self,
            ids=self.ids[:count],
            starts=self.starts[: count + 1],
            entries=self.entries[: self.starts[count]],
            embeddings=self.embeddings[:count],
            codes=None if self.codes is None else self.codes[:count],
            impression_starts=shown_starts,
            impressions=shown,
        )

    def save(self, folder: Path) -> None:
        folder.mkdir()
        text = {"ids": self.ids, "erased_at": self.erased_at}
        (folder / "users.json").write_bytes(orjson.dumps(text))
        np.save(folder / "starts.npy", self.starts)
        np.save(folder / "entries.npy", self.entries)
        np.save(folder / array_file("embeddings"), self.embeddings)
        for name in self._FOR_RANKER:
            if (array := getattr(self, name)) is not None:
                np.save(folder / array_file(name), array)

    @classmethod
    def load(cls, folder: Path) -> Self:
        files = {name: folder / array_file(name) for name in cls._FOR_RANKER}
        return cls(
            **{name: load_mapped(file) for name, file in files.items() if file.exists()},
            starts=np.load(folder / "starts.npy"),
            entries=load_mapped(folder / "entries.npy"),
            embeddings=load_mapped(folder / array_file("embeddings")),
            **orjson.loads((folder / "users.json").read_bytes()),
        )
