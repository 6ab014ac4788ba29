"""A release in a replica's memory, as it stands at one moment."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ...common.cache import Cache
from ...common.head_inputs import (
    RERANK_DEPTH,
    ItemNeighbourhoods,
    NeighbourLists,
    build_inputs,
)
from ...common.histories import UserNeighbourhoods
from ...common.iterables import paged
from ...common.own_items import TRAITS, OwnItems, RepeatTerms
from ...store.bundle.items import ItemSide
from ...store.bundle.manifest import Manifest
from ...store.live.counts import CountTable
from ...store.live.item_change import ItemChange
from ..catalogue.impressions import ItemImpressions
from ..catalogue.items import Catalogue
from ..catalogue.launches import item_biases
from ..catalogue.popularity import Popularity
from ..catalogue.titles import TitleSearch
from ..runtime import Runtime
from ..search.exact import ExactSearch
from ..search.gpu import GpuSearch
from ..search.mask import Mask
from .event_types import EventTypes
from .popular_items import PopularItems, highest

if TYPE_CHECKING:
    from ..search.ann import AnnIndex

_CHANGES_PER_STEP = 10_000
_MAX_RISING = 128
_MIN_RISE = 0.1
_ZERO_VECTOR = np.float32(1e-20)
_RULED_OUT = np.float32(-np.inf)


class ReleaseSource(Protocol):
    """A release in a store, or a bundle."""

    id: str

    @property
    def manifest(self) -> Manifest: ...

    def nodes(self, nodes: Sequence[int]) -> NDArray[np.float32]: ...


class LoadedRelease:
    """It is immutable. Catalogue changes and live clicks give a copy that shares the big tables."""

    def __init__(self, release: ReleaseSource, side: ItemSide, runtime: Runtime) -> None:
        self.release = release
        self.manifest = release.manifest
        self.side = side
        self.neighbours = NeighbourLists(
            side.neighbour_starts,
            side.neighbours,
            side.neighbour_weights,
            width=int(np.diff(side.neighbour_starts).max()),
        )
        self._head = runtime.head(side.head)
        self._reranker = runtime.head(side.reranker) if side.reranker else None
        self._repeat_head = runtime.head(side.repeat_head) if side.repeat_head else None
        self._explainer = runtime.head(side.explainer) if side.explainer else None
        self._ranker = runtime.head(side.ranker) if side.ranker else None
        counts = side.impressions
        self.impressions = (
            None if counts is None else ItemImpressions(counts, self.manifest, release.id)
        )
        self.event_types = EventTypes(self.manifest.serving)
        self.title_search = TitleSearch()
        """Every copy shares it, and it follows the catalogue by itself."""
        self.catalogue = Catalogue(side, self.manifest.items_as_of, self.manifest.text_model)
        self.version = 0
        """The position in the catalogue log up to which the changes are applied."""
        if self.manifest.serving.float_items:
            self.catalogue.id_index = self.catalogue.id_index.with_floats(side.ids)
        self.search = ExactSearch(side.vectors, runtime.threads)
        on_gpu = runtime.device == "cuda"
        self.gpu = GpuSearch(runtime, side.vectors) if on_gpu else None
        self.index = None if on_gpu else _open_index(side, self.manifest, runtime)
        self.rerank_depth = 0
        """How many items at a time a second stage or a ranker reorders, or 0 with neither."""
        if side.reranker or side.ranker:
            self.rerank_depth = (
                int(self.index.places(RERANK_DEPTH, 1)) if self.index else RERANK_DEPTH
            )
        self._popularity = self.popularity_from(CountTable().rows)
        # Each cache lasts until something that it depends on changes.
        self._masks, self._by_vectors = Cache(), Cache()
        self._by_bias, self._by_popularity = Cache(), Cache()
        self.bias = self._biases()
        """[2, items]: row 0 for users with no likes, row 1 for the others."""
        self._trained_bias = self.bias[1]

    def with_changes(self, changes: Iterable[ItemChange], version: int) -> "LoadedRelease":
        """Apply any number of changes, of which only a few are in memory at a time."""
        old = new = self.catalogue
        for page in paged(changes, _CHANGES_PER_STEP):
            new = new.changed(page)
        changed = copy.copy(self)
        changed.catalogue, changed.version = new, version
        changed._masks = Cache()
        if new.vectors is not old.vectors:
            count, moved = len(new) - new.trained_size, new.vectors.differences(old.vectors)
            changed.search = self.search.with_added(count, new.vectors.added, moved)
        if new.vectors is not old.vectors or new.visible is not old.visible:
            changed._by_vectors = Cache()
        launches_differ = new.launches is not old.launches or new.launched is not old.launched
        if launches_differ or new.visible is not old.visible:
            changed.bias, changed._by_bias = changed._biases(), Cache()
        return changed

    def popularity_from(self, counts: NDArray[Any]) -> Popularity:
        """This release's popularity under an array of COUNT_ROW."""
        return Popularity(self.side.clicks, self.manifest, self.catalogue.id_index, counts)

    def with_popularity(self, popularity: Popularity) -> "LoadedRelease":
        changed = copy.copy(self)
        changed._popularity = popularity
        changed.bias, changed._by_bias, changed._by_popularity = changed._biases(), Cache(), Cache()
        return changed

    def with_impressions(self, impressions: ItemImpressions) -> "LoadedRelease":
        changed = copy.copy(self)
        changed.impressions = impressions
        return changed

    def run_ranker(self, inputs: Mapping[str, NDArray[Any]]) -> NDArray[np.float32]:
        assert self._ranker
        return self._ranker.run(inputs)["logit"]

    def run_head(self, users: UserNeighbourhoods) -> dict[str, NDArray[Any]]:
        """The head's outputs: at least `query` [users, dim], `scale` and `offset` [users]."""
        return self._head.run(build_inputs(self.manifest.head.inputs, users))

    def run_explainer(self, user: UserNeighbourhoods) -> NDArray[np.float32]:
        """[slots + 1, dim]: one user's query by neighbour, and then the rest of it."""
        assert self._explainer
        return self._explainer.run(build_inputs(self.manifest.head.inputs, user))["terms"]

    def run_repeat_head(self, own: OwnItems) -> RepeatTerms:
        assert self._repeat_head
        traits = self.catalogue.history_vectors.columns(own.items, slice(-TRAITS, None))
        return RepeatTerms(**self._repeat_head.run({"features": own.features, "traits": traits}))

    def run_reranker(
        self, users: UserNeighbourhoods, items: ItemNeighbourhoods
    ) -> dict[str, NDArray[Any]]:
        """The second stage's outputs, with one item for each user: at least `logit` [pairs]."""
        assert self._reranker
        assert self.manifest.reranker
        return self._reranker.run(build_inputs(self.manifest.reranker.inputs, users, items))

    def item_neighbourhoods(self, items: NDArray[np.integer]) -> ItemNeighbourhoods:
        """The neighbours of [items], with their vectors from one read of the store."""
        added_vectors = self.catalogue.vectors.__getitem__
        return ItemNeighbourhoods(self.neighbours, items, self.release.nodes, added_vectors)

    def eligible(self, filters: tuple[str, ...]) -> Mask:
        """The visible items that pass the filters."""

        def make() -> Mask:
            matching = self.catalogue.attributes.matching(filters, len(self.catalogue))
            return Mask(matching & self.catalogue.visible)

        return self._masks.get(filters, make)

    def masks(self, filters: Sequence[tuple[str, ...]]) -> list[Mask | None]:
        """A mask for each query, or None if it has no filter. The bias rules out hidden items."""
        distinct = {wanted: self.eligible(wanted) for wanted in set(filters) if wanted}
        return [distinct.get(wanted) for wanted in filters]

    def search_bias(self, personal: bool) -> NDArray[np.float32]:
        """The bias, with minus infinity for each hidden item."""
        bias, visible = self.bias[int(personal)], self.catalogue.visible
        return self._by_bias.get(personal, lambda: np.where(visible, bias, _RULED_OUT))

    def inverse_norms(self) -> NDArray[np.float32]:
        """[items]. It is almost zero for an item whose vector is zero."""

        def make() -> NDArray[np.float32]:
            norms = self.catalogue.vectors.norms()
            return np.divide(1, norms, out=np.full_like(norms, _ZERO_VECTOR), where=norms > 0)

        return self._by_vectors.get("inverse norms", make)

    def cosine_bias(self) -> NDArray[np.float32]:
        """[items]: zero for visible items with a nonzero vector, and minus infinity otherwise."""

        def make() -> NDArray[np.float32]:
            comparable = self.catalogue.visible & (self.inverse_norms() > _ZERO_VECTOR)
            return np.where(comparable, np.float32(0), _RULED_OUT)

        return self._by_vectors.get("cosine bias", make)

    def most_popular(self, filters: tuple[str, ...]) -> NDArray[np.intp]:
        """The most popular items that pass the filters, best first."""
        popular = self._by_popularity.get(filters, lambda: PopularItems(len(self.catalogue)))
        return popular.among(self.eligible(filters), self.bias[0])

    def rising(self) -> NDArray[np.intp]:
        """The trained items whose bias live clicks or a launch have raised most."""

        def make() -> NDArray[np.intp]:
            gains = self.bias[1, : len(self._trained_bias)] - self._trained_bias
            return highest(np.where(gains > _MIN_RISE, gains, -np.inf), _MAX_RISING)

        return self._by_bias.get("rising", make)

    def _biases(self) -> NDArray[np.float32]:
        return item_biases(self.side.bias, self.catalogue, self._popularity, self.manifest.serving)


def _open_index(side: ItemSide, manifest: Manifest, runtime: Runtime) -> "AnnIndex | None":
    if side.index is None or manifest.index is None:
        return None
    from ..search.ann import AnnIndex  # FAISS is slow to import, and most catalogues never need it.

    return AnnIndex(side.index, manifest.index.probes, runtime.threads)
