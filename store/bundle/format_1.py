"""Reads what bundles of format 1 spell differently from the code, or leave out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

ONNX_NAMES = {"user_embedding": "own", "mask": "present", "item_mask": "item_present"}
"""The inputs that have another name inside the ONNX graphs."""

ENTRY = np.dtype([("item", "<i4"), ("time", "<u4"), ("liked", "?")])
"""The latest click or rating of one item in a user's history."""

_PLAIN = ["neighbours", "mask", "degree"]
_EMBEDDED = ["user_embedding", *_PLAIN]
_PAIRED = [*_EMBEDDED, "item_neighbours"]
# Each model of version 0.1.0, with its head's inputs, its reranker's and its explanation.
_HEADS = {
    "kni": (_PLAIN, None, "factorised"),
    "kni-paper": (_EMBEDDED, None, "factorised"),
    "kni-paper, pairwise": (_EMBEDDED, [*_PAIRED, "item_mask"], "pairwise"),
    "kgat": (_EMBEDDED, None, "attention-paths"),
    "gcmc": ([*_PLAIN, "ages"], None, "leave-one-out"),
    "danser": (_EMBEDDED, _PAIRED, "leave-one-out"),
    "score": (_EMBEDDED, _PAIRED, "leave-one-out"),
}


def array_file(name: str) -> str:
    """The file that holds one of a bundle's arrays."""
    return {"id_hashes": "marks", "embeddings": "own"}.get(name, name) + ".npy"


def widened_entries(stored: bytes, entry: np.dtype[Any]) -> NDArray[Any]:
    """The entries with today's fields: no type, a quantity of one, and no basket."""
    old = np.frombuffer(stored, ENTRY)
    entries: NDArray[Any] = np.zeros(len(old), entry)
    entries[["item", "time", "liked"]], entries["quantity"] = old, 1
    return entries


def completed(manifest: dict[str, Any]) -> dict[str, Any]:
    """Add what a manifest of format 1 does not say, so that it serves as it did."""
    if manifest["format"] == 1:
        rated = manifest["serving"]["positive_rating"] is not None
        meaning = "rating" if rated else "click" if manifest["judged_by"] == "auc" else "relative"
        manifest = manifest | {"score_meaning": meaning}
    if "head" in manifest:
        return manifest
    pairwise = manifest["settings"].get("head") in ("dot", "tanh")
    head, reranker, explanation = _HEADS["kni-paper, pairwise" if pairwise else manifest["model"]]
    return manifest | {
        "head": {"inputs": head},
        "reranker": reranker and {"inputs": reranker},
        "explanation": explanation,
        "serving": manifest["serving"] | {"min_live_likes": 1},
    }
