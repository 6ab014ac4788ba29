"""The usual alternative to kni's click ranker: LightGBM behind FastAPI, with its counts in Redis.

It is written to be fast: async routes with no thread hop, one MGET a request, orjson replies.
"""

import os
from itertools import groupby

import lightgbm
import numpy as np
import orjson
import redis
import redis.asyncio
from fastapi import FastAPI, Response
from pydantic import BaseModel

from .click_counts import add_counts, count_keys, live_features
from .click_lightgbm import encode_context
from .click_log import STEP_SECONDS


class PeerScoreBody(BaseModel):
    user: str
    items: list[str]
    context: dict[str, str | int]


class PeerEvent(BaseModel):
    user: str
    item: str
    label: int
    timestamp: int


class PeerEventsBody(BaseModel):
    events: list[PeerEvent]


def create_app() -> FastAPI:
    model, app = lightgbm.Booster(model_file=os.environ["PEER_MODEL"]), FastAPI()
    reader = redis.asyncio.Redis.from_url(os.environ["PEER_STORE"])
    # The writer blocks the event loop, so that two updates of a count cannot interleave.
    writer = redis.Redis.from_url(os.environ["PEER_STORE"])
    # The log is years old, and by the real clock every count would have decayed to nothing.
    now = int(os.environ["PEER_NOW"])

    @app.post("/score")
    async def score(body: PeerScoreBody) -> Response:
        keys = count_keys([body.user], body.items)
        live = live_features(keys, await reader.mget(keys.flat()), now // STEP_SECONDS)
        context = np.tile(encode_context(body.context, now), (len(live), 1))
        scores = model.predict(np.hstack([live, context]), num_threads=1)
        reply = orjson.dumps({"scores": scores}, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(reply, media_type="application/json")

    @app.post("/events")
    async def add_events(body: PeerEventsBody) -> None:
        for step, events in groupby(body.events, lambda event: event.timestamp // STEP_SECONDS):
            users, items, labels = zip(*((e.user, e.item, e.label) for e in events), strict=True)
            add_counts(writer, count_keys(users, items), labels, step)

    @app.get("/healthz")
    async def health() -> None:
        pass

    return app
