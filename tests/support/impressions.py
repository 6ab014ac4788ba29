"""A log of impressions whose true click rates are known.

Users u0 to u199 and items i0 to i29 each have one of three tastes. Items whose number ends in 9
suit phones, and those that end in 8 suit the young. Each skip of an item puts its user off it.
The site tends to put the items with low numbers first, where anything is clicked more.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from kni.offline.job import Inputs, run_training
from kni.offline.read import ReadOptions
from kni.offline.training.train import TrainConfig
from support.training import write_csv

START, SECONDS_APART, SLOTS = 1_700_000_000, 90, 5
ITEMS = [f"i{n}" for n in range(30)]
# The first ten items are shown highest, but the last ten are the best.
APPEAL = np.repeat([-0.3, -0.3, 0.5], 10)


class Impression(NamedTuple):
    user: str
    item: str
    label: int
    timestamp: int
    device: str
    position: int

    def event(self):
        fields = self._asdict()
        context = {name: fields.pop(name) for name in ("device", "position")}
        return fields | {"context": context}


def impressions(visits, seed=0, first_visit=0):
    rng, skips, rows = np.random.default_rng(seed), Counter(), []
    for visit in range(first_visit, first_visit + visits):
        user, device = rng.integers(200), rng.choice(["Phone", "desktop"])
        shown = rng.permutation(len(ITEMS))[:SLOTS]
        for position, item in enumerate(shown[np.argsort(shown + rng.normal(0, 8, SLOTS))]):
            logit = APPEAL[item] - 1.5 + 1.2 * (user % 3 == item % 3) - 0.3 * skips[user, item]
            logit += (device == "Phone") * (0.4 + 1.5 * (item % 10 == 9))
            logit += 1.5 * (user % 2 == 0 and item % 10 == 8)
            label = int(rng.random() < expit(logit) * 0.65**position)
            skips[user, item] += not label
            at = START + SECONDS_APART * visit
            rows.append(Impression(f"u{user}", ITEMS[item], label, at, str(device), position + 1))
    return rows


def train_ranker(folder, rows, start=None, **settings):
    """The users file also has `young` and `old`, who are in no row."""
    log = write_csv(folder / "log.csv", ",".join(Impression._fields), rows)
    ages = [(f"u{n}", 60 if n % 2 else 20) for n in range(200)] + [("young", 21), ("old", 65)]
    users = write_csv(folder / "users.csv", "user,age", ages)
    options = ReadOptions(context=("device", "position"))
    inputs = Inputs([str(log)], options=options, users=str(users))
    config = TrainConfig.of("kni", {"dim": 16, "order": False} | settings)
    return run_training(inputs, config, folder / "bundle", "cpu", start=start)
