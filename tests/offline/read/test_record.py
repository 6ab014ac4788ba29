"""Types, quantities, returns and baskets."""

import math

import pytest

from kni.offline.read import read_interactions
from kni.store.formats import name_hash


def log(header, *lines, separator=","):
    """A log of one user, with another item on each line."""
    rows = [f"u{separator}a{at}{separator}{line}" for at, line in enumerate(lines)]
    return "\n".join([separator.join(["user", "item", header]), *rows, ""])


def types(found):
    return [found.event.values[code] for code in found.event.codes]


def hashes(*baskets):
    return [name_hash(basket) if basket else 0 for basket in baskets]


def test_a_plain_log_spends_no_memory_on_them(read):
    found = read().interactions
    assert (types(found), list(found.quantity), list(found.basket)) == (["", ""], [1, 1], [0, 0])
    assert {array.strides for array in (found.event.codes, found.quantity, found.basket)} == {(0,)}


def test_a_type_has_one_spelling(read):
    found = read(
        log("event", "add_to_cart", "Add\xa0to \uff43art", "view", "add_to_cart")
    ).interactions
    assert found.event.values == ["add_to_cart", "view"]
    assert types(found) == ["add_to_cart", "add_to_cart", "view", "add_to_cart"]


def test_what_each_type_meant_is_kept(read):
    labels = {"Add to cart": True, "shown": False, "ping": None, "absent": False}
    text = log("event", "addToCart", "Shown", "ping", "refund")
    assert read(text, event_labels=labels).interactions.event_labels == {
        "addtocart": True,
        "shown": False,
        "ping": None,
        "absent": False,
    }


def test_files_with_and_without_them_mix(write):
    plain = write("plain.csv", "user,item\nv,b\n")
    orders = write("orders.csv", log("event,qty,order_id", "buy,2,7", "buy,,7"))
    found = read_interactions([plain, orders, write("last.csv", "user,item\nw,c\n")])
    assert types(found) == ["", "buy", "buy", ""]
    assert found.quantity.tolist() == [1, 2, 1, 1]
    assert found.basket.tolist() == hashes("", "7", "7", "")


def test_returns(read):
    lines = "buy,3,", "Order Refunded,2,", "return,-1,", "cancel,,", "refund,0,", "buy,-1,99"
    found = read(log("event,quantity,rating", *lines)).interactions
    assert found.quantity.tolist() == [3, -2, -1, -math.inf, -math.inf, -1]
    assert found.positive.tolist() == [True] + [False] * 5
    assert (found.rated.any(), found.positive_rating) == (False, None)
    assert read(log("event", "buy", "refund")).interactions.quantity.tolist() == [1, -math.inf]


@pytest.mark.parametrize("name", ["refund", "*"])
def test_labels_can_say_that_a_type_is_no_return(name, read):
    text = log("event", "buy", "refund")
    found = read(text, event_labels={"buy": True, name: False}).interactions
    assert (found.quantity.tolist(), found.positive.tolist()) == ([1, 1], [True, False])


def test_a_return_never_refuses_a_file(read):
    dataset = read("user,item,qty,label,time\nu,a,1,1,5\nu,,-1,1,5\nu,a,-1,,5\nu,a,-1,1,soon\n")
    assert dataset.interactions.quantity.tolist() == [1, -1]
    assert "1 with no item, 1 with a negative quantity and a bad cell" in dataset.describe()[0]


@pytest.mark.parametrize(
    ("separator", "cells", "expected", "warns"),
    [
        ("\t", ["1,200", "2.5", "1,234.5", "1,00,000"], [1200, 2.5, 1234.5, 100_000], False),
        ("\t", ["1,250", "0,5", "1.234,5", "1.200"], [1.25, 0.5, 1234.5, 1200], False),
        ("\t", ["1 200", "1\xa0200", "1'200", "1e3", " 4 "], [1200, 1200, 1200, 1000, 4], False),
        ("\t", ["1", "(2)", "3-", "\N{MINUS SIGN}4", "-,5"], [1, -2, -3, -4, -0.5], False),
        ("\t", ["1.250", "3"], [1.25, 3], False),
        ("\t", ["1,250", "3"], [1250, 3], True),
        (";", ["1,250", "3"], [1.25, 3], True),
        (";", ["1.250", "0.5"], [1.25, 0.5], False),
    ],
)
def test_quantities(separator, cells, expected, warns, read):
    dataset = read(log("quantity", *cells, separator=separator))
    assert dataset.interactions.quantity.tolist() == expected
    assert any("decimals or thousands" in warning for warning in dataset.warnings) == warns


def test_extreme_quantities_keep_their_sign_and_stay_finite(read):
    tiny, huge = read(log("quantity", "-1e-300", "1e300")).interactions.quantity
    assert tiny < 0 < huge < math.inf


@pytest.mark.parametrize(
    "name", ["basket", "Order ID", "order", "InvoiceNo", "transactionid", "receipt", "cart_id"]
)
def test_names_of_baskets(name, read):
    found = read(log(name, "07", "07", "7.0", "", "NULL")).interactions
    assert found.basket.tolist() == hashes("07", "07", "7", "", "")


@pytest.mark.parametrize(
    "text",
    [
        log("session_id", 1, 1),
        log("transaction_id", 1, 2, 3),
        log("order", 1, 2, 3),
        "user,item,order\n" + "".join(f"u{n // 4},a{n},{n % 2}\n" for n in range(12)),
        '{"user": "u", "item": "a", "basket": {"total": 3}}\n',
    ],
    ids=["session", "line", "position", "position in a list", "object"],
)
def test_columns_that_are_no_baskets(text, read):
    assert not read(text).interactions.basket.any()


def test_the_column_that_groups_items_is_the_basket(read):
    text = log("order_id,invoice_no,cart_id", "1,x,c", "2,x,c", "3,y,c")
    assert read(text).interactions.basket.tolist() == hashes("x", "x", "y")
    assert read(text, basket_column="order_id").interactions.basket.tolist() == hashes(*"123")
    assert not read(text, basket_column="none").interactions.basket.any()


def test_the_summary_counts_them(read):
    text = log("event,order_id", "view,", "buy,1", "buy,1", "buy,2", "refund,")
    assert read(text).describe()[-3:] == [
        "Types: 3 'buy', 1 'refund', 1 'view'",
        "Baskets: 2, with a mean of 1.5 rows; they hold 3 of 5 rows (60.0%)",
        "Returns: 1 of 5 rows (20.0%)",
    ]
