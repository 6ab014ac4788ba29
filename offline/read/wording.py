"""Small pieces of the messages. Each keeps a message to one line, whatever a file holds."""

from collections.abc import Iterable

_MAX_VALUE = 60


def quoted(value: str) -> str:
    return repr(value if len(value) <= _MAX_VALUE else value[:_MAX_VALUE] + "...")


def listed(values: Iterable[str], most: int = 12) -> str:
    return joined(map(quoted, values), most)


def joined(phrases: Iterable[str], most: int = 12) -> str:
    every = list(phrases)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def share(part: int, whole: int, noun: str) -> str:
    return f"{part:,} of {counted(whole, noun)} ({part / whole:.1%})"


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
