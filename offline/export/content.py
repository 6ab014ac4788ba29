"""Fits the content model: a ridge regression from the trained items' features to their tables."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from ...model.data.ragged import Ragged
from ...model.predictor import Predictor
from ...store.bundle.content import READY_MADE, TEXT_MODEL, Content, Features, fact_keys, unit_rows
from ..data.corpus import Corpus

_MAX_ITEMS = 40_000
_MAX_FEATURES = 80_000
_PENALTY, _BIAS_PENALTY = 1.0, 3.0
_ITERATIONS = 12
_ITEMS_PER_STEP = 512
# An item with this many likes counts about half, since its vector is still partly noise.
_HALF_TRUSTED_AT = 3


class ItemFeatures:
    """The features of the trained items, as the service builds them for a new one."""

    def __init__(self, corpus: Corpus, predictor: Predictor) -> None:
        graph, tables = corpus.graph, predictor.tables
        # Where words are no neighbours, their numbers follow those of all that can be.
        self.first_word = tables.first_word or graph.first_user + graph.users
        self.words, self._embeddings = corpus.content.vocabulary, corpus.content.embeddings
        facts: list[tuple[str, str]] = []
        owners, numbers = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
        for name, attribute in corpus.attributes.items():
            # An attribute that the graph has no use for, such as a code, would be only noise.
            if (attribute.nodes >= 0).any():
                owners += attribute.items, attribute.items
                numbers += (
                    np.full(len(attribute.items), len(facts)),
                    len(facts) + 1 + attribute.codes,
                )
                facts += ((name, value) for value in ["", *attribute.values])
        keys, distinct = np.unique(fact_keys(facts), return_inverse=True)
        lists = Ragged.of_pairs(
            np.concatenate(owners), distinct[np.concatenate(numbers)], graph.items
        )
        self._lists = [(replace(lists, values=np.ones(len(lists.members), np.float32)), keys)]
        self._lists += [(graph.words, np.arange(len(self.words)))] if graph.words else []

    def of(self, items: NDArray[np.intp]) -> Features:
        """Those of some items, which are in order."""
        parts = [(lists.take(items), keys) for lists, keys in self._lists]
        owners = np.concatenate([lists.owners() for lists, _ in parts]).astype(np.intp)
        keys = np.concatenate([keys[lists.members] for lists, keys in parts])
        weights = np.concatenate([lists.values for lists, _ in parts])
        order, embeddings = owners.argsort(kind="stable"), dict[str, Any]()
        for name in self._embeddings.keys() & {TEXT_MODEL, READY_MADE}:
            have, values = self._embeddings[name]
            _, places, rows = np.intersect1d(items, have, return_indices=True)
            embeddings[name] = places, values[rows]
        embeddings = dict(sorted(embeddings.items()))
        return Features(len(items), owners[order], keys[order], weights[order], embeddings)


def fit_content(all_features: ItemFeatures, predictor: Predictor) -> Content:
    """Each kind of feature is fitted on its own, because a new item may have only one kind."""
    tables, likes = predictor.tables, predictor.graph.clicks()
    trust = ((likes + 0.5) / (likes + _HALF_TRUSTED_AT)).astype(np.float32)
    draws = np.random.default_rng(0).exponential(size=len(likes)) / trust
    items = np.sort(draws.argsort()[:_MAX_ITEMS])
    features, trust, dim = all_features.of(items), trust[items], tables.vectors.shape[1]
    parts = tables.vectors, tables.history_vectors, predictor.bias[:, None]
    chosen = predictor.model.tensor(items)
    targets = np.hstack([part[chosen].float().cpu().numpy() for part in parts])
    mean = np.append(trust @ targets[:, :-1] / trust.sum(), targets[:, -1].mean())
    targets -= mean

    keys, counts = np.unique(features.keys, return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MAX_FEATURES])
    kept = kept[counts[kept] < len(items)]  # What every item has says nothing about any.
    idf = np.where(keys[kept] < 0, 1, np.log1p(len(items) / counts[kept]))
    content = Content(
        words=all_features.words,
        first_word=all_features.first_word,
        keys=np.append(keys[kept], np.iinfo(np.int64).max),
        idf=np.append(idf, 0).astype(np.float32),
        rows=np.zeros((len(kept) + 1, len(mean)), np.float16),
        projections={
            name: _projection(unit_rows(values), targets[owners], trust[owners])
            for name, (owners, values) in features.embeddings.items()
            if len(owners)
        },
        mean=np.append(mean[:-1], 0).astype(np.float32),
        dim=dim,
        length=float(np.sqrt(trust @ np.square(targets[:, :dim]).sum(axis=1) / trust.sum())),
    )
    places, weights = content.weighted(features)
    inputs = csr_array((weights, (features.owners, places)), (len(items), len(content.keys)))
    first_word = int(content.keys.searchsorted(0))
    for kind in slice(first_word), slice(first_word, -1):
        part = csr_array(inputs[:, kind])
        content.rows[kind, :-1] = _ridge(part, targets[:, :-1], trust, _PENALTY)
        content.rows[kind, -1:] = _ridge(part, targets[:, -1:], np.ones_like(trust), _BIAS_PENALTY)
    return content


def _ridge(
    inputs: csr_array, targets: NDArray[np.float32], trust: NDArray[np.float32], penalty: float
) -> NDArray[Any]:
    """[features, columns]. All the columns are one system, so that each step is one product."""
    weighted = csr_array((inputs * trust[:, None]).T)
    wanted = weighted @ targets
    if not wanted.any():
        return wanted
    diagonal = ((weighted * inputs.T).sum(axis=1)[:, None] + penalty).astype(np.float32)

    def operator(product: Callable[[NDArray[Any]], NDArray[Any]]) -> Any:
        def flat(values: NDArray[np.float32]) -> NDArray[np.float32]:
            return product(values.reshape(wanted.shape)).ravel()

        return LinearOperator((wanted.size, wanted.size), matvec=flat, dtype=np.float32)

    normal = operator(lambda rows: weighted @ (inputs @ rows) + penalty * rows)
    scaling = operator(lambda rows: rows / diagonal)
    return cg(normal, wanted.ravel(), M=scaling, maxiter=_ITERATIONS)[0].reshape(wanted.shape)


def _projection(
    inputs: NDArray[np.float32], targets: NDArray[np.float32], trust: NDArray[np.float32]
) -> NDArray[np.float32]:
    """[columns, width + 1]. An embedding says nothing of the bias, which the others predict."""
    mean = trust @ inputs / trust.sum()
    scale = max(float(np.linalg.norm(inputs - mean, axis=1).mean()), 1e-3)
    centred = (inputs - mean) / scale
    weighted = centred.T * trust
    normal = weighted @ centred + _PENALTY * np.eye(len(mean))
    slopes = np.linalg.solve(normal, weighted @ targets) / scale
    slopes[:, -1] = 0
    return np.ascontiguousarray(np.vstack([slopes, -mean @ slopes]).T, np.float32)


def place_untrained(content: Content, features: ItemFeatures, predictor: Predictor) -> None:
    """An item that is in no row, or got no vector, is placed as a new one would be."""
    tables, tensor = predictor.tables, predictor.model.tensor
    _ = tables.neighbours  # These describe the vectors as they were trained.
    is_blank = ~tables.vectors.any(dim=1).cpu().numpy()
    untrained = np.flatnonzero(is_blank | (np.add(*predictor.graph.outcomes) == 0))
    dim, history = content.dim, tables.history_vectors[:, : content.dim]
    for items in np.array_split(untrained, len(untrained) // _ITEMS_PER_STEP + 1):
        rows = content.predict(features.of(items))[0]
        items, rows = (tensor(array[rows.any(axis=1)]) for array in (items, rows))
        tables.vectors[items] = rows[:, :dim]
        history[items] = rows[:, dim : dim + history.shape[1]].to(history)
