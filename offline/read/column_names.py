"""How the names of columns are compared, and the usual names that several modules need."""

import re

_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")
# Columns with these names hold codes, not amounts: brand 17 is no closer to 18 than to 99.
CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(ids?|no)|codes?|category|categories|brand|zip|isbn\d*|ean|upc|gtin|sku)$"
    r"|[a-z](Id|ID)s?$"
)


def plain_name(header: str) -> str:
    """A column's name without the type that RecBole appends."""
    return _RECBOLE_TYPE.sub("", header.strip())


def name_key(header: str) -> str:
    """A column's name without case, spacing or punctuation, for comparing names."""
    return "".join(filter(str.isalnum, plain_name(header).casefold()))


def last_key(header: str) -> str:
    """The `name_key` of a nested field's own name, such as `sku` in `properties.sku`."""
    # Stripe writes `metadata.sku` as `sku (metadata)`.
    return name_key(header.removesuffix("(metadata)").rpartition(".")[2])


def names(stems: str, *endings: str) -> frozenset[str]:
    return frozenset(stem + ending for stem in stems.split() for ending in endings or [""])


def _codes(stems: str) -> frozenset[str]:
    return names(stems, "id", "ids", "no", "number", "code", "key", "idx", "index")


def ids(stems: str) -> frozenset[str]:
    return _codes(stems) | names(stems)


def _each(words: str) -> list[frozenset[str]]:
    return [frozenset([name]) for name in words.split()]


_VISITORS = ids("visitor")
_UNNAMED_VISITORS = [
    *_each("userpseudoid pseudoid anonymousid anonid distinctid fullvisitorid domainuserid"),
    *_each("cookieid guestid email emailaddress customeremail useremail"),
    *_each("billingemail emailbilling billingemailaddress billingdetailsemail buyeremail"),
    *_each("contactemail receiptemail guestemail deviceid amplitudeid"),
]
VISITOR_NAMES = [_VISITORS, names("clientid"), *_UNNAMED_VISITORS]
"""The names of columns that identify a visitor who has not signed in, the best first."""
# Beside `Customer ID`, a plain `Customer` is the name.
USER_NAMES = [
    _codes("user customer cust") | {"uid"},
    names("user customer cust"),
    _VISITORS,
    ids("member reviewer shopper buyer client account profile reader listener viewer player")
    | names("username customeruser customeruserid"),
    *_UNNAMED_VISITORS,
    names("customername"),
]
ITEM_NAMES = [
    _codes("item product movie") | {"iid"},
    ids("sku asin isbn") | names("stockcode isbn10 isbn13 itemsku productsku"),
    names("item product movie"),
]
OTHER_ITEM_NAMES = [
    ids("article book film video song track artist game anime business recipe content"),
    *_each("parentasin lineitemsku variantsku lineitemproductid variantid"),
]
ITEM_LISTS = names("items products lineitems orderitems orderlines cartitems skus contents")
"""The names of an array of items, which may also be named as one item is."""
OCCASIONS = "event order invoice purchase transaction review rating click visit interaction"
_NUMBERED = "id", "no", "nr", "num", "number", "code", "key", "ref", "reference", "uuid"

VAGUE_BASKET_NAMES = names("order cart transaction purchase invoice receipt")
"""Columns with these names may hold a position or a flag."""
BASKET_NAMES = [
    names("basket", "", *_NUMBERED),
    names("order salesorder invoice receipt", "id", "uuid"),
    names("order salesorder invoice receipt bill", *_NUMBERED[1:-1]),
    names("incrementid orderincrementid ordername"),
    names("transaction txn trans purchase checkout cart", *_NUMBERED),
    VAGUE_BASKET_NAMES,
]
"""The usual names of a basket's column, the likeliest first."""

_DESCRIPTIONS = "description", "desc", "descriptionhtml"
DESCRIPTION_NAMES = names("item product short long full", *_DESCRIPTIONS) | names(
    f"{' '.join(_DESCRIPTIONS)} body bodyhtml summary overview synopsis plot abstract blurb excerpt"
    " postcontent postexcerpt detaildesc"
)
