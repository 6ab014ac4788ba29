"""`kni train --from`: goes on from an earlier bundle, with the rows that it has not seen.

Whatever was chosen or fitted on held-out rows carries over, so nothing is validated again.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import torch
from numpy.typing import NDArray

from ...model.base import AnyModel
from ...model.kni.model import Kni
from ...model.kni.settings import KniSettings
from ...model.kni.state import State, restore, state_of
from ...store.bundle.folder import Bundle
from ...store.formats import id_hashes
from ..data.corpus import Corpus
from ..progress import Progress
from ..read.messages import counted
from .distributed import DistributedContext
from .fit import fit, threads_for
from .ranker import TrainedRanker, ranker_with
from .train import TrainConfig

_FORMAT = 1
# Once this share of the log has come since a full training, its choices are out of date.
_MAX_FRESH_SHARE = 0.25
_MIXING = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Continued:
    model: AnyModel
    ranker: TrainedRanker | None
    earlier: Bundle
    fresh_rows: int
    """How many rows have come since the last full training."""


def training_state(
    corpus: Corpus, model: AnyModel, ranker: TrainedRanker | None, fresh_rows: int
) -> State:
    """What a bundle keeps for `--from`. It is empty for a model that cannot be continued."""
    if not isinstance(model, Kni):
        return {}
    return state_of(model) | {
        "shape": np.array(_shape(corpus)),
        "node keys": _node_keys(corpus, model),
        "row keys": np.unique(_row_keys(corpus)),
        "fresh rows": np.array(fresh_rows),
        "blend": ranker.module.blend.cpu().numpy() if ranker else np.empty(0),
    }


def continue_training(
    earlier: Bundle,
    corpus: Corpus,
    config: TrainConfig,
    context: DistributedContext,
    progress: Progress,
) -> Continued | None:
    """None, with the reason said, if only a full training would be right."""
    state, graph = earlier.training_state(), corpus.graph
    if reason := _obstacle(earlier, state, corpus, config):
        progress.say(f"Training from the start, because {reason}.")
        return None
    # The processes of one training may disagree by a few rows that are dated in the future.
    fresh = context.broadcast(~np.isin(_row_keys(corpus), state["row keys"]))
    since = int(state["fresh rows"] + fresh.sum())
    if since > _MAX_FRESH_SHARE * len(fresh):
        progress.say("Training from the start, because over a quarter of the log is new.")
        return None
    progress.say(f"Continuing from {earlier.path} with {counted(int(fresh.sum()), 'new row')}.")

    # Each run must draw other old rows to go with the fresh ones.
    settings = KniSettings.model_validate(earlier.manifest.settings)
    seeded = settings.model_copy(update={"seed": (settings.seed + since) % 2**32})
    torch.manual_seed(seeded.seed)
    model = Kni(graph, seeded, fresh).to(context.device)
    restore(model, state, earlier.nodes(), _places(_node_keys(corpus, model), state["node keys"]))
    context.synchronise(model)
    fit(model, int(fresh.any()), None, context, progress)
    model.settings, ranker = settings, None
    if len(state["blend"]) and context.is_main:
        progress.say("Training the ranker.")
        with threads_for(len(graph.rows)):
            ranker = ranker_with(state["blend"], corpus, model)
    return Continued(model, ranker, earlier, since)


def _obstacle(earlier: Bundle, state: State, corpus: Corpus, config: TrainConfig) -> str | None:
    settings = earlier.manifest.settings
    if config.model != "kni":
        return "only the default model can be continued"
    if not state:
        return f"{earlier.path} has no training state"
    if changed := [name for name, value in config.given.items() if settings.get(name) != value]:
        return f"the setting {changed[0]} has changed"
    before, now = (orjson.loads(text) for text in (state["shape"].item(), _shape(corpus)))
    changed = [name for name in now if before.get(name) != now[name]]
    return f"the {changed[0]} changed" if changed else None


def _shape(corpus: Corpus) -> str:
    """What decides the model's layers, or the meaning of what was fitted on held-out rows."""
    graph = corpus.graph
    shape = {
        "format of the training state": _FORMAT,
        "kind of log": [graph.timed, graph.has_baskets, graph.labelled, graph.has_impressions],
        "event types": graph.event_types,
        "lowest positive rating": corpus.positive_rating,
        "fields of context": corpus.context and [field.name for field in corpus.context],
        "side files": [graph.relations > 0, graph.friends is not None, graph.words is not None],
        "items' embeddings": sorted(graph.embeddings),
    }
    return orjson.dumps(shape).decode()


def _node_keys(corpus: Corpus, model: Kni) -> NDArray[np.uint64]:
    words = corpus.content.vocabulary if model.encoder.first_word else []
    # A word must not be taken for an item that has it as its id.
    return np.concatenate([id_hashes(corpus.items), corpus.entity_keys + 1, ~id_hashes(words)])


def _row_keys(corpus: Corpus) -> NDArray[np.uint32]:
    """A short hash of each row, so that one which arrives late, or has no time, is found too."""
    rows = corpus.graph.rows
    keys = id_hashes(corpus.users)[rows.users]
    for part in id_hashes(corpus.items)[rows.items], rows.times, rows.types, rows.clicked:
        keys = (keys + part.astype(np.uint64)) * _MIXING
    return (keys >> np.uint64(32)).astype(np.uint32)


def _places(wanted: NDArray[Any], among: NDArray[Any]) -> NDArray[np.intp]:
    places = np.full(len(wanted), -1)
    _, found, places_found = np.intersect1d(wanted, among, return_indices=True)
    places[found] = places_found
    return places
