"""Times `read_interactions` against a bare DuckDB scan that maps the same ids to numbers.

    python -m benchmarks.reading [--rows 10000000] [--shapes plain numbered long dates parquet]

The bare scan runs twice: with ids as text, as kni must hold them, and with the types that DuckDB
finds, which is quicker where ids are numbers. Each measurement runs in a fresh process, so that
the peak memory is its own.
"""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb

from kni.offline.read import read_interactions

_USER, _ITEM = "hash(n, 'user') % 500000", "hash(n, 'item') % 100000"
_MOMENT = "make_timestamp((1700000000 + 3 * n) * 1000000)"
# The file's suffix, and SQL for its user, item and timestamp.
SHAPES = {
    "plain": ("csv", f"'u' || {_USER}", f"'i' || {_ITEM}", "1700000000 + n"),
    "numbered": ("csv", _USER, _ITEM, "1700000000 + n"),
    "long": ("csv", f"md5(({_USER})::VARCHAR)", f"md5(({_ITEM})::VARCHAR)", _MOMENT),
    "dates": ("csv", _USER, _ITEM, f"strftime({_MOMENT}, '%d/%m/%Y %H:%M')"),
    "parquet": ("parquet", _USER, _ITEM, _MOMENT),
}


class ReadCost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float


def generate(path: Path, shape: str, rows: int) -> None:
    _, user, item, timestamp = SHAPES[shape]
    duckdb.execute("SET enable_progress_bar = false")
    duckdb.execute(f"""
        CREATE VIEW log AS
        SELECT {user} AS user, {item} AS item, 1 + hash(n) % 5 AS rating, {timestamp} AS timestamp
        FROM range({rows}) AS numbers(n)
    """)
    duckdb.execute("COPY log TO ?", [str(path)])


def bare_scan(path: Path, columns: str) -> None:
    """No checks, no skipped rows and no file order."""
    duckdb.execute("SET enable_progress_bar = false")
    read = duckdb.read_parquet if path.suffix == ".parquet" else duckdb.read_csv
    read(str(path)).select(columns).to_table("log")
    duckdb.execute("""
        WITH users AS (
            SELECT user, row_number() OVER ()::INTEGER AS code FROM (SELECT DISTINCT user FROM log)
        ), items AS (
            SELECT item, row_number() OVER ()::INTEGER AS code FROM (SELECT DISTINCT item FROM log)
        )
        SELECT users.code AS user, items.code AS item
        FROM log JOIN users USING (user) JOIN items USING (item)
    """).fetchnumpy()


def full_read(path: Path) -> None:
    read_interactions([str(path)])


def measure(work: Callable[[Path], None], path: Path) -> ReadCost:
    start, cpu_start = time.perf_counter(), time.process_time()
    work(path)
    peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    cpu_seconds = time.process_time() - cpu_start
    return ReadCost(time.perf_counter() - start, cpu_seconds, peak_kib * 1024 / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    arguments = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    as_text = "* REPLACE (user::VARCHAR AS user, item::VARCHAR AS item)"
    works = [full_read, partial(bare_scan, columns=as_text), partial(bare_scan, columns="*")]
    print("| Shape | kni | CPU | Peak memory | Against text ids | Against DuckDB's own types |")
    print("|---|---|---|---|---|---|")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for shape in arguments.shapes:
            with TemporaryDirectory() as folder:
                path = Path(folder, f"log.{SHAPES[shape][0]}")
                pool.submit(generate, path, shape, arguments.rows).result()
                full, *bare = (pool.submit(measure, work, path).result() for work in works)
            ratios = " | ".join(f"{full.seconds / cost.seconds:.1f}x" for cost in bare)
            times = f"{full.seconds:.1f} s | {full.cpu_seconds:.1f} s"
            print(f"| {shape} | {times} | {full.peak_gb:.2f} GB | {ratios} |")


if __name__ == "__main__":
    main()
