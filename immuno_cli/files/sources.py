"""A file or pipe as a stream of UTF-8 bytes, whether it holds text, gzip, Parquet or JSON lines."""

import codecs
import gzip
import io
import queue
import shutil
import tempfile
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import polars as pl

from immuno_cli.errors import ImmunoError

STDIN = "-"
_READ_BYTES = 2**18
_BLOCK_BYTES = 2**21
_GATHER_SECONDS = 0.005


def source_name(path: str) -> str:
    return "standard input" if path == STDIN else path


def is_regular_file(path: str) -> bool:
    return path != STDIN and Path(path).is_file()


def read_bytes(path: str, encoding: str = "utf-8", start: int = 0) -> Iterator[bytes]:
    """The text from byte `start` on, in pieces as they become available."""
    try:
        with ExitStack() as stack:
            stream = stack.enter_context(
                open(0, "rb", closefd=False) if path == STDIN else Path(path).open("rb")
            )
            magic = stream.read(2)
            if magic == b"\x1f\x8b":
                stream = io.BufferedReader(
                    stack.enter_context(gzip.open(io.BufferedReader(_Replay(magic, stream))))
                )  # type: ignore[type-var]
                magic = stream.read(2)
            if magic == b"PA":
                magic += stream.read(2)
            if magic in (b"PAR1", b'{"'):
                yield from _skip(_as_csv(magic, stream), start)
            elif encoding != "utf-8":
                yield from _skip(
                    (text.encode() for text in codecs.iterdecode(_pieces(magic, stream), encoding)), start
                )
            elif start and isinstance(stream.raw, io.FileIO):
                stream.seek(start)
                yield from _pieces(b"", stream)
            else:
                yield from _skip(_pieces(magic, stream), start)
    except UnicodeError:
        raise ImmunoError(f"{source_name(path)} is not {encoding} text; check --encoding") from None
    except (
        EOFError,
        zlib.error,
        gzip.BadGzipFile,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        raise ImmunoError(
            f"{source_name(path)} cannot be read as a table: {str(error).splitlines()[0]}"
        ) from None


class _Replay(io.RawIOBase):
    """A stream with its first bytes put back, which a pipe cannot do by seeking."""

    def __init__(self, first: bytes, stream: io.BufferedReader) -> None:
        self._first, self._stream = first, stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: bytearray) -> int:  # type: ignore[override]
        data, self._first = self._first or self._stream.read1(len(buffer)), b""
        buffer[: len(data)] = data
        return len(data)


def _pieces(first: bytes, stream: io.BufferedReader) -> Iterator[bytes]:
    yield first
    while piece := stream.read1(_READ_BYTES):
        yield piece


def _skip(pieces: Iterable[bytes], count: int) -> Iterator[bytes]:
    for piece in pieces:
        yield piece[count:]
        count = max(count - len(piece), 0)


def _as_csv(magic: bytes, stream: io.BufferedReader) -> Iterator[bytes]:
    """Typed formats take the same way as text, so that they give the same results."""
    with tempfile.TemporaryFile() as copy:
        copy.write(magic)
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        table = pl.scan_parquet(copy) if magic == b"PAR1" else pl.scan_ndjson(copy, infer_schema_length=None)
        types = table.collect_schema()
        table = table.select(
            pl.col(name).dt.total_seconds(fractional=True) if isinstance(kind, pl.Duration) else pl.col(name)
            for name, kind in types.items()
            if not kind.is_nested() and kind != pl.Binary
        )
        yield table.head(0).collect().write_csv().encode()
        rows = max(200_000 // max(len(types), 1), 1)
        for batch in table.collect_batches(chunk_size=rows):
            yield batch.write_csv(include_header=False, null_value="" if batch.width > 1 else "NA").encode()


def gather(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Join pieces into blocks, but never wait more than a moment for a block to fill.

    A thread reads ahead: it is the portable way to ask whether a pipe has more, and it overlaps unzipping.
    """
    waiting: queue.Queue[bytes | Exception | None] = queue.Queue(maxsize=32)
    abandoned = threading.Event()

    def read_ahead() -> None:
        try:
            for piece in pieces:
                if abandoned.is_set():
                    return
                waiting.put(piece)
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read_ahead, daemon=True).start()
    try:
        while True:
            item = waiting.get()
            block, size, deadline = [], 0, time.monotonic() + _GATHER_SECONDS
            with suppress(queue.Empty):
                while isinstance(item, bytes):
                    block.append(item)
                    size += len(item)
                    if size >= _BLOCK_BYTES:
                        break
                    item = waiting.get(timeout=max(deadline - time.monotonic(), 0))
            yield b"".join(block)
            if isinstance(item, Exception):
                raise item
            if item is None:
                return
    finally:
        abandoned.set()
        while not waiting.empty():
            waiting.get()
