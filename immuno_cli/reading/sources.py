"""A file or pipe as a stream of UTF-8 bytes, be it text, compressed text, Parquet or a workbook."""

import bz2
import codecs
import gzip
import lzma
import re
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from immuno_cli.errors import ImmunoError
from immuno_cli.read_ahead import ReadAhead
from immuno_cli.reading.excel import sheet_as_csv
from immuno_cli.reading.lines import MARK_UNDECODED
from immuno_cli.reading.parquet import as_csv, is_parquet
from immuno_cli.settings import Reading

STDIN = "-"
_READ_BYTES = 2**18
_PIECES_AHEAD = 8
_GATHER_SECONDS = 0.005
_DAMAGE = (
    EOFError,
    zlib.error,
    zipfile.BadZipFile,
    lzma.LZMAError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)
# By their first bytes.
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_OTHER_ARCHIVES = rb"\x28\xb5\x2f\xfd|\x04\x22\x4d\x18"
_ZIP = b"PK\x03\x04"


class _Copy(str):
    """The path of a copy, which goes by the name of its original."""

    original: str


def source_name(path: str) -> str:
    return path.original if isinstance(path, _Copy) else "standard input" if path == STDIN else path


@contextmanager
def rereadable(path: str) -> Iterator[str]:
    """The path of a file. A pipe is first copied to a temporary one."""
    if is_regular_file(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="immuno-") as folder:
        copy = _Copy(Path(folder, "input"))
        copy.original = source_name(path)
        with _opened(path) as stream, Path(copy).open("wb") as kept:
            shutil.copyfileobj(stream, kept)
        yield copy


def _opened(path: str) -> BinaryIO:
    # Not sys.stdin: a thread that still waits on that at exit makes Python abort.
    return open(0 if path == STDIN else path, "rb", closefd=path != STDIN)


def _widen_pipe(stream: BinaryIO) -> None:
    """Linux passes on 64 KiB at a time, unless it is asked for more."""
    # Files and other systems have no such setting.
    with suppress(ImportError, AttributeError, OSError):
        import fcntl

        fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, _READ_BYTES)


def is_regular_file(path: str) -> bool:
    return path != STDIN and Path(path).is_file()


def read_bytes(
    path: str,
    reading: Reading,
    start: int = 0,
    on_csv: Callable[[Reading, str], None] = lambda form, hint: None,
) -> Iterator[bytes]:
    """The text from byte `start` on, in pieces as they become available.

    Parquet and workbooks become CSV, so that they give the same results. `on_csv` is first told
    how to read that, and a hint for where its columns are not found.
    """
    encoding = reading.encoding
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(_opened(path))
            _widen_pipe(stream)
            first = stream.peek(1)
            if re.match(_OTHER_ARCHIVES, first):
                raise ImmunoError(f"{source_name(path)} is a binary file, packed by zstd or lz4; unpack it")
            unpack = next((opener for magic, opener in _UNPACKERS.items() if re.match(magic, first)), None)
            if unpack:
                stream = stack.enter_context(unpack(stream))
            # A pipe's rows must not wait for a piece to fill.
            read = stream.read if is_regular_file(path) else stream.read1
            pieces: Iterable[bytes] = iter(lambda: read(_READ_BYTES), b"")
            if is_parquet(stream.peek(1)):
                on_csv(Reading(delimiter=",", decimal=".", header=True), "")
                pieces = as_csv(stream)
            elif stream.peek(1).startswith(_ZIP):
                on_csv(
                    replace(reading, delimiter=","), "" if reading.sheet else " (first sheet; see --sheet)"
                )
                pieces = sheet_as_csv(stream.read(), reading, source_name(path))
            elif encoding != "utf-8":
                pieces = (text.encode() for text in codecs.iterdecode(pieces, encoding, MARK_UNDECODED))
            elif start and not unpack:
                stream.seek(start)
                start = 0
            yield from _skip(pieces, start)
    except UnicodeError:
        raise ImmunoError(f"{source_name(path)} is not {encoding} text; check --encoding") from None
    except (*_DAMAGE, OSError) as error:
        # gzip and bzip2 tell of damage by an OSError without a number.
        if isinstance(error, OSError) and error.errno:
            raise
        cause = str(error).partition("\n")[0]
        raise ImmunoError(f"{source_name(path)} cannot be read as a table: {cause}") from None


def _skip(pieces: Iterable[bytes], count: int) -> Iterator[bytes]:
    for piece in pieces:
        yield piece[count:]
        count = max(count - len(piece), 0)


def gather(pieces: Iterator[bytes], wanted: Callable[[], int]) -> Iterator[bytes]:
    """Join pieces up to about the `wanted` size, but never wait more than a moment for them."""
    with ReadAhead(pieces, most=_PIECES_AHEAD) as waiting:
        for first in waiting:
            yield _filled(first, waiting, wanted())


def _filled(first: bytes, waiting: ReadAhead[bytes], wanted: int) -> bytes:
    pieces, size, deadline = [first], len(first), time.monotonic() + _GATHER_SECONDS
    while size + len(pieces[-1]) / 2 < wanted and waiting.has_more(deadline - time.monotonic()):
        pieces.append(next(waiting))
        size += len(pieces[-1])
    return b"".join(pieces)
