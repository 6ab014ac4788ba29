"""How a release did against the live one, on the same rows, which neither was trained on."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from ...common.intervals import Interval


class HeadToHead(BaseModel):
    against: Annotated[str, Field(description="The release that was live.")]
    since: Annotated[datetime, Field(description="The rows are later than this.")]
    users: int
    metric: str
    candidate: float
    live: float
    difference_interval: Annotated[Interval, Field(description="95%, for candidate - live.")]
    verdict: Literal["better", "worse", "no_clear_difference"]
