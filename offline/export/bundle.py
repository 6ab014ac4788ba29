"""Turns a trained model into the parts of a bundle."""

import itertools
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...model.base import input_names
from ...model.data.graph import Graph
from ...model.predictor import Predictor
from ...store.bundle.content import Content
from ...store.bundle.fixed_point import FixedPoint
from ...store.bundle.folder import Bundle
from ...store.bundle.items import ItemSide
from ...store.bundle.manifest import Head, Launches, Manifest, ServingConfig
from ...store.bundle.users import TRAINED_ENTRY, UserSide
from ...store.formats import id_hashes
from ..data.corpus import Corpus
from ..evaluation.held_back import held_back_files
from ..read.parsed import count_named
from ..report import REPORT
from ..training.checkpoint import discard_checkpoint
from ..training.continued import Continued, training_state
from ..training.train import Trained
from .ann import index_for
from .content import ItemFeatures, fit_content, place_untrained
from .findings import findings_of
from .launches import fit_launches
from .onnx import export_head, require_finite
from .ranker import ranker_parts

_CHECKED_USERS = 32


@torch.no_grad()
def write_bundle(
    corpus: Corpus, trained: Trained | Continued, out: Path, note: str | None = None
) -> Bundle:
    """Export on the whole graph, so that the rows that training held out are served too."""
    graph, model = corpus.graph, trained.model
    found, predictor = findings_of(trained), Predictor(model, graph)
    features, text_model = ItemFeatures(corpus, predictor), corpus.content.text_model
    content = fit_content(features, predictor)
    place_untrained(content, features, predictor)
    launches = fit_launches(content, features, predictor)
    index, indexing = index_for(predictor) or (None, None)
    items = _item_side(corpus, predictor, index, content)
    ranker = ranker_parts(corpus, trained.ranker, items.id_hashes)
    users = replace(_user_side(corpus, predictor), **ranker.user_side)
    manifest = Manifest(
        created=datetime.now(UTC),
        model=found.model,
        note=note,
        items_read=corpus.items_read,
        data_ends=corpus.ends,
        counts={
            "users": count_named(corpus.users),
            "items": graph.items,
            "entities": graph.first_user - graph.items,
            "likes": len(graph.likes.members),
        },
        settings=model.settings.model_dump(),
        metrics=found.metrics,
        main_metric=graph.main_metric,
        serving=_serving(corpus, predictor, users, found.popular, launches),
        head=Head(inputs=input_names(model.head)),
        reranker=model.reranker and Head(inputs=input_names(model.reranker)),
        ranker=ranker.config,
        score_meaning=found.score_meaning,
        explanation=model.explanation,
        index=indexing,
        text_model=text_model.digest if text_model else None,
    )
    bundle = Bundle.write(
        out,
        manifest,
        replace(items, **ranker.item_side),
        users.first(count_named(corpus.users)),
        _finite_array("node embeddings", predictor.tables.nodes),
        extras={REPORT: found.report(manifest, predictor)} | held_back_files(corpus.held_back),
        state=training_state(corpus, model, trained.ranker, found.fresh_rows),
    )
    discard_checkpoint(out)
    return bundle


def _item_side(
    corpus: Corpus, predictor: Predictor, index: NDArray[Any] | None, content: Content
) -> ItemSide:
    model, graph, tables = predictor.model, predictor.graph, predictor.tables
    by_degree = np.argsort(-graph.likes.lengths)[: np.count_nonzero(graph.likes.lengths)]
    spread = by_degree[np.linspace(0, len(by_degree) - 1, _CHECKED_USERS).astype(int)]
    groups = [spread[-3:], spread, spread[:1]]
    head = export_head(model.head, [predictor.inputs(model.head, users) for users in groups])
    reranker = None
    if model.reranker:
        pairs = [predictor.inputs(model.reranker, users, users % graph.items) for users in groups]
        reranker = export_head(model.reranker, pairs)
    explainer = repeat_head = None
    if splitter := model.explainer():
        singles = [predictor.inputs(splitter, users[:1]) for users in groups]
        explainer = export_head(splitter, singles)
    if model.repeat_head:
        owned = [predictor.repeat_inputs(predictor.repeats(users)[0]) for users in groups]
        repeat_head = export_head(model.repeat_head, owned)
    vectors = FixedPoint.of(_finite_array("item vectors", tables.vectors))
    encoder = corpus.content.text_model
    return ItemSide(
        content=content,
        text_model=np.frombuffer(encoder.graph, np.uint8) if encoder else None,
        tokenizer=np.frombuffer(encoder.tokenizer, np.uint8) if encoder else None,
        names=corpus.names,
        head=head,
        reranker=reranker,
        repeat_head=repeat_head,
        explainer=explainer,
        index=index,
        ids=corpus.items,
        id_hashes=id_hashes(corpus.items),
        titles=corpus.titles,
        hidden=corpus.hidden,
        attributes=corpus.attributes,
        listing=corpus.listing,
        vectors=vectors.codes,
        vector_steps=vectors.steps,
        rotation=vectors.rotation,
        history_vectors=_finite_array("history vectors", tables.history_vectors),
        bias=_finite_array("biases", tables.bias),
        clicks=graph.clicks(tables.trend.half_life).astype(np.float32),
        neighbour_starts=tables.neighbours.starts,
        neighbours=tables.neighbours.members,
        neighbour_weights=tables.neighbours.values.astype(np.float32),
    )


def _user_side(corpus: Corpus, predictor: Predictor) -> UserSide:
    places = corpus.rows.history_order()
    stored = corpus.rows.entries(places)
    stored = stored._replace(times=stored.times.clip(max=np.iinfo(np.uint32).max))
    entries: NDArray[Any] = np.empty(len(places), TRAINED_ENTRY)
    for name, values in zip(TRAINED_ENTRY.names or (), stored, strict=True):
        entries[name] = values
    starts = corpus.rows.users[places].searchsorted(np.arange(len(corpus.users) + 1))
    embeddings = _finite_array("user embeddings", predictor.user_table)
    return UserSide(corpus.users, starts, entries, corpus.erased_at, embeddings)


def _serving(
    corpus: Corpus,
    predictor: Predictor,
    users: UserSide,
    popular: tuple[float, float],
    launches: Launches,
) -> ServingConfig:
    model, graph, trend = predictor.model, predictor.graph, predictor.tables.trend
    goal = model.settings.goal_type(graph)
    return ServingConfig(
        max_neighbours=predictor.model.settings.max_neighbours,
        uses_dislikes=predictor.model.uses_dislikes,
        user_embedding_width=predictor.user_table.shape[1],
        positive_rating=corpus.positive_rating,
        event_labels=corpus.event_labels,
        float_items=corpus.float_items,
        event_types=list(graph.event_types),
        goal=None if goal is None else graph.event_types[goal],
        returning=list(itertools.compress(graph.event_types, model.returning)),
        in_order=model.in_order,
        baskets=model.in_order and graph.has_baskets,
        all_entries_stand=len(users.entries) == len(predictor.entries.items),
        cold_bias=_cold_bias(predictor.graph, predictor.tables.bias.cpu().numpy()),
        launches=launches,
        trend_weight=trend.weight,
        half_life=trend.half_life,
        popularity_floor=trend.floor,
        trained_until=float(predictor.graph.rows.times.max()),
        popular_scale=popular[0],
        popular_offset=popular[1],
    )


def _finite_array(name: str, tensor: Tensor) -> NDArray[Any]:
    require_finite(name, tensor)
    return np.ascontiguousarray(tensor.detach().cpu().numpy())


def _cold_bias(graph: Graph, bias: NDArray[np.float32]) -> float:
    """The bias for a new item is that of the least clicked items, which are the most like it."""
    clicks = graph.clicks()
    return float(np.median(bias[clicks <= np.quantile(clicks, 0.05)]))
