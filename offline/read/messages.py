"""Formats values for messages, keeping each to one line whatever a file holds."""

from collections.abc import Iterable

_MAX_VALUE = 60


def quoted(value: str) -> str:
    return repr(value if len(value) <= _MAX_VALUE else value[:_MAX_VALUE] + "...")


def listed(values: Iterable[str], limit: int = 12) -> str:
    return joined(map(quoted, values), limit)


def joined(phrases: Iterable[str], limit: int = 12) -> str:
    every = list(phrases)
    rest = f" and {len(every) - limit:,} more" if len(every) > limit else ""
    return ", ".join(every[:limit]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def share(part: int, whole: int, noun: str) -> str:
    return f"{part:,} of {counted(whole, noun)} ({part / whole:.1%})"


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
