"""The peer's ALS behind Cornac's serving app or BentoML: `… cornac|bentoml --port PORT`.

Run by `benchmarks.serving --others PYTHON`, where PYTHON is that of an environment with
`cornac gunicorn flask bentoml implicit fastapi orjson pyarrow`.
"""

import os
import sys
from pathlib import Path
from typing import Any

import bentoml

from .peer import DIM, from_environment


@bentoml.service(logging={"access": {"enabled": False}})
class AlsService:
    def __init__(self) -> None:
        self._als = from_environment()

    @bentoml.api
    async def recommend(self, user: str, k: int = 10) -> dict[str, Any]:
        return self._als.recommend(user, k)


def save_for_cornac(folder: Path) -> str:
    """Cornac serves only its own classes, so its MF model is given the ALS factors."""
    import cornac

    als = from_environment()
    likes = als.likes.tocoo()
    rows = [(als.users[u], als.items[i], 1) for u, i in zip(likes.row, likes.col, strict=True)]
    data = cornac.data.Dataset.from_uir(rows)
    model = cornac.models.MF(k=DIM, max_iter=0, use_bias=False).fit(data)
    model.u_factors = als.model.user_factors[[als.user_rows[user] for user in data.user_ids]]
    model.i_factors = als.model.item_factors[[als.item_rows[item] for item in data.item_ids]]
    return model.save(str(folder), save_trainset=True)


def main() -> None:
    kind, _, port = sys.argv[1:]
    if kind == "cornac":
        os.environ |= {"MODEL_PATH": save_for_cornac(Path.cwd()), "MODEL_CLASS": "cornac.models.MF"}
        words = ["gunicorn", "--bind", f"127.0.0.1:{port}", "cornac.serving.app:app"]
    else:
        os.environ |= {"BENTOML_DO_NOT_TRACK": "true", "BENTOML_HOME": str(Path.cwd())}
        service = f"{__package__}.other_peers:AlsService"
        words = ["bentoml", "serve", service, "--host", "127.0.0.1", "--port", port]
    os.execv(sys.executable, [sys.executable, "-m", *words])


if __name__ == "__main__":
    main()
