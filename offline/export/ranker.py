"""The parts of a bundle that a ranker needs."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ...common.impressions import FEATURES, IMPRESSION, MAX_IMPRESSIONS, item_counts
from ...model.data.graph import Rows
from ...model.data.ragged import Ragged
from ...model.ranker.context_effects import exposures_of
from ...store.bundle.manifest import RankerConfig
from ..data.corpus import Corpus
from ..training.ranker import TrainedRanker
from .onnx import export_head


class RankerParts(NamedTuple):
    config: RankerConfig | None
    item_side: dict[str, Any]
    user_side: dict[str, Any]
    """Both hold fields of the class of that name."""


def ranker_parts(
    corpus: Corpus, ranker: TrainedRanker | None, hashes: NDArray[np.uint64]
) -> RankerParts:
    """`hashes` are those of the items' ids."""
    if not ranker:
        return RankerParts(None, {}, {})
    rows, codes = ranker.impressions, torch.as_tensor(corpus.graph.rows.contexts[:50]).long()
    batches = [
        {
            "features": torch.randn(len(part), FEATURES),
            "codes": part,
            "score": torch.randn(len(part)),
            "affinities": torch.randn(part.shape),
            "personal": torch.arange(len(part)) % 2,
        }
        for part in (codes[:2], codes, codes[:1])
    ]
    item_side = {
        "ranker": export_head(ranker.module, batches),
        "affinity_rows": ranker.affinities.rows,
        "affinities": ranker.affinities.table,
    }
    user_side: dict[str, Any] = {"codes": corpus.user_codes}
    config = RankerConfig(
        fields=ranker.fields,
        usual=ranker.usual,
        counted_until=float(rows.times[-1]) if rows else 0.0,
        score_weights=ranker.module.blend[:, 1].tolist(),
    )
    if rows:
        amounts = np.stack([exposures_of(ranker.fields, rows), rows.clicked])
        counts = item_counts(hashes[rows.items], rows.times, amounts, config.counted_until)
        item_side["impressions"] = counts
        user_side |= _latest_impressions(rows[::-1], len(corpus.users), hashes)
    return RankerParts(config, item_side, user_side)


def _latest_impressions(rows: Rows, users: int, hashes: NDArray[np.uint64]) -> dict[str, Any]:
    by_user = Ragged.group(rows.users, rows.items, np.arange(len(rows)), users)
    latest = by_user.take(np.arange(users), MAX_IMPRESSIONS)
    impressions: NDArray[Any] = np.empty(len(latest.members), IMPRESSION)
    impressions["item"], impressions["time"] = hashes[latest.members], rows.times[latest.values]
    impressions["clicked"] = rows.clicked[latest.values]
    return {"impression_starts": latest.starts, "impressions": impressions}
