"""The options that override what the readers would detect in the files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ...common.event_types import EventLabels, type_key

DateOrder = Literal["day-first", "month-first"]


@dataclass(frozen=True)
class ReadOptions:
    """The fields are named after their flags. A column is given by name or by number from 1."""

    user_column: str | None = None
    item_column: str | None = None
    label_column: str | None = None
    rating_column: str | None = None
    time_column: str | None = None
    event_column: str | None = None
    quantity_column: str | None = None
    basket_column: str | None = None
    status_column: str | None = None
    title_column: str | None = None
    description_column: str | None = None
    """One column, or several with commas between them."""
    hidden_column: str | None = None
    items_key: str | None = None
    guests: tuple[str, ...] | None = None
    """The ids that stand for no user, in place of the usual ones."""
    unrated: float | None = None
    """The rating that means "not rated". NaN says that none does."""
    context: tuple[str, ...] = ()
    """The columns that describe the circumstances of a row, such as the device or the page."""
    context_optional: bool = False
    """Leaves out a field of `context` that no file has, in place of an error. It has no flag."""
    positive_rating: float | None = None
    """The lowest rating that is positive. By default 70% of the top of the scale."""
    event_labels: Mapping[str, bool | None] = field(default_factory=dict[str, bool | None])
    """Whether each type of event is positive. None skips it, and `*` stands for the rest."""
    date_order: DateOrder | None = None
    links: str | None = None
    """A file that maps items to the graph's entities."""
    encoding: str = "utf-8"

    @property
    def labels_by_key(self) -> EventLabels:
        return {type_key(name): label for name, label in self.event_labels.items()}
