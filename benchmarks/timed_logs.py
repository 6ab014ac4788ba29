"""Measures next items, baskets and purchases on timed logs, and rewrites their tables in the docs.

    python -m benchmarks.timed_logs DATA [--only PATTERN]... [--retrain] [--valid]

A cell is one recommender on one task, such as `cj-cart/kni`. Finished cells are kept, so a second
run measures only those that are missing, or those that `--only` matches. Splits and trained models
are kept too, in the work folder.
"""

import json
import subprocess
from collections.abc import Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from kni.common.process import prepare_process

from . import timed_baselines as baselines
from . import timed_tasks as tasks
from .cells import Metrics, cell_arguments, choose, markdown, measure_cells, rewrite
from .timed_baselines import ranking
from .timed_kni import Kni
from .timed_splits import LOGS, split_folder
from .timed_tasks import Log, Recommender, Task

_METRIC = "ndcg@10"
_SASREC = "SASRec"


class Row(NamedTuple):
    table: str
    log: str
    task: Task
    recommenders: Mapping[str, Recommender | None]
    """None stands for SASRec, which is trained and measured in another process."""


_NEXT_ITEM = {
    "popularity": ranking(baselines.popularity, without_seen=True),
    "trending": ranking(baselines.trending, without_seen=True),
    "transitions": ranking(baselines.transitions, without_seen=True),
    _SASREC: None,
    "kni": Kni(),
}
_WITH_TEXT = _NEXT_ITEM | {
    "kni, no text": Kni(hide_text=True),
    "kni, text model": Kni(text_model="Xenova/all-MiniLM-L6-v2"),
}
_CART = {
    "trending": ranking(baselines.trending),
    "co-occurrence": ranking(baselines.co_occurrence),
    "own purchases": ranking(baselines.own_purchases),
    "their sum": ranking(baselines.own_and_co_occurrence),
    "kni": Kni(),
}
_BASKET = {label: _CART[label] for label in ("trending", "own purchases", "kni")}
_VISITOR = {label: _CART[label] for label in ("trending", "co-occurrence", "kni")}
_PURCHASE = {
    "trending": ranking(baselines.trending),
    "latest items": baselines.latest_items,
    "cart first": partial(baselines.latest_items, cart_first=True),
    "kni, types hidden": Kni(hide_types=True),
    "kni": Kni(goal=tasks.PURCHASE),
}
_ROWS = {
    **{name: Row("next item", name, tasks.next_items, _WITH_TEXT) for name in ("beauty", "toys")},
    **{
        name: Row("next item", name, tasks.next_items, _NEXT_ITEM)
        for name in ("beauty-shuffled", "ml-1m-order")
    },
    "cj-cart": Row("baskets", "cj", tasks.carts, _CART),
    "cj-visitor": Row("baskets", "cj", tasks.visitors_carts, _VISITOR),
    "cj-next-basket": Row("baskets", "cj", tasks.next_baskets, _BASKET),
    "retailrocket": Row("purchases", "retailrocket", tasks.purchases, _PURCHASE),
}
_CELLS = {
    f"{name}/{label}": (row, recommender)
    for name, row in _ROWS.items()
    for label, recommender in row.recommenders.items()
}


def _sasrec(split: Path, result: Path, python: str | None, *, valid: bool) -> Metrics:
    """The epoch with the best validation rows. The script makes its own split of the whole log."""
    if python and not result.exists():
        script, unfinished = Path(__file__).with_name("sasrec.py"), result.with_suffix(".part")
        logs = [split / "train.csv", split / "later.csv"]
        subprocess.run([python, "-P", script, *logs, unfinished], check=True)
        unfinished.rename(result)
    run = json.loads(result.read_text())
    return {
        _METRIC: run["best"]["valid" if valid else "test"],
        "training CPU seconds": run["best"]["cpu seconds"],
        "converged": run["converged"],
    }


def _tables(results: Mapping[str, Metrics]) -> dict[str, str]:
    def result(name: str, label: str, metric: str = _METRIC) -> float | None:
        return results.get(f"{name}/{label}", {}).get(metric)

    tables: dict[str, str] = {}
    for table in dict.fromkeys(row.table for row in _ROWS.values()):
        rows = {name: row.recommenders for name, row in _ROWS.items() if row.table == table}
        labels = list(next(iter(rows.values())))
        values = {name: [result(name, label) for label in labels] for name in rows}
        tables[table] = markdown(["NDCG@10", *labels], values)
    times: dict[str, list[float | None]] = {}
    for log, name in {row.log: name for name, row in _ROWS.items()}.items():
        cut_short = result(name, _SASREC, "converged") is False
        label = f"{log} (SASRec stopped at its time limit)" if cut_short else log
        times[label] = [result(name, model, "training CPU seconds") for model in ("kni", _SASREC)]
    header = ["Training, in CPU seconds", "kni", _SASREC]
    return tables | {"training times": markdown(header, times, decimals=0)}


def main() -> None:
    parser = cell_arguments(__doc__, sorted({log.folder for log in LOGS.values() if log.folder}))
    parser.add_argument("--work", type=Path, default=Path(".bench/timed"))
    parser.add_argument("--retrain", action="store_true", help="ignore kni's kept bundles")
    parser.add_argument("--valid", action="store_true", help="on validation rows; keeps the page")
    parser.add_argument("--sasrec-python", metavar="PATH", help="see benchmarks/sasrec.py")
    given = parser.parse_args()
    prepare_process()
    split = partial(split_folder, data=given.data, work=given.work, valid=given.valid)
    read = lru_cache(1)(Log.read)

    def sasrec_result(row: Row) -> Path:
        return given.work / f"sasrec-{row.log}.json"

    def measure(cell: str) -> Metrics:
        row, recommender = _CELLS[cell]
        if recommender is None:
            whole = split(row.log, valid=False)
            return _sasrec(whole, sasrec_result(row), given.sasrec_python, valid=given.valid)
        log = read(split(row.log))
        times = recommender.train(log.folder) if isinstance(recommender, Kni) else {}
        queries = row.task(log)
        return times | {_METRIC: tasks.mean_ndcg(recommender(log, queries), queries)}

    available = [
        cell
        for cell, (row, recommender) in _CELLS.items()
        if recommender or given.sasrec_python or sasrec_result(row).exists()
    ]
    saved = given.work / ("valid.json" if given.valid else "test.json")
    chosen = choose(available, given.only, saved)
    for row, recommender in map(_CELLS.__getitem__, chosen):
        if given.retrain and isinstance(recommender, Kni):
            recommender.forget(split(row.log))
    tables = _tables(measure_cells(chosen, measure, saved, [_METRIC]))
    if not given.valid:
        rewrite(given.page, tables)
    print(*tables.values(), sep="\n\n")


if __name__ == "__main__":
    main()
