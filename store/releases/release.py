"""One release: how a bundle is laid out in a store, and how it is read back."""

import bisect
import io
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel

from ...common.errors import UnreadableError
from ...common.iterables import paged
from ..backends.base import Backend, Writes, update
from ..bundle.folder import ITEM_SIDE, TRAINING_STATE, Bundle, first_damaged, item_side_files
from ..bundle.format_1 import array_file
from ..bundle.manifest import Manifest
from ..formats import require_format, user_tag
from .head_to_head import HeadToHead

_FORMAT = 1
# Chunks stay just under 512 KiB, or Redis's header would round each one up by a quarter.
_CHUNK_BYTES = (1 << 19) - 64
_CHUNKS_PER_READ = 8
_USERS_PER_PAGE = 1000
_USERS_PER_BUCKET = 32
# Membership buckets list the published users, to tell a lost record from an unknown user.
_BUCKET_KEY = "roll:{}"
_HEAD_TO_HEAD = "head-to-head"
# Beyond the values, Redis spends memory on each key and on its allocator's rounding.
_BYTES_PER_KEY = 200
_ALLOCATION_FACTOR = 1.25


class Usage(BaseModel):
    replies: int = 0
    """The lists that the release has returned in its lifetime."""
    clicks: int = 0
    """Those of them whose `request_id` a like has echoed."""
    used_at: float = 0.0
    """When a replica last said that it holds the release."""


class Release:
    def __init__(self, backend: Backend, release_id: str) -> None:
        self._backend = backend
        self._manifest: Manifest | None = None
        self.id = release_id
        self.prefix = f"release:{release_id}:"
        self.present_key = self.prefix + "present"
        """Each request reads this key, so a flushed store is not mistaken for unknown users."""

    def user_key(self, tag: str) -> str:
        return f"{self.prefix}user:{tag}"

    def is_present(self) -> bool:
        return None not in self._backend.get([self.present_key, self.prefix + "manifest"])

    @property
    def manifest(self) -> Manifest:
        if self._manifest is None:
            version, manifest = self._require(["present", "manifest"])
            require_format(int(version), _FORMAT, "a release")
            self._manifest = Manifest.parse(manifest, f"the release {self.id}")
        return self._manifest

    def download_item_side(self, folder: Path) -> None:
        """Write the files of the item side into a folder, and check them."""
        checksums = {name: self.manifest.checksums[name] for name in item_side_files(self.manifest)}
        for name in checksums:
            (folder / name).parent.mkdir(exist_ok=True)
            with (folder / name).open("wb") as file:
                file.writelines(self._chunks(name))
        if first_damaged(folder, checksums):
            raise self.damaged()

    def open_item_file(self, name: str) -> io.BytesIO:
        return io.BytesIO(b"".join(self._chunks(f"{ITEM_SIDE}/{name}")))

    def id_hashes(self) -> NDArray[np.uint64]:
        """Those of its items."""
        return np.load(self.open_item_file(array_file("id_hashes")))

    def _chunks(self, name: str) -> Iterator[bytes]:
        """The contents of one file of the item side, a piece at a time."""
        count = orjson.loads(self._require(["chunks"])[0])[name]
        for page in paged((f"file:{name}:{n}" for n in range(count)), _CHUNKS_PER_READ):
            yield from self._require(page)

    def nodes(self, nodes: Sequence[int]) -> NDArray[np.float32]:
        """[nodes, width], for a second stage or for `/explain`. `nodes` must not be empty."""
        values = self._require([f"node:{node}" for node in nodes])
        return np.frombuffer(b"".join(values), np.float32).reshape(len(nodes), -1)

    def user_pages(self, start: str = "") -> Iterator[list[str]]:
        """The release's users in order, from `start` on."""
        first_ids: list[str] = orjson.loads(self._require(["user-pages"])[0])
        for number in range(max(bisect.bisect(first_ids, start) - 1, 0), len(first_ids)):
            page = orjson.loads(self._require([f"user-page:{number}"])[0])
            yield page[bisect.bisect_left(page, start) :]

    def confirm_absent(self, tags: Sequence[str]) -> None:
        """Raise if any of these users, whose keys are missing, was published with the release."""
        places = [_bucket_of(tag, self.manifest) for tag in tags]
        buckets = self._require([_BUCKET_KEY.format(number) for number, _ in places])
        if any(member in bucket for (_, member), bucket in zip(places, buckets, strict=True)):
            raise self.damaged()

    def usage(self) -> Usage:
        [value] = self._backend.get([self.prefix + "usage"])
        return Usage.model_validate_json(value) if value else Usage()

    def add_usage(self, replies: int, clicks: int, *, held: bool) -> None:
        key = self.prefix + "usage"

        def add(value: bytes | None) -> Writes:
            if value is None:
                return {}  # Pruned, or never published.
            usage = Usage.model_validate_json(value)
            usage.replies += replies
            usage.clicks += clicks
            usage.used_at = time.time() if held else usage.used_at
            return {key: usage.model_dump_json().encode()}

        update(self._backend, key, add, even_if_full=True)

    def head_to_head(self) -> HeadToHead | None:
        """How it did against the release that was live when it was published, if it was judged."""
        [value] = self._backend.get([self.prefix + _HEAD_TO_HEAD])
        return HeadToHead.model_validate_json(value) if value else None

    def set_head_to_head(self, result: HeadToHead) -> None:
        self._backend.put([(self.prefix + _HEAD_TO_HEAD, result.model_dump_json().encode())])

    def delete(self) -> None:
        self._backend.delete([self.present_key])
        for page in self._backend.keys(self.prefix):
            self._backend.delete(page)

    def damaged(self) -> UnreadableError:
        return UnreadableError(
            f"the store lost part of release {self.id}, by a flush or an eviction; restore a "
            "backup, or publish again, and then repeat the erasures that it lost"
        )

    def _require(self, names: Sequence[str]) -> list[bytes]:
        values = self._backend.get([self.prefix + name for name in names])
        found = [value for value in values if value is not None]
        if len(found) < len(names):
            raise self.damaged()
        return found


def release_entries(bundle: Bundle) -> Iterator[tuple[str, bytes]]:
    """Everything that a release holds, streamed so that publishing needs little memory."""
    chunk_counts: dict[str, int] = {}
    for name in item_side_files(bundle.manifest):
        chunk_counts[name] = 0
        with (bundle.path / name).open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield f"file:{name}:{chunk_counts[name]}", chunk
                chunk_counts[name] += 1
    yield "chunks", orjson.dumps(chunk_counts)

    for node, embedding in enumerate(bundle.nodes()):
        yield f"node:{node}", embedding.tobytes()

    users = bundle.users()
    buckets: dict[int, bytes] = defaultdict(bytes)
    for row, user in enumerate(users.ids):
        tag = user_tag(user)
        yield f"user:{tag}", users.record(row).pack()
        number, member = _bucket_of(tag, bundle.manifest)
        buckets[number] += member
    for number in range(_bucket_count(bundle.manifest)):
        yield _BUCKET_KEY.format(number), buckets[number]
    for number, start in enumerate(range(0, len(users.ids), _USERS_PER_PAGE)):
        yield f"user-page:{number}", orjson.dumps(users.ids[start : start + _USERS_PER_PAGE])
    yield "user-pages", orjson.dumps(users.ids[::_USERS_PER_PAGE])

    yield "usage", Usage().model_dump_json().encode()
    yield "manifest", bundle.manifest.model_dump_json().encode()
    yield "present", b"%d" % _FORMAT


def estimated_bytes(bundle: Bundle) -> int:
    """At least the memory that Redis takes for the bundle as a release."""
    names = bundle.manifest.checksums.keys() - {TRAINING_STATE}
    size = sum((bundle.path / name).stat().st_size for name in names)
    keys = bundle.manifest.counts["users"] + len(bundle.nodes())
    return int(size * _ALLOCATION_FACTOR + keys * _BYTES_PER_KEY)


def _bucket_count(manifest: Manifest) -> int:
    return manifest.counts["users"] // _USERS_PER_BUCKET + 1


def _bucket_of(tag: str, manifest: Manifest) -> tuple[int, bytes]:
    """The number of a user's membership bucket, and the bytes that stand for them in it."""
    digest = bytes.fromhex(tag.strip("{}"))
    return int.from_bytes(digest[:8], "little") % _bucket_count(manifest), digest[8:]
