"""Reads interactions, graphs, items and friendships from the files that people have.

sources ▸ formats (a Table) ▸ columns ▸ loading into a scratch DuckDB ▸ arrays
"""

from .attributes import graph_attributes
from .dataset import Dataset, read_dataset, read_interactions
from .options import ReadOptions
from .social import Friendships
from .summary import LogSummary, summarise

__all__ = [
    "Dataset",
    "Friendships",
    "LogSummary",
    "ReadOptions",
    "graph_attributes",
    "read_dataset",
    "read_interactions",
    "summarise",
]
