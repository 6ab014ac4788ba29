"""The scratch DuckDB database that files are loaded into, and its conversion to NumPy."""

import itertools
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import duckdb
import numpy as np
from numpy.typing import NDArray

from ...common.cpus import available_cpus
from ...common.event_types import Meaning
from .notes import Notes
from .options import ReadOptions
from .parsed import Column

# DuckDB spills to the scratch folder beyond this, and each thread needs buffers within it.
MEMORY_LIMIT = "1GB"
MAX_THREADS = 8


def literal(text: str) -> str:
    """Quotes text as an SQL string, for the places that take no parameter."""
    quoted = "'" + text.replace("'", "''") + "'"
    # DuckDB's parser stops at a NUL, which JSON can hold.
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else quoted


class Workspace:
    """The database, scratch folder and options of one run, and the messages that it collects."""

    def __init__(self, db: duckdb.DuckDBPyConnection, folder: Path, options: ReadOptions) -> None:
        self.db = db
        self.options = options
        self.notes = Notes()
        self.warnings = Notes()
        self.item_spellings: set[Literal["float", "own"]] = set()
        """Why the files that have items such as 17850.0 have them."""
        self.event_meanings: dict[str, Meaning] = {}
        """What each type of event in the files meant, by `type_key`."""
        self.context_found: set[str] = set()
        """The fields of `options.context` that some file has."""
        self.context_choices: dict[str, None] = {}
        """The names that `--context` could take, in order."""
        self.context_hints: list[str] = []
        """The unused fields that look like context."""
        self._folder = folder
        self._serial = itertools.count()

    @property
    def float_items(self) -> bool:
        """Whether the item 17850.0 is the item 17850. It is settled once the items file is read."""
        return self.item_spellings == {"float"}

    def scratch_path(self) -> Path:
        return self._folder / str(next(self._serial))

    def run(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self.db.execute(sql, parameters).fetchall()

    def scalar(self, sql: str, *parameters: object) -> Any:
        return self.run(sql, *parameters)[0][0]

    def columns_of(self, table: str) -> set[str]:
        return {name for name, *_ in self.run(f"DESCRIBE {table}")}

    def agreement(self, table: str, group: str, value: str) -> float | None:
        """How often two rows of a group have the same value, as a mean over the groups."""
        return self.scalar(f"""
            SELECT avg(same / pairs) FROM (
                SELECT sum(n * (n - 1)) AS same, sum(n) * (sum(n) - 1) AS pairs FROM (
                    SELECT {group}::VARCHAR AS id, count(*) AS n FROM {table} GROUP BY id, {value}
                ) WHERE id IS NOT NULL GROUP BY id
            ) WHERE pairs > 0
        """)

    def fetch(self, query: str, texts: Sequence[str], indexed: Sequence[str] = ()) -> list[Column]:
        """Returns a query's `texts` columns as codes, in the order of its column `position`.

        Each text column NAME leaves a table `NAME_codes` of its distinct values. Those in
        `indexed` have an up-to-date one already.
        """
        for name in texts:
            if name not in indexed:
                self.index(query, name)
        codes = ", ".join(f"{name}_codes.code AS {name}" for name in texts)
        joins = " ".join(f"JOIN {name}_codes ON {name}_codes.text = q.{name}" for name in texts)
        found = self.arrays(
            f"SELECT {codes}, position::UINTEGER AS position FROM ({query}) q {joins}"
        )
        order = np.argsort(found["position"], kind="stable")
        values = (self.arrays(f"SELECT text FROM {name}_codes ORDER BY code") for name in texts)
        return [
            Column(distinct["text"].tolist(), found[name][order])
            for name, distinct in zip(texts, values, strict=True)
        ]

    def arrays(self, query: str) -> dict[str, NDArray[Any]]:
        """The columns of a query that gives no NULL."""
        found = self.db.execute(query).fetchnumpy()
        return {name: np.asarray(array) for name, array in found.items()}

    def fetch_distinct(self, query: str, texts: Sequence[str]) -> list[Column]:
        """The distinct rows of a query, sorted so that training on them is repeatable."""
        self.run(f"CREATE OR REPLACE TABLE uniques AS SELECT DISTINCT * FROM ({query})")
        columns = self.fetch("SELECT *, rowid AS position FROM uniques", texts)
        order = np.lexsort([column.codes for column in reversed(columns)])
        return [Column(column.values, column.codes[order]) for column in columns]

    def index(self, query: str, name: str) -> None:
        self.run(f"""
            CREATE OR REPLACE TABLE {name}_codes AS
            SELECT text, (row_number() OVER (ORDER BY text) - 1)::INTEGER AS code
            FROM (SELECT DISTINCT {name} AS text FROM ({query}))
        """)


@contextmanager
def open_workspace(options: ReadOptions) -> Generator[Workspace]:
    with TemporaryDirectory(prefix="kni-") as folder:
        config: dict[str, Any] = {
            "memory_limit": MEMORY_LIMIT,
            "temp_directory": str(Path(folder, "spill")),
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(config=config) as db:
            db.execute(f"""
                SET threads = {min(available_cpus(), MAX_THREADS)};
                SET TimeZone = 'UTC';
                SET enable_progress_bar = false
            """)
            try:
                yield Workspace(db, Path(folder), options)
            except RuntimeError as error:
                # DuckDB turns Ctrl-C into an error of its own, which would end in a traceback.
                if str(error) == "Query interrupted":
                    raise KeyboardInterrupt from None
                raise
