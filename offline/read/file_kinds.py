"""The kinds of input file, the roles of their columns, and the usual names of those columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from .column_names import (
    ITEM_LISTS,
    ITEM_NAMES,
    OCCASIONS,
    OTHER_ITEM_NAMES,
    USER_NAMES,
    ids,
    last_key,
    name_key,
    names,
)
from .options import ReadOptions

IGNORED = "none"
"""Given in place of a column, this says that the file has no column in that role."""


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
        whole = list(map(name_key, headers))
        last = zip(map(last_key, headers), whole, strict=True)
        spellings = whole, [key if key != name else "" for key, name in last]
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


INTERACTIONS = FileKind(
    ".inter",
    [
        Role("user", USER_NAMES, required=True),
        Role("item", [*ITEM_NAMES, *OTHER_ITEM_NAMES, ITEM_LISTS], required=True),
        Role(
            "label",
            [
                names("label click clicked") | names("is was has did", "click", "clicked"),
                names("like liked") | names("is was has did", "like", "liked"),
            ],
        ),
        Role(
            "rating",
            [
                names("rating ratings stars")
                | names("book movie product item user star review", "rating"),
                names("score overall reviewscore"),
            ],
        ),
        Role(
            "time",
            [
                names("timestamp time date datetime ts unixtime unixtimestamp unixreviewtime"),
                names("eventtimestamp"),  # Google Analytics has `event_date` beside it.
                names(OCCASIONS, "time", "date", "datetime", "timestamp", "ts")
                | names("created rated clicked viewed purchased ordered occurred", "at", "on")
                | names("timestamp time date", "ms", "utc"),
                names("shown displayed served", "at", "on")
                | names("created datecreated createddate createdtime", "", "utc", "gmt"),
            ],
        ),
        Role("event", [names("event action behavior behaviour interaction", "", "type", "name")]),
        Role(
            "quantity",
            [
                names("quantity qty", "", "ordered", "refund")  # WooCommerce: Quantity (- Refund)
                | names("lineitem item product", "quantity", "qty"),
                names("count plays playcount listencount clicks clickcount units"),
            ],
        ),
        Role("basket", []),  # Without its flag, `columns.baskets` finds it by name and values.
        Role("status", []),  # Without its flag, several columns may hold it.
    ],
    is_log=True,
)

ITEMS = FileKind(
    ".item",
    [
        Role(
            "item",
            [*ITEM_NAMES, names("id"), *OTHER_ITEM_NAMES, names("handle urlhandle")],
            required=True,
        ),
        Role(
            "title",
            [
                names("title") | names("item product movie book", "title"),
                names("name") | names("item product prod movie book", "name"),
                names("posttitle lineitemname"),
            ],
        ),
    ],
)

USERS = FileKind(".user", [Role("user", [*USER_NAMES, names("id")], required=True)])

GRAPH = FileKind(
    ".kg",
    [
        Role(name, [ids(stems)], required=True, has_flag=False)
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
        Role("item", [*ITEM_NAMES, *OTHER_ITEM_NAMES], required=True),
        Role("entity", [ids("entity freebase wikidata")], required=True, has_flag=False),
    ],
)

SOCIAL = FileKind(
    ".net",
    [
        Role(
            "user",
            [*USER_NAMES, ids("source from follower truster trustor user1 usera")],
            required=True,
        ),
        Role(
            "friend",
            [ids("friend target to followee followed follows trustee user2 userb")],
            required=True,
            has_flag=False,
        ),
    ],
)
