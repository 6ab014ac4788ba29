"""Reads interactions, graphs, items, users and friendships from the files that people have.

sources (paths and URLs) ▸ formats (a Table) ▸ columns (their roles) ▸ loaders (DuckDB) ▸ parsed
"""

from .dataset import Dataset, read_dataset, read_interactions
from .options import ReadOptions
from .summary import summarise

__all__ = ["Dataset", "ReadOptions", "read_dataset", "read_interactions", "summarise"]
