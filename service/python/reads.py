"""The methods that a bundle and a server both answer."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ...common.errors import InputError
from ...common.iterables import paged
from ..http.schemas.limits import MAX_LIST
from ..replies import Explanation
from ..requests import Explain, Recommend, Score, Similar
from .arguments import ContextValues, Id, context_of, text, texts, whole
from .calls import Call
from .results import Recommendation, Recommendations, SimilarItem, SimilarItems


def recommend(
    user: Id | None = None,
    k: int = 10,
    *,
    offset: int = 0,
    history: Iterable[Id] = (),
    cart: Iterable[Id] = (),
    candidates: Iterable[Id] | None = None,
    exclude: Iterable[Id] = (),
    filters: Iterable[str] = (),
    boost: Iterable[str] = (),
    pin: Iterable[Id] = (),
    at_most: Iterable[str] = (),
    include_seen: bool | None = None,
    only_seen: bool = False,
    diversity: float = 0.0,
    context: ContextValues | None = None,
) -> Call[Recommendations]:
    """The best `k` items, best first. An unknown user with no history gets popular ones.

    Args:
        history: Items to treat as just liked, oldest first.
        cart: The items that are being bought now. The list completes the basket.
        candidates: The only items to rank.
        filters: Such as "genre:Comedy", "-genre:Horror" or "price:10..20".
        boost: Each is a filter and a factor on the odds, such as "brand:Acme*1.5".
        pin: Items that come first.
        at_most: How many items may share a value of an attribute, such as "category:2".
        include_seen: Whether to keep seen items. None leaves it to the release.
        only_seen: Rank only what the user has bought.
        diversity: From 0 to 1. It trades score for variety.
    """
    if not 0 <= diversity <= 1:
        raise InputError("must be from 0 to 1", field="diversity")
    request = Recommend(
        user=None if user is None else text(user, "user"),
        k=whole(k, "k", least=1),
        offset=whole(offset, "offset", least=0),
        history=texts(history, "history"),
        cart=texts(cart, "cart"),
        candidates=None if candidates is None else texts(candidates, "candidates"),
        exclude=texts(exclude, "exclude"),
        filter=texts(filters, "filters"),
        boost=texts(boost, "boost"),
        pin=texts(pin, "pin"),
        at_most=texts(at_most, "at_most"),
        include_seen=None if include_seen is None else bool(include_seen),
        only_seen=bool(only_seen),
        diversity=diversity,
        context=context_of(context),
    )
    return Call([request], lambda replies: _recommendations(replies[0]))


def recommend_many(users: Iterable[Id], k: int = 10, **options: Any) -> Call[list[Recommendations]]:
    """A list for each of any number of users, in their order. It takes `recommend`'s options."""
    [each] = recommend(None, k, **options).requests
    assert isinstance(each, Recommend)
    requests = [replace(each, user=user) for user in texts(users, "users")]
    return Call(requests, lambda replies: list(map(_recommendations, replies)))


def score(
    user: Id, items: Iterable[Id], *, context: ContextValues | None = None
) -> Call[list[float]]:
    """The score of each item for the user. Unknown ids get a prior."""
    users, contexts = [text(user, "user")], [context_of(context)]
    requests = [Score(users, page, contexts) for page in paged(texts(items, "items"), MAX_LIST)]

    def result(replies: list[Any]) -> list[float]:
        return list(map(float, itertools.chain.from_iterable(r["scores"] for r in replies)))

    return Call(requests, result)


def similar(
    item: Id,
    k: int = 10,
    *,
    offset: int = 0,
    exclude: Iterable[Id] = (),
    filters: Iterable[str] = (),
) -> Call[SimilarItems]:
    """The `k` items that are most like this one."""
    request = Similar(
        item=text(item, "item"),
        k=whole(k, "k", least=1),
        offset=whole(offset, "offset", least=0),
        exclude=texts(exclude, "exclude"),
        filter=texts(filters, "filters"),
    )

    def result(replies: list[Any]) -> SimilarItems:
        [reply] = replies
        entries = (SimilarItem(e["item"], e["similarity"], e["title"]) for e in reply["items"])
        return SimilarItems(entries, reply["item"], reply["release"], reply.get("request_id"))

    return Call([request], result)


def explain(
    user: Id | None,
    item: Id,
    *,
    history: Iterable[Id] = (),
    cart: Iterable[Id] = (),
    context: ContextValues | None = None,
) -> Call[Explanation]:
    """Why the item has its score for the user, as the dictionary that `GET /explain` returns."""
    request = Explain(
        item=text(item, "item"),
        user=None if user is None else text(user, "user"),
        history=texts(history, "history"),
        cart=texts(cart, "cart"),
        context=context_of(context),
    )
    return Call([request], lambda replies: replies[0])


def _recommendations(reply: Any) -> Recommendations:
    entries = (Recommendation(e["item"], e["score"], e["title"]) for e in reply["items"])
    return Recommendations(
        entries, reply["user"], reply["source"], reply["release"], reply.get("request_id")
    )
