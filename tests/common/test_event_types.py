import pytest

from kni.common.event_types import is_click, is_non_click, is_purchase, is_return, meaning_of

KINDS = {
    (is_click, is_purchase): "buy, Purchase, Order Completed, checkout_completed, Placed Order",
    (is_click,): "pv, view_item, Product Viewed, Product Added, add-to-cart, begin_checkout, fav",
    (is_return,): "refund, Order Refunded, Order Cancelled, item_returned, cancel_order",
    (is_non_click,): "impression, Product Removed, remove_from_cart, Product List Viewed, skip",
    (): "review, returning_visitor, preview, cancel_subscription, border",
}


@pytest.mark.parametrize(("kinds", "names"), KINDS.items())
def test_usual_names(kinds, names):
    for name in names.split(", "):
        tests = is_click, is_purchase, is_return, is_non_click
        assert tuple(test for test in tests if test(name)) == kinds, name


def test_labels_come_before_usual_meanings():
    names = "View", "shown", "refund", "novel"

    def meanings(labels):
        return " ".join(meaning_of(name, labels) for name in names)

    assert meanings({}) == "positive negative return positive"
    assert meanings({"view": False, "shown": True}) == "negative positive return positive"
    assert meanings({"view": True, "*": None}) == "positive skipped skipped skipped"
