"""The shape of every reply. Handlers build these, and FastAPI documents the API from them.

They are typed dictionaries because pydantic models would cost more to build than a list does.
"""

from .browsing import (
    Attributes,
    AttributeValue,
    AttributeValues,
    ItemDetails,
    Items,
    SeenItem,
    UserHistory,
    Users,
)
from .explanation import AttentionPath, Bias, Explanation, Neighbour, Parts, Reason, SharedFact
from .fields import Item
from .lists import (
    ListSource,
    RankedColumns,
    RankedList,
    RecommendationBatch,
    Recommendations,
    ScoredItem,
    Scores,
    SimilarItem,
    SimilarItems,
    SimilarItemsWithId,
    UserScores,
)
from .status import Error, ErrorDetail, Health, Readiness
from .writes import Erased, EventsStored, ItemsChanged, Merged

__all__ = [
    "AttentionPath",
    "AttributeValue",
    "AttributeValues",
    "Attributes",
    "Bias",
    "Erased",
    "Error",
    "ErrorDetail",
    "EventsStored",
    "Explanation",
    "Health",
    "Item",
    "ItemDetails",
    "Items",
    "ItemsChanged",
    "ListSource",
    "Merged",
    "Neighbour",
    "Parts",
    "RankedColumns",
    "RankedList",
    "Readiness",
    "Reason",
    "RecommendationBatch",
    "Recommendations",
    "ScoredItem",
    "Scores",
    "SeenItem",
    "SharedFact",
    "SimilarItem",
    "SimilarItems",
    "SimilarItemsWithId",
    "UserHistory",
    "UserScores",
    "Users",
]
