"""Shows long work: a bar on a terminal, and plain lines anywhere else."""

import itertools
from collections.abc import Callable, Generator
from contextlib import contextmanager

import rich.progress
from rich.console import Console, RenderableType


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        # Markup is off, since users' names for things are printed.
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False
        )

    def say(self, message: RenderableType) -> None:
        self._console.print(message, soft_wrap=isinstance(message, str))

    @contextmanager
    def epochs(self, label: str, total: int, done: int) -> Generator[Callable[[str], None]]:
        """Gives a function to call with the outcome of each epoch."""
        if not self._console.is_terminal:
            numbers = itertools.count(done + 1)
            yield lambda outcome: self.say(f"{label} {next(numbers)}/{total}: {outcome}")
            return
        with self._bar() as bar:
            task = bar.add_task(label, total=total, completed=done, outcome="")
            yield lambda outcome: bar.update(task, advance=1, outcome=outcome)

    @contextmanager
    def counting(self, label: str, total: int) -> Generator[Callable[[int], None]]:
        """Gives a function to call with each amount of work done."""
        if self._console.is_terminal:
            with self._bar() as bar:
                task = bar.add_task(label, total=total, outcome="")
                yield lambda amount: bar.advance(task, amount)
            return
        done, step = 0, max(total // 10, 50_000)

        def advance(amount: int) -> None:
            nonlocal done
            if (done + amount) // step > done // step:
                self.say(f"{label}: {done + amount:,} of {total:,}")
            done += amount

        yield advance

    def _bar(self) -> rich.progress.Progress:
        return rich.progress.Progress(
            rich.progress.TextColumn("{task.description}"),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TextColumn("{task.fields[outcome]}"),
            console=self._console,
        )
