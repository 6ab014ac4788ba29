"""A batch that is split into pieces gets the replies that it would get whole."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kni.common.errors import KniError
from kni.service import batch_splitting as pieces
from kni.service.requests import Recommend, Score, Similar
from kni.service.store_engine import engine_on
from kni.store.store import Store

USERS = st.sampled_from([f"u{number}" for number in range(1, 40)] + ["nobody", "stranger"])
ITEMS = st.sampled_from(["p1", "p2", "p3", "p4", "gone", "missing"])
PAIRS = st.lists(st.tuples(USERS, ITEMS), max_size=60)
REQUESTS = st.one_of(
    st.builds(Recommend, USERS, history=st.lists(ITEMS, max_size=2)),
    st.builds(Similar, ITEMS),
    st.builds(Score, st.tuples(USERS), st.lists(ITEMS, max_size=5)),
    PAIRS.map(lambda pairs: Score([user for user, _ in pairs], [item for _, item in pairs])),
)


@pytest.fixture(scope="module")
def engine(new_store, shop_bundle, other_bundle):
    """It has a canary, to which a piece of a `Score` must not stray."""
    with Store(*new_store("sqlite")) as store:
        store.releases.publish(shop_bundle)
        store.releases.publish(other_bundle, canary_percent=50)
        with engine_on(store, "cpu") as engine:
            yield engine


def plain(replies):
    return [repr(reply) if isinstance(reply, KniError) else reply for reply in replies]


@given(requests=st.lists(REQUESTS, min_size=1, max_size=6), max_bytes=st.integers(0, 1000))
def test_splitting_changes_no_reply(engine, requests, max_bytes):
    whole = engine.answer(requests)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "MAX_RECORD_BYTES", max_bytes)
        np.testing.assert_equal(plain(engine.answer(requests)), plain(whole))


def test_no_read_is_of_more_than_a_piece(engine, monkeypatch):
    sizes, read = [], engine.store.read
    monkeypatch.setattr(
        engine.store,
        "read",
        lambda release, users: sizes.append(len(users)) or read(release, users),
    )
    users = [f"u{number}" for number in range(1, 1001)]
    scores, *lists = engine.ask([Score(users, ["p1"] * 1000), *map(Recommend, users)])
    assert scores["unknown_users"] == users[600:]
    assert [reply["user"] for reply in lists] == users
    assert max(sizes) == pieces.MAX_USERS
    assert sum(sizes) == 2000
