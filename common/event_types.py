"""What the names of events mean, in files and in live events alike."""

import functools
import re
import unicodedata
from collections.abc import Mapping
from typing import Literal

Meaning = Literal["positive", "negative", "skipped", "return"]

EventLabels = Mapping[str, bool | None]
"""Whether each type is positive, by `type_key`. None skips it, and `*` stands for the rest."""

PURCHASE, CART, VIEW = "purchase", "cart", "view"

# The patterns match the result of `type_key`. They cover the names that Google Analytics, Segment,
# Shopify, Adobe and the common public logs use.
_THING = "(product|item)?"
_LIST = "(cart|basket|bag|wishlist|fav(ou?rite)?s?)"
_PURCHASES = re.compile(
    rf"{_THING}(buy|bought|purchased?|order(ed)?){_THING}|sale|payment|transaction|checkout"
    r"|(order|purchase|checkout)(completed?|placed)|(completed?|placed?)(order|purchase)"
)
_CLICKS = re.compile(
    rf"(page|product|item|detail|detailpage|content)?(view|click)(ed)?({_THING}|content)|pv"
    rf"|selectitem|productadded|{_THING}(add(ed)?to)?{_LIST}|{_LIST}add"
    r"|(begin|start(ed)?|initiate)checkout|checkout(started|progress|step(viewed|completed))"
    rf"|add(shipping|payment)info|view(ed)?{_LIST}|{_LIST}viewed|select(content|promotion)"
    rf"|promotionclicked|wishlistproductaddedtocart|({_THING}|cart)shared?"
    r"|watch(ed)?|play(ed)?|listen(ed)?|read|liked?|favou?rited"
)
_SYNONYMS = {
    # A log can have a checkout, a payment and a purchase.
    PURCHASE: re.compile(rf"(?!checkout$|payment$)({_PURCHASES.pattern})"),
    CART: re.compile(rf"{_THING}(add(ed)?to)?(cart|basket|bag)|cartadd|productadded"),
    VIEW: re.compile(rf"(product|item|detail|detailpage)?view(ed)?{_THING}|pv"),
}
_RETURNS = re.compile(
    r"(product|item|order|purchase)?(refund(ed)?|return(ed)?|cancel(l?ed|l?ation)?)"
    r"(product|item|order|purchase)?"
)
_INCIDENTAL = re.compile(
    rf"{_THING}removed?from{_LIST}|productremoved|viewitemlist|productlist(viewed|filtered)"
    r"|viewpromotion|promotionviewed|viewsearchresults|orderupdated"
)
_NON_CLICKS = re.compile(
    rf"{_THING}impression|shown?|display(ed)?|exposure|disliked?|unliked?|skip(ped)?|dismiss(ed)?"
    rf"|hide|ignored?|{_INCIDENTAL.pattern}"
)


@functools.lru_cache(1024)
def type_key(name: str) -> str:
    """One spelling for `Add to cart`, `add_to_cart` and `addToCart`."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


@functools.lru_cache(1024)
def model_type(name: str) -> str:
    """What a model knows a type by. `buy` and `Order Completed` are one type to it."""
    key = type_key(name)
    return next((usual for usual, words in _SYNONYMS.items() if words.fullmatch(key)), key)


def is_click(name: str) -> bool:
    return is_purchase(name) or bool(_CLICKS.fullmatch(type_key(name)))


def is_purchase(name: str) -> bool:
    return bool(_PURCHASES.fullmatch(type_key(name)))


def is_return(name: str) -> bool:
    return bool(_RETURNS.fullmatch(type_key(name)))


def is_non_click(name: str) -> bool:
    return bool(_NON_CLICKS.fullmatch(type_key(name)))


def is_incidental(name: str) -> bool:
    """Analytics products send these whether or not the visitor wants the item."""
    return bool(_INCIDENTAL.fullmatch(type_key(name)))


def meaning_of(name: str, labels: EventLabels) -> Meaning:
    """What `labels` say of a type, or else what its name usually means. Others are positive."""
    for key in (type_key(name), "*"):
        if key in labels:
            return "skipped" if labels[key] is None else "positive" if labels[key] else "negative"
    return "return" if is_return(name) else "negative" if is_non_click(name) else "positive"
