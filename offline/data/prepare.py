"""The KNI paper's preparation: as many sampled negatives as positives, split 6:2:2 at random."""

import csv
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...common.errors import InputError
from ..read.parsed import Column, Interactions, Triples

LabelledRows = NDArray[np.int64]
"""Shape (pairs, 3): the user's code, the item's code and the label."""


def write_splits(
    interactions: Interactions, triples: Triples | None, folder: Path, seed: int
) -> dict[Path, int]:
    """Writes the three splits and the graph. Returns each file's number of rows."""
    interactions, files = interactions.without_guests(), dict[str, dict[str, Column]]()
    for name, rows in make_splits(interactions, triples, seed).items():
        user, item, label = rows.T.astype(np.int32)
        files[name] = {
            "user": Column(interactions.user.values, user),
            "item": Column(interactions.item.values, item),
            "label": Column(["0", "1"], label),
        }
    if triples:
        files["kg"] = {"head": triples.head, "relation": triples.relation, "tail": triples.tail}
    paths = {name: folder / f"{name}.csv" for name in files}
    if taken := [path for path in paths.values() if path.exists()]:
        raise InputError(f"{taken[0]} exists already; remove it or choose another --out")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return {paths[name]: _write(paths[name], columns) for name, columns in files.items()}
    except OSError as error:
        raise InputError(
            f"cannot write to {folder} ({error.strerror}); choose another --out"
        ) from error


def make_splits(
    interactions: Interactions, triples: Triples | None, seed: int
) -> dict[str, LabelledRows]:
    """Returns train, valid and test. A user with no positive in train is left out of all three."""
    random = np.random.default_rng(seed)
    rows = random.permutation(_label_pairs(interactions, triples, random))
    train, valid, test = np.split(rows, [len(rows) * 6 // 10, len(rows) * 8 // 10])
    trained = train[train[:, 2] == 1, 0]
    splits = {
        name: part[np.isin(part[:, 0], trained)]
        for name, part in {"train": train, "valid": valid, "test": test}.items()
    }
    if not all(map(len, splits.values())):
        raise InputError(
            f"{int(rows[:, 2].sum()):,} positive pairs are too few to split three ways; "
            "give more data, or lower --positive-rating"
        )
    return splits


def _label_pairs(
    interactions: Interactions, triples: Triples | None, random: np.random.Generator
) -> LabelledRows:
    """Each user's positives, and as many negative samples from the items that they never saw."""
    user, item = interactions.user, interactions.item
    entities = {*triples.head.values, *triples.tail.values} if triples else set(item.values)
    pool = np.flatnonzero([name in entities for name in item.values])
    # Repeats add up. A pair that was seen but never positive stays as an explicit zero.
    history = csr_array(
        (interactions.positive.astype(np.int32), (user.codes, item.codes)),
        shape=(len(user.values), len(item.values)),
    )[:, pool]
    history.sort_indices()
    parts: list[LabelledRows] = []
    for code in range(len(user.values)):
        span = slice(history.indptr[code], history.indptr[code + 1])
        seen = history.indices[span]
        liked = seen[history.data[span] > 0]
        unseen = len(pool) - len(seen)
        ranks = random.choice(unseen, size=min(len(liked), unseen), replace=False)
        # The unseen item of rank r lies r places on, plus one for each seen item before it.
        drawn = ranks + np.searchsorted(seen - np.arange(len(seen)), ranks, side="right")
        items = pool[np.concatenate([liked, drawn])]
        labels = np.arange(len(items)) < len(liked)
        parts.append(np.column_stack([np.full(len(items), code), items, labels]))
    return np.concatenate(parts)


def _write(path: Path, columns: dict[str, Column]) -> int:
    cells = [np.array(column.values, dtype=object)[column.codes] for column in columns.values()]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*cells, strict=True))
    return len(cells[0])
