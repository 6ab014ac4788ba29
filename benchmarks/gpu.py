"""The search and the whole engine on a GPU, beside `torch.topk(users @ items.T)` in float32."""

import random
import time
from collections.abc import Callable

import numpy as np
import torch

from kni.offline.evaluation.replay import scratch_engine
from kni.service.requests import Recommend
from kni.service.search.gpu import GpuSearch
from kni.service.search.queries import Queries

from .generate import bundle_for
from .harness import arguments
from .serving import SHAPES

_BATCH = 256


def users_a_second(work: Callable[[], object], seconds: int) -> float:
    work()
    started, batches = time.perf_counter(), 0
    while time.perf_counter() - started < seconds:
        work()
        batches += 1
    return batches * _BATCH / (time.perf_counter() - started)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="large")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    given = parser.parse_args()
    shape = SHAPES[given.shape]
    with scratch_engine(bundle_for(shape, given.folder), given.device) as engine:
        loaded, side = engine.loaded, engine.loaded.side
        search = loaded.gpu or GpuSearch(engine.runtime, side.vectors)
        table = (side.vectors * side.vector_steps) @ side.rotation.T
        vectors, seen = table[:_BATCH].astype(np.float32), list(np.arange(_BATCH)[:, None])
        projected, bias = loaded.catalogue.vectors.project(vectors), loaded.search_bias(True)
        queries = Queries(projected, bias, [None] * _BATCH, seen, [10] * _BATCH)
        items = torch.tensor(table, device=given.device)

        def with_torch() -> object:
            users = torch.as_tensor(vectors, device=given.device)
            return torch.topk(users @ items.T, 10).indices.cpu()

        def with_engine() -> object:
            users = random.sample(range(shape.users), _BATCH)
            return engine.ask([Recommend(f"u{user}") for user in users])

        print(
            torch.cuda.get_device_name() if given.device == "cuda" else "CPU",
            f"{shape.items:,} items",
        )
        for name, work in {
            "torch.topk": with_torch,
            "kni's search": lambda: search.candidates(queries),
            "kni's engine": with_engine,
        }.items():
            print(f"  {name:<14}{users_a_second(work, given.seconds):12,.0f} users a second")


if __name__ == "__main__":
    main()
