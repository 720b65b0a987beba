"""A file or pipe as a stream of UTF-8 bytes, whether it holds text, gzip, Parquet or JSON lines."""

import codecs
import gzip
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from immuno_cli.errors import ImmunoError
from immuno_cli.read_ahead import ReadAhead
from immuno_cli.reading.typed import as_csv, scanner_for

STDIN = "-"
_READ_BYTES = 3 * 2**16
_BLOCK_BYTES = 6 * _READ_BYTES
_GATHER_SECONDS = 0.005
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, pl.exceptions.PolarsError, pl.exceptions.PanicException)


def source_name(path: str) -> str:
    return "standard input" if path == STDIN else path


def is_regular_file(path: str) -> bool:
    return path != STDIN and Path(path).is_file()


def read_bytes(
    path: str, encoding: str = "utf-8", start: int = 0, on_typed: Callable[[], None] = lambda: None
) -> Iterator[bytes]:
    """The text from byte `start` on, in pieces as they become available.

    Parquet and JSON lines become CSV, so that they give the same results; `on_typed` is told first.
    """
    try:
        with ExitStack() as stack:
            # Not sys.stdin: a thread that still waits on that at exit makes Python abort.
            stream: Any = stack.enter_context(open(0 if path == STDIN else path, "rb", closefd=path != STDIN))
            zipped = stream.peek(1).startswith(b"\x1f")
            if zipped:
                stream = stack.enter_context(gzip.open(stream))
            pieces: Iterable[bytes] = iter(lambda: stream.read1(_READ_BYTES), b"")
            if scan := scanner_for(stream.peek(1)):
                on_typed()
                pieces = as_csv(stream, scan)
            elif encoding != "utf-8":
                pieces = (text.encode() for text in codecs.iterdecode(pieces, encoding))
            elif start and not zipped:
                stream.seek(start)
                start = 0
            yield from _skip(pieces, start)
    except UnicodeError:
        raise ImmunoError(f"{source_name(path)} is not {encoding} text; check --encoding") from None
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise ImmunoError(f"{source_name(path)} cannot be read as a table: {cause}") from None


def _skip(pieces: Iterable[bytes], count: int) -> Iterator[bytes]:
    for piece in pieces:
        yield piece[count:]
        count = max(count - len(piece), 0)


def gather(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Join pieces into blocks, but never wait more than a moment for a block to fill."""
    with ReadAhead(pieces, most=6) as waiting:
        for first in waiting:
            block, size, deadline = [first], len(first), time.monotonic() + _GATHER_SECONDS
            # Wide rows get larger blocks, or each would hold too few to be worth its fixed costs.
            most = _BLOCK_BYTES * (1 if first.count(b"\n", 0, 2**14) > 32 else 4)
            while size < most and waiting.has_more(deadline - time.monotonic()):
                block.append(next(waiting))
                size += len(block[-1])
            yield b"".join(block)
