"""What the methods return."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..replies import ListSource


@dataclass(frozen=True)
class Recommendation:
    item: str
    score: float
    title: str | None


@dataclass(frozen=True)
class SimilarItem:
    item: str
    similarity: float
    title: str | None


class Recommendations(list[Recommendation]):
    """A list, best first, that also says where it came from."""

    def __init__(
        self,
        items: Iterable[Recommendation],
        user: str | None,
        source: ListSource,
        release: str,
        request_id: str | None = None,
    ) -> None:
        super().__init__(items)
        self.user, self.release = user, release
        self.source: ListSource = source
        """It is "popular" if the user is unknown or has no likes, and otherwise "personal"."""
        self.request_id = request_id
        """Send it with an event to credit the list. Only a server gives one."""


class SimilarItems(list[SimilarItem]):
    """A list, most similar first, with the `release` and `request_id` of `Recommendations`."""

    def __init__(
        self, items: Iterable[SimilarItem], item: str, release: str, request_id: str | None = None
    ) -> None:
        super().__init__(items)
        self.item, self.release, self.request_id = item, release, request_id
