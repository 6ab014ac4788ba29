"""Which entries of a history count, against the rules applied one event at a time."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kni.common.entries import Entries, distinct, merged_quantities, purchase_types, standing

VIEW, PURCHASE = 0, 1
PURCHASES = np.array([False, True])
ACTS = {
    "view": (True, VIEW, 1),
    "buy": (True, PURCHASE, 1),
    "buy 3": (True, PURCHASE, 3),
    "dislike": (False, VIEW, 1),
    "return 1": (False, VIEW, -1),
    "return 2": (False, VIEW, -2),
    "return": (False, VIEW, -math.inf),
}
logs = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 2), st.sampled_from(list(ACTS))))


def entries_of(rows):
    """From rows of item, time, liked, type, quantity and basket."""
    types = np.int32, np.float64, np.bool_, np.uint8, np.float32, np.uint32
    return Entries(*(np.array([row[n] for row in rows], kind) for n, kind in enumerate(types)))


def one_at_a_time(log):
    """The numbers of the events that stand, by user and item."""
    kept = {}
    for number, (user, item, act) in enumerate(log):
        own, (_, kind, quantity) = kept.setdefault((user, item), {}), ACTS[act]
        if quantity > 0:
            own[number] = quantity * (kind == PURCHASE)
            continue
        bought = [n for n in reversed(own) if own[n]]
        owed = own[bought[0]] if bought and quantity == -math.inf else -quantity
        for n in bought:
            taken = min(owed, own[n])
            own[n], owed = own[n] - taken, owed - taken
            if not own[n]:
                before = max((m for m in bought if m < n), default=-1)
                for m in [m for m in own if before < m <= n and log[m][2] != "dislike"]:
                    del own[m]
    for own in kept.values():
        dislikes = [n for n in own if log[n][2] == "dislike"]
        yield [n for n in own if n == max(own) or n > max(dislikes, default=-1)]


@pytest.mark.parametrize("repeats", [True, False])
@given(log=logs)
def test_returns_and_low_ratings_cancel_what_they_should(log, repeats):
    order = np.array(sorted(range(len(log)), key=lambda n: (log[n][0], -n)), int)
    users = np.array([log[n][0] for n in order], int)
    entries = entries_of([(log[n][1], n, *ACTS[log[n][2]], 0) for n in order])
    found = order[standing(users, entries, PURCHASES, repeats=repeats)]
    expected = [n for own in one_at_a_time(log) for n in (own if repeats else own[-1:])]
    assert sorted(found) == sorted(expected)


def test_only_the_same_event_in_the_same_minute_is_a_copy():
    first = (1, 600, True, VIEW, 1, 0)
    others = [
        (1, 660, True, VIEW, 1, 0),
        (2, 600, True, VIEW, 1, 0),
        (1, 600, True, PURCHASE, 1, 0),
        (1, 600, True, VIEW, 1, 7),
        (1, 600, False, VIEW, 1, 0),
        (1, 600, False, VIEW, -1, 0),
    ]
    entries = entries_of([first, (1, 600.4, True, VIEW, 1, 0), *others, first])
    assert distinct(np.array([0] * 8 + [1]), entries).tolist() == [0, *range(2, 9)]


def test_a_return_cancels_any_type_if_none_is_named_as_a_purchase():
    assert purchase_types(["", "view", "Order Completed"]).tolist() == [True, False, True]
    assert purchase_types(["rented", "borrowed"]).all()


def test_units_add_up_within_a_source_and_not_across_two():
    line, refund = (1, 600, True, PURCHASE, 1, 7), (1, 630, False, VIEW, -1, 0)
    entries = entries_of([line, line, line, refund, refund])
    is_live = np.array([False, False, True, True, True])
    assert merged_quantities(np.zeros(5, int), entries, is_live).tolist() == [2, 2, 2, -2, -2]
