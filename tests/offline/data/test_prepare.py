import random
from collections import Counter

import numpy as np
import pytest

from kni.offline.data.prepare import make_splits, write_splits
from kni.offline.read import read_dataset


def ratings(seed):
    draw = random.Random(seed)
    return {
        (f"u{user}", f"i,{item}"): draw.randint(1, 5)
        for user in range(20)
        for item in draw.sample(range(120), 50)
    }


def as_log(rated):
    return "user;item;rating\n" + "".join(f"{u};{i};{r}\n" for (u, i), r in rated.items())


@pytest.mark.parametrize("seed", range(3))
def test_the_papers_protocol(seed, read):
    rated = ratings(seed)
    found = read(as_log(rated) * 2).interactions
    splits = make_splits(found, None, seed)
    labelled = [
        (found.user.values[user], found.item.values[item], label)
        for user, item, label in np.concatenate(list(splits.values()))
    ]
    positives = {(user, item) for user, item, label in labelled if label}
    negatives = {(user, item) for user, item, label in labelled if not label}
    assert positives == {pair for pair, rating in rated.items() if rating >= 4}
    assert not negatives & rated.keys()
    assert Counter(user for user, _ in negatives) == Counter(user for user, _ in positives)
    assert len(labelled) == 2 * len(positives)
    shares = [len(part) / len(labelled) for part in splits.values()]
    assert shares == pytest.approx([0.6, 0.2, 0.2], abs=0.002)


def test_every_user_has_a_training_positive(read):
    found = read("".join(f"u{n},i{n}\n" for n in range(200))).interactions
    splits = make_splits(found, None, 0)
    trained = {user for user, _, label in splits["train"] if label}
    assert {user for part in splits.values() for user in part[:, 0]} == trained
    assert 100 < len(trained) < 140


def test_files_are_repeatable_and_hold_only_the_graphs_items(read, rows, tmp_path, refusal):
    dataset = read(as_log(ratings(0)), kg="".join(f"i,{n};by;Ann\n" for n in range(60)))

    def prepare(folder, seed):
        written = write_splits(dataset.interactions, dataset.triples, tmp_path / folder, seed)
        return {path.name: path.read_text() for path in written}

    assert prepare("a", 1) == prepare("b", 1) != prepare("c", 2)
    again = read_dataset(["a/train.csv"], kg="a/kg.csv")
    assert rows(again.triples) == rows(dataset.triples)
    assert set(again.interactions.item.values) <= set(dataset.triples.head.values)
    assert "train.csv exists already" in refusal(prepare, "a", 1)


def test_too_little_to_split(read, refusal):
    assert "too few to split" in refusal(make_splits, read("u,a\n").interactions, None, 0)
