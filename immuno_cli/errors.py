"""The error that users see, and helpers for wording it."""

import errno
import sys
from collections.abc import Iterable
from difflib import get_close_matches


class ImmunoError(ValueError):
    """Bad input or settings. The message names the cause and, where there is one, the fix."""


def listing(names: Iterable[object], most: int = 12) -> str:
    texts = [str(name)[:60] for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggestion(word: str, choices: Iterable[str]) -> str:
    close = get_close_matches(word, list(choices), n=1)
    return f"; did you mean '{close[0]}'?" if close else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot steer a terminal or break a line."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def is_closed_pipe(error: BaseException) -> bool:
    """Windows reports a write to a pipe without a reader as an invalid argument."""
    invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (invalid and sys.platform == "win32")


def describe(error: BaseException) -> str:
    if isinstance(error, ImmunoError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"unexpected {type(error).__name__}: {error}"
