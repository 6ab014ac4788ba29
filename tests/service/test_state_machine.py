"""Random runs of a store's whole life, checked against a plain model of the rules.

One replica runs from the start, another restarts now and then, and a fresh one starts after every
step. All three must give the same replies, and those must be what the model expects. Releases are
really trained, on a log and on the archive. One user's rows in the log are dated in the future.
"""

import itertools
import math
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from kni.service.requests import History, Recommend, Score
from kni.service.store_engine import engine_on
from kni.store import archive
from kni.store.formats import id_hashes
from kni.store.live import records
from kni.store.live.item_change import ItemChange
from kni.store.store import Store
from support.client import items_of
from support.stored import change, event
from support.training import train, write_csv

LOGGED = [f"p{number}" for number in range(8)]
ITEMS = [*LOGGED[:4], "listed", "new1", "new2"]
TITLES = {item: f"Title of {item}" for item in [*LOGGED, "listed"]}
AHEAD = "u1"
USERS = ["u0", "u1", "u2", "visitor1", "visitor2"]
LOG = {f"u{n}": [LOGGED[(n + step) % 8] for step in range(3)] for n in range(12)}

users, items = st.sampled_from(USERS), st.sampled_from(ITEMS)
FEEDBACK = {
    "click": {},
    "impression": {"label": 0},
    "5 stars": {"label": None, "rating": 5.0},
    "1 star": {"label": None, "rating": 1.0},
}


@dataclass
class ModelRelease:
    id: str
    age: int
    file: dict
    """The title of each item in its items file."""
    clicked: set
    changes_learned: int | None
    """How many changes to counts its log covers. It is None if the latest were by erased users,
    because the log then ends among counts whose times compaction may have rounded."""


@dataclass
class Put:
    value: object
    until: float = math.inf
    """The age of the first release whose items file overrides it."""


class Model:
    """The rules as the docs state them, with no store, no clock and no arrays."""

    def __init__(self):
        self.feedback = {user: dict.fromkeys(LOG.get(user, ()), True) for user in USERS}
        self.events, self.event_ids, self.count_changes = [], set(), []
        self.file, self.touched, self.titles, self.hidden = dict(TITLES), {}, {}, set()
        self.live, self.were_live, self.newest = None, [], None

    def event(self, user, item, kind, event_id):
        """Returns whether it is stored."""
        if event_id and (user, event_id) in self.event_ids:
            return False
        self.event_ids.add((user, event_id))
        if kind != "impression":
            before = self.feedback[user].pop(item, False)
            self.feedback[user][item] = after = kind != "1 star"
            self.count_changes.append((item, after - before))
        self.events.append((user, item, len(self.count_changes)))
        return True

    def erase(self, user):
        self.feedback[user] = {}
        self.events = [one for one in self.events if one[0] != user]

    def put(self, item, title, hidden):
        self.touched[item] = Put(True)
        if title is not None:
            self.titles[item] = Put(title)
        if hidden is not None:
            (self.hidden.add if hidden else self.hidden.discard)(item)

    def undo(self, item):
        self.touched.pop(item, None)
        self.titles.pop(item, None)
        self.hidden.discard(item)

    def publish(self, release_id):
        age, before = (self.newest.age + 1, self.newest.file) if self.newest else (0, self.file)
        for item in ITEMS:
            dropped = item in before and item not in self.file
            lost = [self.touched.get(item)] * dropped
            lost += [self.titles.get(item)] * (before.get(item) != self.file.get(item))
            for put in filter(None, lost):
                put.until = min(put.until, age)
        clicked = {*LOGGED, *(item for _, item, _ in self.events)}
        learned = len(self.count_changes)
        if learned != (self.events[-1][2] if self.events else 0):
            learned = None
        self.were_live += [self.live] if self.live else []
        self.live = self.newest = ModelRelease(release_id, age, dict(self.file), clicked, learned)

    def standing(self, puts):
        return {item: put.value for item, put in puts.items() if self.live.age < put.until}

    def known(self):
        return {*self.live.file, *self.live.clicked, *self.standing(self.touched)}

    def title(self, item):
        return (self.live.file | self.standing(self.titles)).get(item)

    def live_likes(self):
        totals = Counter()
        for item, likes in self.count_changes[self.live.changes_learned :]:
            totals[item] += likes
        return {item: likes for item, likes in totals.items() if likes}


class Life(RuleBasedStateMachine):
    def __init__(self, place, first_bundle):
        super().__init__()
        self.stack, self.restartable = ExitStack(), ExitStack()
        self.stack.push(self.restartable)
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.place, self.model, self.serial = place, Model(), itertools.count()
        self.trims = 0
        self.log, bundle = first_bundle
        self.store = self.stack.enter_context(Store(*place))
        self.model.publish(self.store.releases.publish(bundle).id)
        self.old = self.stack.enter_context(self.replica())
        self.restart()

    def teardown(self):
        self.stack.close()

    @contextmanager
    def replica(self):
        with Store(*self.place) as store, engine_on(store, "cpu") as engine:
            yield engine

    @rule()
    def restart(self):
        self.restartable.close()
        self.other = self.restartable.enter_context(self.replica())

    @rule(
        batch=st.lists(
            st.tuples(
                users,
                items,
                st.sampled_from(list(FEEDBACK)),
                st.sampled_from([None, None, "a", "b"]),
            ),
            min_size=1,
            max_size=8,
        ),
        to_old=st.booleans(),
    )
    def events(self, batch, to_old):
        engine, now = self.old if to_old else self.other, self.store.now()
        batch = [(*one, event_id and f"{event_id}{self.trims}") for *one, event_id in batch]
        stored, _ = engine.record(
            [
                event(user, item, id=event_id, timestamp=now, received=now, **FEEDBACK[kind])
                for user, item, kind, event_id in batch
            ]
        )
        engine.flush_usage()
        assert stored == sum(self.model.event(*one) for one in batch)

    @rule(
        item=items,
        title=st.sampled_from([None, "A", "B"]),
        hidden=st.sampled_from([None, True, False]),
    )
    def put(self, item, title, hidden):
        self.store.change_items([change(item, title, hidden=hidden)])
        self.model.put(item, title, hidden)

    @rule(item=items)
    def undo(self, item):
        self.store.change_items([ItemChange.undo(item, self.store.now())])
        self.model.undo(item)

    @rule(edits=st.dictionaries(items, st.sampled_from([None, "A", "C"]), min_size=1, max_size=4))
    def edit_items_file(self, edits):
        self.model.file = {k: v for k, v in (self.model.file | edits).items() if v}

    @rule(user=users)
    def erase(self, user):
        self.store.erase(user)
        self.model.erase(user)

    @rule(keep=st.sampled_from([1, 3]))
    def train_and_publish(self, keep):
        self.archive(trim=False)
        out = self.folder / f"bundle-{next(self.serial)}"
        listed = write_csv(self.folder / "items.csv", "item,title", self.model.file.items())
        bundle = train(out, self.log, self.folder / "archive", items=listed, dim=4, epochs=1)
        release = self.store.releases.publish(bundle, force=True, keep=keep)
        self.model.publish(release.id)
        self.prune(keep)

    @rule(keep=st.sampled_from([1, 3]))
    def prune(self, keep):
        self.store.releases.prune(keep)
        kept = self.store.releases.pointer().releases
        self.model.were_live = [release for release in self.model.were_live if release.id in kept]

    @precondition(lambda self: self.model.were_live)
    @rule()
    def rollback(self):
        self.store.releases.rollback()
        self.model.live = self.model.were_live.pop()

    @rule(trim=st.just(True))
    def archive(self, trim):
        time.sleep(0.002)  # Files are named by the millisecond.
        archive.archive(self.store, self.folder / "archive", 0 if trim else None)
        self.trims += trim  # A trimmed event's id is forgotten, so later events use new ids.

    @rule()
    def compact(self):
        self.store.catalogue.compact()
        self.store.counts.compact()

    @invariant()
    def replicas_agree_with_each_other_and_with_the_model(self):
        requests = [Recommend(user, 20) for user in USERS] + [History(user, 20) for user in USERS]
        self.old.refresh()
        self.other.refresh()
        with self.replica() as fresh:
            replies, scores = fresh.ask(requests), fresh.ask([Score(["u0"], ITEMS)])[0]["scores"]
            rows, cutoff = fresh._counts.rows, fresh.loaded.manifest.cutoff
        for engine in (self.old, self.other):
            assert engine.ask(requests) == replies
            assert engine.ask([Score(["u0"], ITEMS)])[0]["scores"].tolist() == scores.tolist()

        model, known = self.model, self.model.known()
        visible = known - model.hidden
        for user, listed, history in zip(USERS, replies, replies[len(USERS) :], strict=False):
            feedback = model.feedback[user]
            assert listed["release"] == model.live.id
            assert set(items_of(listed)) == visible - feedback.keys()
            likes = any(liked for item, liked in feedback.items() if item in known)
            assert listed["source"] == ("personal" if likes else "popular")
            served = [(entry["item"], entry["liked"]) for entry in history["items"]]
            expected = [pair for pair in reversed(feedback.items()) if pair[0] in visible]
            assert dict(served) == dict(expected)
            # Nothing says where a wrongly dated row belongs among events on other items.
            assert served == expected or user == AHEAD
            for entry in listed["items"]:
                assert entry["title"] == model.title(entry["item"])

        if model.live.changes_learned is None:
            return
        rows = rows[rows["changed"] > cutoff]
        totals = {
            i: int(rows["likes"][rows["hash"] == h].sum())
            for i, h in zip(ITEMS, id_hashes(ITEMS), strict=True)
        }
        assert {item: likes for item, likes in totals.items() if likes} == model.live_likes()


@pytest.fixture(scope="module")
def first_bundle(tmp_path_factory):
    folder, now = tmp_path_factory.mktemp("life"), time.time()
    rows = [
        (user, item, int(now + (8 * 3600 if user == AHEAD else -86_400) + 100 * number + step))
        for number, (user, own) in enumerate(LOG.items())
        for step, item in enumerate(own)
    ]
    log = write_csv(folder / "log.csv", "user,item,timestamp", rows)
    listed = write_csv(folder / "items.csv", "item,title", TITLES.items())
    return log, train(folder / "bundle", log, items=listed, dim=4, epochs=1)


@pytest.mark.parametrize("kind", ["redis", "sqlite"])
def test_replicas_agree_with_each_other_and_with_the_rules(
    kind, new_store, first_bundle, monkeypatch
):
    # These let a short run fill pages, trim events and prune releases.
    monkeypatch.setattr(records, "_PAGE_BYTES", 2 * records.LIVE_ENTRY.itemsize)
    monkeypatch.setattr(archive, "_OVERLAP_SECONDS", 0)
    monkeypatch.setattr("kni.store.releases.registry._UNUSED_AFTER_SECONDS", -1)
    run_state_machine_as_test(
        lambda: Life(new_store(kind), first_bundle),
        settings=settings(max_examples=5, stateful_step_count=30, phases=[Phase.generate]),
    )
