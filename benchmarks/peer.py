"""The usual alternative to kni: `implicit` ALS in memory, behind FastAPI.

It is written to be fast: async routes with no thread hop, orjson replies, no access log.
"""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow.compute
import pyarrow.parquet
import scipy.sparse
from fastapi import FastAPI, Response
from implicit.cpu.als import AlternatingLeastSquares
from pydantic import BaseModel

DIM = 128


class Als:
    """Fitted once for a generated log, and kept beside it."""

    def __init__(self, log: Path, items: Path) -> None:
        self.items: list[str] = pyarrow.parquet.read_table(items)["item"].to_pylist()
        table = pyarrow.parquet.read_table(log)
        users = table["user"].combine_chunks().dictionary_encode()
        self.users: list[str] = users.dictionary.to_pylist()
        compute: Any = pyarrow.compute  # It makes its functions at import, so has no types.
        columns = compute.index_in(table["item"], pyarrow.array(self.items))
        self.likes = scipy.sparse.csr_matrix(
            (np.ones(len(users), np.float32), (users.indices.to_numpy(), columns.to_numpy())),
            (len(self.users), len(self.items)),
        )
        saved = log.with_name("als.npz")
        if not saved.exists():
            # Serving takes as long after two iterations as after fifteen.
            model = AlternatingLeastSquares(DIM, iterations=2, random_state=0)
            model.fit(self.likes, show_progress=False)
            model.save(saved)
        self.model: Any = AlternatingLeastSquares.load(saved)
        self.user_rows = {user: row for row, user in enumerate(self.users)}

    @cached_property
    def item_rows(self) -> dict[str, int]:
        return {item: row for row, item in enumerate(self.items)}

    def recommend(self, user: str, k: int) -> dict[str, Any]:
        row = self.user_rows[user]
        items, scores = self.model.recommend(row, self.likes[row], N=k)
        pairs = zip(items.tolist(), scores.tolist(), strict=True)
        return {"user": user, "items": [{"item": self.items[i], "score": s} for i, s in pairs]}


class PeerScoreBody(BaseModel):
    user: str
    items: list[str]


def from_environment() -> Als:
    return Als(Path(os.environ["PEER_LOG"]), Path(os.environ["PEER_ITEMS"]))


def create_app() -> FastAPI:
    als, app = from_environment(), FastAPI()
    constant = np.full(100, 0.123456789, np.float32)

    def reply(content: Any) -> Response:
        body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(body, media_type="application/json")

    @app.get("/recommend/{user}")
    async def recommend(user: str, k: int = 10) -> Response:
        return reply(als.recommend(user, k))

    @app.post("/score")
    async def score(body: PeerScoreBody) -> Response:
        vectors = als.model.item_factors[[als.item_rows[item] for item in body.items]]
        return reply({"scores": vectors @ als.model.user_factors[als.user_rows[body.user]]})

    @app.post("/parse-only")
    async def parse_only(body: PeerScoreBody) -> Response:
        return reply({"scores": constant[: len(body.items)]})

    @app.get("/healthz")
    async def health() -> Response:
        return reply({})

    return app
