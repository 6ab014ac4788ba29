"""A Matplotlib chart that becomes inline SVG."""

import io
from html import escape

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

GREY = "#8a93a6"
"""The colour of a reference to compare with. All the colours suit a light page and a dark one."""

_STYLE = {
    "axes.prop_cycle": cycler(color=["#4a7bf0", "#e07b1f", "#1aa58b"]),
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.linewidth": 0,
    "font.size": 9,
    "grid.color": f"{GREY}40",
    "lines.markersize": 3.5,
    "svg.fonttype": "none",  # Text stays text, and the page's style sheet colours it.
    "text.parse_math": False,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}
chart_style = matplotlib.style.context(["default", _STYLE])
"""Decorates a function that draws charts. It also keeps the user's matplotlibrc out."""


class Chart:
    """Plot labelled series on `axes`, then call `html`."""

    def __init__(self, title: str, caption: str, x_label: str, y_label: str) -> None:
        self._title, self._caption, self._figure = title, caption, Figure(figsize=(4.6, 3.1))
        self.axes = self._figure.add_axes((0.15, 0.14, 0.83, 0.7), xlabel=x_label, ylabel=y_label)

    def html(self) -> str:
        self._figure.legend(loc="upper left", ncols=2, frameon=False, borderaxespad=0)
        file, no_metadata = io.StringIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
        self._figure.savefig(file, format="svg", transparent=True, metadata=no_metadata)
        title, svg = escape(self._title), file.getvalue().partition("<svg")[2]
        return (
            f'<figure><h2>{title}</h2><svg role="img" aria-label="{title}"{svg}'
            f"<figcaption>{escape(self._caption)}</figcaption></figure>"
        )
