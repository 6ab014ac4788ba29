"""Line and bar charts as SVG. A plotting library takes longer to import than a small run does."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

_WIDTH, _HEIGHT = 440, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 428, 10, 208
_MAX_TICKS = 6


@dataclass(frozen=True)
class Series:
    name: str
    x: NDArray[Any]
    y: NDArray[Any]
    shape: Literal["line", "dots", "bars"] = "line"
    guide: bool = False
    """Drawn grey, as something to compare with."""


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    categories: Sequence[str] = ()
    """Names for the places 0, 1, … of the x axis."""
    from_zero: bool = True


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def around(cls, values: NDArray[Any]) -> "_Axis":
        """One that starts and ends on a round number."""
        low, high = float(values.min()), float(values.max())
        rough = ((high - low) or abs(high) or 1) / _MAX_TICKS
        if np.issubdtype(values.dtype, np.integer):
            rough = max(rough, 1)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step + 1e-9)
        ticks = [n * step for n in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]
        decimals = max(-math.floor(math.log10(step) + 1e-9), 0)
        return cls(ticks[0], ticks[-1], {tick: f"{tick:,.{decimals}f}" for tick in ticks})

    def place(self, values: Any, start: float, end: float) -> Any:
        return start + (values - self.low) / (self.high - self.low) * (end - start)


def draw(chart: Chart) -> str:
    """A figure element. The nth series has the class `s<n>`, for the style sheet to colour."""
    classes = ["guide" if series.guide else f"s{n}" for n, series in enumerate(chart.series)]
    legend = "".join(
        f'<li class="{name}">{escape(series.name)}</li>'
        for name, series in zip(classes, chart.series, strict=True)
    )
    return (
        f"<figure><h2>{escape(chart.title)}</h2><ul>{legend}</ul>"
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(chart.title)}">'
        f"{''.join(_plot(chart, classes))}</svg>"
        f"<figcaption>{escape(chart.caption)}</figcaption></figure>"
    )


def _plot(chart: Chart, classes: Sequence[str]) -> Iterator[str]:
    bars = [series for series in chart.series if series.shape == "bars"]
    spacing = float(np.diff(bars[0].x).min()) if bars and len(bars[0].x) > 1 else 1.0
    xs = np.concatenate([series.x for series in chart.series])
    ys = np.concatenate([series.y for series in chart.series])
    if chart.categories:
        names = {float(place): name for place, name in enumerate(chart.categories)}
        across = _Axis(-0.5, len(names) - 0.5, names)
    else:
        across = _Axis.around(np.r_[xs - spacing / 2, xs + spacing / 2] if bars else xs)
    up = _Axis.around(np.append(ys, 0) if chart.from_zero else ys)
    yield from _frame(chart, across, up)

    width = 0.8 * across.place(across.low + spacing, 0, _RIGHT - _LEFT) / max(len(bars), 1)
    # Lone points on top, and under them the first series.
    for number, series in sorted(enumerate(chart.series), key=lambda s: (len(s[1].x) == 1, -s[0])):
        x, y = across.place(series.x, _LEFT, _RIGHT), up.place(series.y, _BOTTOM, _TOP)
        if series.shape == "bars":
            x = x + (number - len(bars) / 2) * width
        yield f'<g class="{classes[number]}">{"".join(_marks(series, x, y, width))}</g>'


def _frame(chart: Chart, across: _Axis, up: _Axis) -> Iterator[str]:
    for tick, text in up.ticks.items():
        y = up.place(tick, _BOTTOM, _TOP)
        yield f'<path class="grid" d="M{_LEFT} {y:.1f}H{_RIGHT}"/>'
        yield f'<text x="{_LEFT - 7}" y="{y + 4:.1f}" class="end">{text}</text>'
    for tick, text in across.ticks.items():
        x = across.place(tick, _LEFT, _RIGHT)
        yield f'<text x="{x:.1f}" y="{_BOTTOM + 17}">{escape(text)}</text>'
    yield f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 5}">{escape(chart.x_label)}</text>'
    turned = f"translate(11 {(_TOP + _BOTTOM) / 2}) rotate(-90)"
    yield f'<text transform="{turned}">{escape(chart.y_label)}</text>'


def _marks(series: Series, x: NDArray[Any], y: NDArray[Any], width: float) -> Iterator[str]:
    points = list(zip(x.round(1).tolist(), y.round(1).tolist(), strict=True))
    if series.shape != "bars":
        yield f'<polyline points="{" ".join(f"{left},{top}" for left, top in points)}"/>'
    for (left, top), value in zip(points, series.y.tolist(), strict=True):
        tip = f"<title>{escape(series.name)}: {value:.4g}</title>"
        if series.shape == "bars":
            size = f'width="{width:.1f}" height="{_BOTTOM - top:.1f}"'
            yield f'<rect x="{left}" y="{top}" {size}>{tip}</rect>'
        elif series.shape == "dots":
            yield f'<circle cx="{left}" cy="{top}" r="{4.5 if len(points) == 1 else 2.5}">'
            yield f"{tip}</circle>"
