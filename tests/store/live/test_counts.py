"""The shared counts stay bounded, and keep what each release needs of them."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kni.store.live import counts
from kni.store.live.counts import COUNT_ROW, CountTable, compacted

NOW = 1_800_000_000.0
_times = st.floats(0, 26).map(lambda doublings: NOW - 2**doublings)


def totals(rows, cutoff):
    found = Counter()
    for item, time, changed, likes in rows.tolist():
        if changed > cutoff:
            found[item, time > cutoff] += likes
    return {key: total for key, total in found.items() if total}


def likes_at(times, items):
    return np.array([(item, t, t, 1) for item, t in zip(items, times, strict=True)], COUNT_ROW)


@given(
    st.lists(st.tuples(st.integers(0, 3), _times, _times, st.sampled_from([1, -1])), max_size=60),
    st.lists(_times, min_size=1, max_size=3),
)
def test_compaction_keeps_the_totals_on_each_side_of_every_cutoff(changes, cutoffs):
    rows = np.array([(item, min(a, b), max(a, b), n) for item, a, b, n in changes], COUNT_ROW)
    twice = compacted(compacted(rows, cutoffs), cutoffs)
    for cutoff in cutoffs:
        assert totals(twice, cutoff) == totals(rows, cutoff)


def test_repeated_compaction_keeps_decayed_counts_at_any_half_life():
    rng, rows, kept = np.random.default_rng(0), likes_at([], []), likes_at([], [])
    for day in range(30, 0, -1):
        new = likes_at(NOW - 86_400 * (day - rng.random(2000)), rng.integers(5, size=2000))
        rows, kept = np.concatenate([rows, new]), compacted(np.concatenate([kept, new]), [])
    assert len(kept) < len(rows) / 50
    for half_life in (3600, 86_400, 30 * 86_400):
        exact, rounded = (
            np.bincount(r["hash"].astype(int), r["likes"] * np.exp2((r["time"] - NOW) / half_life))
            for r in (rows, kept)
        )
        np.testing.assert_allclose(rounded, exact, rtol=0.02)


def test_the_table_is_bounded_and_keeps_what_matters_most(monkeypatch):
    monkeypatch.setattr(counts, "MAX_ROWS", 100)
    rows = likes_at(NOW - np.r_[np.arange(1000) * 1000, [5e5] * 900], [*range(1000), *[7777] * 900])
    kept = compacted(rows, [])
    assert len(kept) == 100
    assert {0, 1, 7777} <= set(kept["hash"].tolist())


def test_every_reader_holds_the_same_rows_whenever_it_started(store):
    running = store.counts.latest(CountTable())
    for step in range(12):
        store.counts.append([(n % 3, 1e9 + step * n, 1e9 + step * n, 1) for n in range(50)])
        if step % 4 == 3:
            store.counts.compact()
        running = store.counts.latest(running)
        assert running.rows.tolist() == store.counts.latest(CountTable()).rows.tolist()
        assert store.counts.latest(running) is running
    assert running.rows["likes"].sum() == 12 * 50 > len(running.rows)
