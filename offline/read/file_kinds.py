"""The kinds of input file, the roles of their columns, and the usual names of those columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from .options import ReadOptions

_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")
IGNORED = "none"
"""Given in place of a column, this says that the file has no column in that role."""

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
    return name_key(header.rpartition(".")[2])


def _names(stems: str, *endings: str) -> frozenset[str]:
    return frozenset(stem + ending for stem in stems.split() for ending in endings or [""])


def _codes(stems: str) -> frozenset[str]:
    return _names(stems, "id", "ids", "no", "number", "code", "key", "idx", "index")


def _ids(stems: str) -> frozenset[str]:
    return _codes(stems) | _names(stems)


def _each(names: str) -> list[frozenset[str]]:
    return [frozenset([name]) for name in names.split()]


@dataclass(frozen=True)
class Role:
    """What a column holds, such as the user or the time."""

    name: str
    tiers: Sequence[frozenset[str]]
    """The usual names. A later tier counts only where no column is in an earlier one."""
    required: bool = False
    has_flag: bool = True

    @property
    def flag(self) -> str:
        return f"--{self.name}-column"

    def ranked(self, headers: Sequence[str]) -> list[list[int]]:
        """The positions of the headers in each tier that has any. Nested fields come last."""
        nested = [last_key(header) if "." in header else "" for header in headers]
        spellings = list(map(name_key, headers)), nested
        matches = (
            [at for at, key in enumerate(keys) if key in tier]
            for keys in spellings
            for tier in self.tiers
        )
        return list(filter(None, matches))

    def candidates(self, headers: Sequence[str]) -> list[int]:
        return next(iter(self.ranked(headers)), [])


@dataclass(frozen=True)
class FileKind:
    """A kind of file. Without a header, its required roles are its first columns."""

    recbole_suffix: str
    roles: Sequence[Role]
    chosen: Mapping[str, str] = field(default_factory=dict[str, str])
    """The columns that the user named, by role."""
    is_log: bool = False
    """A log must have the columns of ids that flags name. Other files only try them."""
    context: Sequence[str] = ()
    """The columns that the user named as context."""

    @property
    def required(self) -> list[Role]:
        return [role for role in self.roles if role.required]

    def role(self, name: str) -> Role:
        return next(role for role in self.roles if role.name == name)

    def only(self, *names: str) -> "FileKind":
        return replace(self, roles=[role for role in self.roles if role.name in names])

    def with_choices(self, options: ReadOptions) -> "FileKind":
        given = {
            role.name: getattr(options, f"{role.name}_column")
            for role in self.roles
            if role.has_flag
        }
        return replace(self, chosen={role: name for role, name in given.items() if name})

    def roles_named(self, cells: Sequence[str]) -> list[Role]:
        """The roles that a row would fill if it were the header."""
        keys = {*map(name_key, cells), *map(last_key, cells)}
        chosen = {
            role
            for role, name in self.chosen.items()
            if name != IGNORED and not name.isdecimal() and name_key(name) in keys
        }
        return [
            role
            for role in self.roles
            if role.name in chosen or any(keys & tier for tier in role.tiers)
        ]


_VISITORS = _ids("visitor")
_UNNAMED_VISITORS = [
    *_each("userpseudoid pseudoid anonymousid anonid distinctid fullvisitorid domainuserid"),
    *_each("deviceid amplitudeid cookieid guestid email emailaddress customeremail useremail"),
    *_each("billingemail emailbilling billingemailaddress billingdetailsemail buyeremail"),
    *_each("contactemail receiptemail guestemail"),
]
VISITOR_NAMES = [_VISITORS, _names("clientid"), *_UNNAMED_VISITORS]
"""The names of columns that identify a visitor who has not signed in, the best first."""
# Beside `Customer ID`, a plain `Customer` is the name.
_USERS = [
    _codes("user customer cust") | {"uid"},
    _names("user customer cust"),
    _VISITORS,
    _ids("member reviewer shopper buyer client account profile reader listener viewer player")
    | _names("username customeruser customeruserid"),
    *_UNNAMED_VISITORS,
    _names("customername"),
]
_ITEMS = [
    _codes("item product movie") | {"iid"},
    _ids("sku asin isbn") | _names("stockcode isbn10 isbn13 itemsku productsku"),
    _names("item product movie"),
]
_OTHER_ITEMS = [
    _ids("article book film video song track artist game anime business recipe content"),
    *_each("parentasin lineitemsku variantsku lineitemproductid variantid"),
]
ITEM_LISTS = _names("items products lineitems orderitems orderlines cartitems skus contents")
"""The names of an array of items, which may also be named as one item is."""
_OCCASIONS = "event order invoice purchase transaction review rating click visit interaction"
_NUMBERED = "id", "no", "nr", "num", "number", "code", "key", "ref", "reference", "uuid"

VAGUE_BASKET_NAMES = _names("order cart transaction purchase invoice receipt")
"""Columns with these names may hold a position or a flag."""
BASKET_NAMES = [
    _names("basket", "", *_NUMBERED),
    _names("order salesorder invoice receipt", "id", "uuid"),
    _names("order salesorder invoice receipt bill", *_NUMBERED[1:-1]),
    _names("incrementid orderincrementid ordername"),
    _names("transaction txn trans purchase checkout cart", *_NUMBERED),
    VAGUE_BASKET_NAMES,
]
"""The usual names of a basket's column, the likeliest first."""

INTERACTIONS = FileKind(
    ".inter",
    [
        Role("user", _USERS, required=True),
        Role("item", [*_ITEMS, *_OTHER_ITEMS, ITEM_LISTS], required=True),
        Role(
            "label",
            [
                _names("label click clicked") | _names("is was has did", "click", "clicked"),
                _names("like liked") | _names("is was has did", "like", "liked"),
            ],
        ),
        Role(
            "rating",
            [
                _names("rating ratings stars")
                | _names("book movie product item user star review", "rating"),
                _names("score overall reviewscore"),
            ],
        ),
        Role(
            "time",
            [
                _names("timestamp time date datetime ts unixtime unixtimestamp unixreviewtime"),
                _names("eventtimestamp"),  # Google Analytics has `event_date` beside it.
                _names(_OCCASIONS, "time", "date", "datetime", "timestamp", "ts")
                | _names("created rated clicked viewed purchased ordered occurred", "at", "on")
                | _names("timestamp time date", "ms", "utc"),
                _names("shown displayed served", "at", "on")
                | _names("created datecreated createddate createdtime", "", "utc", "gmt"),
            ],
        ),
        Role("event", [_names("event action behavior behaviour interaction", "", "type", "name")]),
        Role(
            "quantity",
            [
                _names("quantity qty", "", "ordered")
                | _names("lineitem item product", "quantity", "qty"),
                _names("count plays playcount listencount clicks clickcount units"),
            ],
        ),
        Role("basket", []),  # Without its flag, `columns.baskets` finds it by name and values.
    ],
    is_log=True,
)

ITEMS = FileKind(
    ".item",
    [
        Role(
            "item",
            [*_ITEMS, _names("id"), *_OTHER_ITEMS, _names("handle urlhandle")],
            required=True,
        ),
        Role(
            "title",
            [
                _names("title") | _names("item product movie book", "title"),
                _names("name") | _names("item product prod movie book", "name"),
                _names("posttitle lineitemname"),
            ],
        ),
    ],
)

_DESCRIPTIONS = "description", "desc", "descriptionhtml"
DESCRIPTION_NAMES = _names("item product short long full", *_DESCRIPTIONS) | _names(
    f"{' '.join(_DESCRIPTIONS)} body bodyhtml summary overview synopsis plot abstract blurb excerpt"
    " postcontent postexcerpt detaildesc"
)

USERS = FileKind(".user", [Role("user", [*_USERS, _names("id")], required=True)])

GRAPH = FileKind(
    ".kg",
    [
        Role(name, [_ids(stems)], required=True, has_flag=False)
        for name, stems in [
            ("head", "head headentity subject source src from h s"),
            ("relation", "relation relationship relationtype rel predicate property r p"),
            ("tail", "tail tailentity object target dst to t o"),
        ]
    ],
)

LINKS = FileKind(
    ".link",
    [
        Role("item", [*_ITEMS, *_OTHER_ITEMS], required=True),
        Role("entity", [_ids("entity freebase wikidata")], required=True, has_flag=False),
    ],
)

SOCIAL = FileKind(
    ".net",
    [
        Role(
            "user",
            [*_USERS, _ids("source from follower truster trustor user1 usera")],
            required=True,
        ),
        Role(
            "friend",
            [_ids("friend target to followee followed follows trustee user2 userb")],
            required=True,
            has_flag=False,
        ),
    ],
)
