"""What the usual names of events mean, in files and in live events alike."""

import re

_PURCHASES = r"buy|order|purchased?|transaction|checkout"
_CLICKS = re.compile(
    r"(page|product|item|detail)?view(ed|item)?|pv|click(ed)?|(addto)?(cart|wishlist)"
    rf"|watch(ed)?|play(ed)?|listen|read|liked?|fav(ou?rite)?|{_PURCHASES}"
)
_RETURNS = re.compile(r"refund(ed)?|return(ed)?|cancel(l?ed)?")
_NON_CLICKS = re.compile(
    r"impression|shown?|display(ed)?|exposure|disliked?|unliked?|skip(ped)?|dismiss(ed)?|hide"
    r"|ignored?|removefromcart|viewitemlist"
)


def type_key(name: str) -> str:
    """One spelling for `Add to cart`, `add_to_cart` and `addToCart`."""
    return re.sub(r"[\s_.-]+", "", name.casefold()) or name


def is_click(name: str) -> bool:
    return bool(_CLICKS.fullmatch(type_key(name)))


def is_purchase(name: str) -> bool:
    return bool(re.fullmatch(_PURCHASES, type_key(name)))


def is_return(name: str) -> bool:
    return bool(_RETURNS.fullmatch(type_key(name)))


def is_non_click(name: str) -> bool:
    return bool(_NON_CLICKS.fullmatch(type_key(name)))
