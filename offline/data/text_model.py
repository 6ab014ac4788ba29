"""Finds the sentence encoder of `--text-model`, and keeps what it has encoded between trainings."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import huggingface_hub
import numpy as np
import xxhash
from filelock import FileLock
from huggingface_hub.errors import EntryNotFoundError
from numpy.typing import NDArray

from ...common.errors import InputError
from ...common.iterables import paged
from ...service.runtime import Runtime
from ...service.text_model import TextModel
from ...store.formats import digest
from ..progress import Progress
from ..read.messages import counted

# A quantised model is a quarter of the size in every release, and faster on the CPU.
_GRAPHS = ["onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"]
_TEXTS_PER_COMMIT = 2048


@dataclass(frozen=True)
class TextModelFiles:
    graph: bytes
    tokenizer: bytes

    @classmethod
    def find(cls, name: str) -> Self:
        """`name` is a folder, or a repository on Hugging Face. The model is tried out."""
        try:
            files = cls(_first_of(name, _GRAPHS), _first_of(name, ["tokenizer.json"]))
            files._model.encode(["a", "two words"])
        except Exception as error:  # The hub, the tokenizer and ONNX Runtime each have many kinds.
            raise InputError(
                f"{name} is no sentence encoder in ONNX that can be read, such as "
                f"Xenova/all-MiniLM-L6-v2: {str(error).strip().partition(chr(10))[0]}",
                field="text_model",
            ) from error
        return files

    @cached_property
    def digest(self) -> str:
        return xxhash.xxh3_64_hexdigest(self.graph + self.tokenizer)

    def encode(self, texts: Sequence[str], progress: Progress) -> NDArray[np.float16]:
        """[texts, width]. A run that is stopped keeps what it has done."""
        path = huggingface_hub.cached_assets_path("kni", "embeddings") / f"{self.digest}.db"
        # The processes of one training take turns, so that only the first has anything to encode.
        with FileLock(f"{path}.lock"), closing(sqlite3.connect(path)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS texts (digest TEXT PRIMARY KEY, value BLOB)")

            def cached(text: str) -> tuple[bytes] | None:
                query = "SELECT value FROM texts WHERE digest = ?"
                return db.execute(query, [digest(text)]).fetchone()

            missing = sorted(
                {text for text in texts if not cached(text)}, key=lambda t: (len(t), t)
            )
            progress.say(f"Text model: encoding {counted(len(missing), 'text')} not in {path}")
            for page in paged(missing, _TEXTS_PER_COMMIT):
                rows = zip(map(digest, page), map(bytes, self._model.encode(page)), strict=True)
                with db:
                    db.executemany("INSERT INTO texts VALUES (?, ?)", rows)
            values = b"".join(row[0] for row in map(cached, texts) if row)
        return np.frombuffer(values, np.float16).reshape(len(texts), -1)

    @cached_property
    def _model(self) -> TextModel:
        return TextModel(self.graph, self.tokenizer, Runtime("cpu"))


def _first_of(source: str, names: Sequence[str]) -> bytes:
    reason = ""
    for name in names:
        try:
            if Path(source).is_dir() or source.startswith((".", "/")):
                return Path(source, name).read_bytes()
            return Path(huggingface_hub.hf_hub_download(source, name)).read_bytes()
        except (FileNotFoundError, EntryNotFoundError) as error:
            reason = f" ({error})"
    raise FileNotFoundError(f"found no {' or '.join(names[-2:])}{reason}")
