"""Releases and their comparisons, as text for a terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..store.releases.comparison import Comparison, RateComparison
    from ..store.releases.head_to_head import HeadToHead

_JUDGEMENTS = {
    "better": "The new model is better than the live release.",
    "worse": "The new model is worse than the live release.",
    "no_clear_difference": "There is no clear difference from the live release.",
}


def release_table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Releases that no longer serve had other days and other users, so they show no clicks."""
    lines = [["release", "role", "model", "lists", "clicked", "click rate", "at publish"]]
    for row in rows:
        role, clicks, judged = "", ["", "", ""], ""
        if row["role"]:
            role = f"{row['role']} {row['percent']:g}%"
            clicks = [f"{row['replies']:,}", f"{row['clicks']:,}", _percent(row["click_rate"])]
        if result := row["head_to_head"]:
            judged = f"{result['verdict'].replace('_', ' ')} (vs {result['against']})"
        lines.append([row["release"], role, row["model"], *clicks, judged])
    return _aligned(lines, "<<<>>><")


def comparison_text(comparison: "Comparison", *, running: bool) -> str:
    sides = {"live": comparison.live, "canary": comparison.canary}
    heading = [[role, side.release, f"{side.lists:,} lists"] for role, side in sides.items()]
    window = "No list has been counted yet."
    if comparison.since and comparison.until:
        window = f"From {comparison.since:%Y-%m-%d %H:%M} to {comparison.until:%Y-%m-%d %H:%M} UTC."
    if not running:
        window += " This canary has ended."
    lines = [["share of lists with", "live", "", "canary", "", "lift", "95% interval"]]
    lines.append(["any click", *_cells(comparison.click_rate)])
    lines += ([name, *_cells(rates)] for name, rates in comparison.conversion.items())
    table = _aligned(lines, "<><><><")
    return "\n".join([_aligned(heading, "<<>"), window, "", table, "", comparison.summary])


def head_to_head_text(result: "HeadToHead") -> str:
    low, high = result.difference_interval
    return (
        f"On the rows of {result.users:,} users after {result.since:%Y-%m-%d %H:%M} UTC, which "
        f"neither model was trained on, {result.metric} is {result.candidate:.4f} for the new "
        f"model and {result.live:.4f} for the live release.\n"
        f"The difference is {result.candidate - result.live:+.4f} "
        f"(95% interval {low:+.4f} to {high:+.4f}). {_JUDGEMENTS[result.verdict]}"
    )


def _cells(rates: "RateComparison") -> list[str]:
    cells: list[str] = []
    for rate, interval in (rates.live, rates.live_interval), (rates.canary, rates.canary_interval):
        cells += _percent(rate), "({:.2%} to {:.2%})".format(*interval) if interval else ""
    lift, low, high = (_percent(value, "+.1%") for value in (rates.lift, *rates.lift_interval))
    if high == "-":
        return [*cells, lift, "" if low == "-" else f"{low} or more"]
    return [*cells, lift, f"{low} to {high}"]


def _percent(value: float | None, style: str = ".2%") -> str:
    return "-" if value is None else format(value, style)


def _aligned(lines: Sequence[Sequence[str]], sides: str) -> str:
    """`sides` has a < or a > for each column."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    styles = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
    return "\n".join("  ".join(map(format, line, styles)).rstrip() for line in lines)
