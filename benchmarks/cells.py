"""Measures the cells of a table, keeps them between runs, and writes tables into a page of docs.

A cell is one recommender on one data set, such as `lastfm/ALS`.
"""

import argparse
import json
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock

Metrics = dict[str, float]


def cell_arguments(description: str | None, folders: Iterable[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help=f"holds the folders {', '.join(folders)}")
    parser.add_argument("--only", action="append", help="measure these cells, such as '*/kni'")
    parser.add_argument("--page", type=Path, default=Path("docs/accuracy.md"))
    return parser


def choose(cells: Collection[str], only: Sequence[str] | None, saved: Path) -> list[str]:
    """The cells that match a pattern, or without patterns, those that have no result yet."""
    if not only:
        return [cell for cell in cells if cell not in _load(saved)]
    if chosen := [cell for cell in cells if any(fnmatch(cell, glob) for glob in only)]:
        return chosen
    raise SystemExit(f"--only matches none of: {'; '.join(cells)}")


def measure_cells(
    cells: Iterable[str], measure: Callable[[str], Metrics], saved: Path, shown: Collection[str]
) -> dict[str, Metrics]:
    """Saves each cell as it is finished and prints its `shown` metrics. Returns all saved cells."""
    saved.parent.mkdir(parents=True, exist_ok=True)
    for cell in cells:
        started = time.process_time()
        metrics = measure(cell)
        metrics["core seconds"] = time.process_time() - started
        # Several runs, each with its own --only, may share the file.
        with FileLock(saved.with_suffix(".lock")):
            saved.write_text(json.dumps(_load(saved) | {cell: metrics}, indent=1))
        values = (f"{name} {metrics[name]:.4f}" for name in shown if name in metrics)
        print(f"{cell}: {', '.join(values)} ({metrics['core seconds']:.0f} s)", flush=True)
    return _load(saved)


def markdown(
    header: Sequence[str], rows: Mapping[str, Iterable[float | None]], decimals: int = 4
) -> str:
    """A table without its empty rows."""
    lines = [f"| {' | '.join(header)} |", "|---" + "|--:" * (len(header) - 1) + "|"]
    for label, values in rows.items():
        texts = ["" if value is None else f"{value:,.{decimals}f}" for value in values]
        if any(texts):
            lines.append(f"| {' | '.join([label, *texts])} |")
    return "\n".join(lines)


def rewrite(page: Path, tables: Mapping[str, str]) -> None:
    """Put each table between its markers, or at the end if the page has none for it."""
    text = page.read_text(encoding="utf-8") if page.exists() else "# Accuracy\n"
    for name, table in tables.items():
        start, end = f"<!-- table: {name} -->", f"<!-- end: {name} -->"
        block = f"{start}\n{table}\n{end}"
        text, found = re.subn(f"{start}.*?{end}", block, text, flags=re.DOTALL)
        text += "" if found else f"\n{block}\n"
    page.write_text(text, encoding="utf-8")


def _load(path: Path) -> dict[str, Metrics]:
    return json.loads(path.read_text()) if path.exists() else {}
