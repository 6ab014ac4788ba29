"""The report of a training run: one HTML file, with no script and nothing to fetch.

`metric_charts` and `entropy` plot the charts, and `page` puts them together.
"""

from .page import REPORT, render_report

__all__ = ["REPORT", "render_report"]
