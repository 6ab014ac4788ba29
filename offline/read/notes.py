"""The lines of the summary. What several files have in common is said once, with their totals."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

from .messages import counted

Render = Callable[[Counter[str]], str]
"""Writes what follows the names of some files, given the sums of their counts."""


@dataclass
class _Note:
    render: Render
    files: list[str] = field(default_factory=list[str])
    counts: Counter[str] = field(default_factory=Counter[str])

    def __str__(self) -> str:
        files, text = self.files, self.render(self.counts)
        if len(files) > 2:
            files = [files[0], counted(len(files) - 1, "more file")]
        return f"{' and '.join(files)}: {text}" if files else text


class Notes:
    def __init__(self) -> None:
        self._notes: dict[Hashable, _Note] = {}

    def add(self, text: str, file: str | None = None, key: Hashable = None) -> None:
        """Files with the same `key`, or else the same text, share the first one's line."""
        note = self._notes.setdefault(key or text, _Note(lambda _: text))
        note.files += [file] if file else []

    def add_counts(
        self, file: str, key: Hashable, counts: Mapping[str, int], render: Render
    ) -> None:
        """Files with the same `key` share a line."""
        note = self._notes.setdefault(key, _Note(render))
        note.files.append(file)
        note.counts.update(counts)

    def add_count(self, file: str, count: int, noun: str, text: str) -> None:
        """Notes "3 rows `text`"."""
        self.add_counts(file, text, {noun: count}, lambda n: f"{counted(n[noun], noun)} {text}")

    def lines(self) -> list[str]:
        return list(map(str, self._notes.values()))
