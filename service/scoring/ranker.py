"""The ranker: a click rate from the model's score, the counts of impressions and the context."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.context import Context, context_codes, first_codes
from ...common.impressions import (
    CLICKS_COUNT_FOR,
    IMPRESSION,
    MAX_IMPRESSIONS,
    Counts,
    UserImpressions,
    click_features,
)
from ...store.store import UserRecords
from ..catalogue.impressions import ItemImpressions
from ..release.loaded import LoadedRelease

_PAIRS_PER_RUN = 2048
_REPLAY_AGE = 86_400.0


class Pairs(NamedTuple):
    """Each field has an entry for each pair of a row and an item."""

    rows: NDArray[np.intp]
    items: NDArray[np.integer]
    """Positions in the catalogue, or -1."""
    hashes: NDArray[np.uint64]
    codes: NDArray[np.int64]
    """[pairs, fields]: the context, from `Ranker.codes`."""
    scores: NDArray[np.floating]
    """The model's logit, or only its personal part if the ranker has counts of its own."""
    personal: NDArray[np.intp]
    """1 if the user has likes, and else 0."""


class Ranker:
    """A release's ranker, for a batch of users. Each of `records` is a row."""

    def __init__(self, loaded: LoadedRelease, records: Sequence[UserRecords]) -> None:
        assert loaded.manifest.ranker
        self._loaded, self._config = loaded, loaded.manifest.ranker
        self._attributes = sum(field.source == "user" for field in self._config.fields)
        start = loaded.manifest.serving.user_embedding_width * np.dtype(np.float32).itemsize
        size = self._attributes * np.dtype(np.int16).itemsize
        profiles = [
            user.trained.profile[start:] if user.trained else bytes(size) for user in records
        ]
        codes = np.frombuffer(b"".join(profile[:size] for profile in profiles), np.int16)
        self._user_codes = codes.reshape(len(records), self._attributes)
        self._time = time.time()
        if counted := loaded.impressions:
            live = [user.impressions for user in records]
            self._impressions = _merged(live, [profile[size:] for profile in profiles], counted)
            # Events that are dated long ago are being replayed, so their hour is the present one.
            if counted.cutoff < counted.now < self._time - _REPLAY_AGE:
                self._time = counted.now

    def codes(self, contexts: Sequence[Context]) -> NDArray[np.int64]:
        """[contexts, fields]."""
        fields = self._config.fields
        codes = [context_codes(fields, context, self._time) for context in contexts]
        return np.array(codes, np.int64).reshape(len(contexts), len(fields))

    def logits(self, pairs: Pairs) -> NDArray[np.float64]:
        codes = pairs.codes
        if self._attributes:
            given = codes[:, -self._attributes :]
            stored = np.where(given > 0, given, self._user_codes[pairs.rows])
            codes = np.concatenate([codes[:, : -self._attributes], stored], axis=1)
        return self._run(self.features(pairs), pairs._replace(codes=codes))

    def features(self, pairs: Pairs) -> NDArray[np.float32]:
        """[pairs, features], with no columns if the ranker reads no counts."""
        if not (counted := self._loaded.impressions):
            return np.empty((len(pairs.rows), 0), np.float32)
        return self._features(counted.counts(pairs.hashes), self._impressions, pairs)

    def steps(self, pair: Pairs) -> list[float]:
        """One pair's logit with nothing known, and then as each source is added.

        In turn, they are the item's counts, the user's impressions, the context and the score.
        """
        blank = pair._replace(codes=np.zeros_like(pair.codes), scores=np.zeros(1))
        features = [self.features(pair)] * 3
        if counted := self._loaded.impressions:
            counts, shown = counted.counts(pair.hashes), self._impressions
            stranger = _merged([b""] * shown.users, [b""] * shown.users, counted)
            new_item = counts._replace(item=0 * counts.item, ages=0 * counts.ages)
            features[:2] = (self._features(known, stranger, pair) for known in (new_item, counts))
        logits = [self._run(part, blank) for part in features]
        logits += self.logits(pair._replace(scores=blank.scores)), self.logits(pair)
        return np.concatenate(logits).tolist()

    def _features(
        self, counts: Counts, shown: UserImpressions, pairs: Pairs
    ) -> NDArray[np.float32]:
        assert self._config.usual
        items = pairs.hashes.astype(np.uint32)
        return click_features(counts, shown, pairs.rows, items, self._config.usual)

    def _run(self, features: NDArray[np.float32], pairs: Pairs) -> NDArray[np.float64]:
        side, items = self._loaded.side, pairs.items
        assert side.affinity_rows is not None
        assert side.affinities is not None
        is_trained = (items >= 0) & (items < len(side.affinity_rows))
        starts = side.affinity_rows[items * is_trained] * is_trained * side.affinities.shape[1]
        cells = starts[:, None] + (pairs.codes + first_codes(self._config.fields))
        inputs = {
            "features": features,
            "codes": pairs.codes,
            "score": pairs.scores.astype(np.float32),
            "affinities": side.affinities.take(cells),
            "personal": pairs.personal,
        }
        logits = np.empty(len(items))
        for start in range(0, len(items), _PAIRS_PER_RUN):
            part = slice(start, start + _PAIRS_PER_RUN)
            logits[part] = self._loaded.run_ranker({name: a[part] for name, a in inputs.items()})
        return logits + (self._loaded.impressions.drift if self._loaded.impressions else 0)


def _merged(
    live: Sequence[bytes], trained: Sequence[bytes], counted: ItemImpressions
) -> UserImpressions:
    """Each user's latest impressions. The live ones up to the cutoff are among the trained."""
    blobs = [blob for pair in zip(live, trained, strict=True) for blob in pair]
    stored: NDArray[Any] = np.frombuffer(b"".join(blobs), IMPRESSION)
    parts = np.arange(len(blobs)).repeat([len(blob) // IMPRESSION.itemsize for blob in blobs])
    times, clicked, is_trained = stored["time"].copy(), stored["clicked"], (parts & 1).astype(bool)
    counts = ~clicked | (times <= counted.last_skip + CLICKS_COUNT_FOR)
    kept = (is_trained | (counts & (times > counted.cutoff))).nonzero()[0]
    owners = parts[kept] >> 1
    firsts = owners.searchsorted(np.arange(len(live)))
    recent = np.arange(len(kept)) - firsts[owners] < MAX_IMPRESSIONS
    kept, owners = kept[recent], owners[recent]
    ages = (counted.now - times - counted.silence * is_trained)[kept].clip(min=0)
    return UserImpressions(len(live), owners, stored["item"][kept], ages, clicked[kept])
