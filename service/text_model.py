"""A sentence encoder in ONNX, which training and the service run alike."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

from ..common.iterables import paged
from ..store.bundle.content import unit_rows
from .runtime import Runtime

_MAX_TOKENS = 128
_TEXTS_PER_RUN = 16


class TextModel:
    def __init__(self, graph: bytes, tokenizer: bytes, runtime: Runtime) -> None:
        self._session = runtime.session(graph)
        settings = Tokenizer.from_str(tokenizer.decode())
        settings.padding, settings.truncation = Padding(), Truncation(_MAX_TOKENS)
        self._tokenizer = settings.compile()

    def encode(self, texts: Sequence[str]) -> NDArray[np.float16]:
        """[texts, width], of unit length. Texts of similar length run together, to pad less."""
        order = sorted(range(len(texts)), key=lambda n: len(texts[n]))
        rows = [self._run([texts[n] for n in page]) for page in paged(order, _TEXTS_PER_RUN)]
        return unit_rows(np.concatenate(rows)).astype(np.float16)[np.argsort(order)]

    def _run(self, texts: list[str]) -> NDArray[np.float32]:
        encodings = self._tokenizer.encode_batch([*texts])
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        outputs = self._session.run(inputs)
        states = outputs.get("sentence_embedding", next(iter(outputs.values())))
        return states if states.ndim == 2 else (states * mask[..., None]).sum(axis=1)
