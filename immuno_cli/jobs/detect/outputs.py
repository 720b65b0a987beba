"""Where detect's bytes go: standard output, a file that is replaced, or one that grows."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

from immuno_cli.atomic import (
    copy_access,
    is_stream,
    open_stream,
    put_in_place,
    replacing,
    sync_folder,
    write_behind,
)
from immuno_cli.errors import ImmunoError, is_closed_pipe
from immuno_cli.jobs.detect.packing import is_packed, packing

# Enough for the header of the widest table.
_TOP_BYTES = 2**19

_LARGE_WRITE = 2**18


class Output:
    """Bytes that are passed on at once, and cannot be taken back."""

    # Whether it holds rows of earlier runs.
    continued = False
    # If so, its first bytes.
    top = b""
    # Where the rows go until they may replace an older file.
    draft: Path | None = None
    # Whether an older file is replaced at the end.
    replaces = False

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self._stream, self._name = stream, name

    def write(self, data: bytes) -> None:
        try:
            # An unbuffered stream may take only a part.
            rest = memoryview(data)
            while rest:
                rest = rest[self._stream.write(rest) :]
            self._stream.flush()
            if len(data) > _LARGE_WRITE:
                write_behind(self._stream, len(data))
        except OSError as error:
            if is_closed_pipe(error):
                raise BrokenPipeError from error
            error.filename = self._name
            raise

    def sync(self) -> dict[str, int]:
        """Make sure that what was written is on disk. A file that grows gives its path and its size."""
        return {}

    def drop_earlier_runs(self) -> None:
        """Keep only what this run has written, now that it is whole."""

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If the block fails, take back what it wrote, where that can be done."""
        yield


class GrowingFile(Output):
    """A killed run may have written more than its state knows. That is not written a second time."""

    def __init__(self, stream: BinaryIO, name: str, known_sizes: Mapping[str, int]) -> None:
        super().__init__(stream, name)
        self._path = Path(name).resolve()
        self._start = min(known_sizes.get(str(self._path), self._size()), self._size())
        self.continued, self.top = self._start > 0, self._read(0, min(self._start, _TOP_BYTES))
        # Where this run's next byte belongs. It lags behind the file's end while the two agree.
        self._place = self._start
        sync_folder(self._path.parent)

    def write(self, data: bytes) -> None:
        if not data:
            return
        there = self._read(self._place, len(data))
        if not data.startswith(there):
            # The lines that agree stay as they are, and the rest goes below whatever else is there.
            differs = next(place for place, byte in enumerate(there) if byte != data[place])
            data, there = data[data.rfind(b"\n", 0, differs) + 1 :], b""
        if not there and self._size() and self._read(self._size() - 1, 1) != b"\n":
            # Half a line must not spoil the next.
            data = b"\n" + data
        super().write(data[len(there) :])
        self._place = self._place + len(data) if there else self._size()

    def sync(self) -> dict[str, int]:
        os.fsync(self._stream.fileno())
        return {str(self._path): self._place}

    def drop_earlier_runs(self) -> None:
        if self._start:
            self._stream.seek(self._start)
            with replacing(self._name) as stream:
                shutil.copyfileobj(self._stream, stream)
                # Windows replaces no file that is open.
                self._stream.close()

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        size = self._size()
        try:
            yield
        # Not on a forced stop, which may come just after the state was saved.
        except Exception:
            self._stream.truncate(min(size, self._size()))
            raise

    def _read(self, start: int, size: int) -> bytes:
        self._stream.seek(start)
        return self._stream.read(size)

    def _size(self) -> int:
        return os.fstat(self._stream.fileno()).st_size


@contextmanager
def open_output(
    path: str | None, known_sizes: Mapping[str, int] | None, live: bool, form: str | None = None
) -> Iterator[Output]:
    """With `known_sizes`, a file grows. Otherwise an old one stays whole until the end."""

    if path is None or path == "-":
        yield from _packed(sys.stdout.buffer, "standard output", form)
    elif is_stream(path):
        with open_stream(path) as stream:
            yield from _packed(stream, path, form)
    elif known_sizes is not None and is_packed(path, form):
        raise ImmunoError(f"{path} would have to grow, which only plain text can; name a .csv or .jsonl file")
    elif known_sizes is not None or (live and not Path(path).exists()):
        with Path(path).open("a+b", buffering=0) as stream:
            if is_packed(path, form):
                yield from _packed(stream, path, form)
            else:
                yield GrowingFile(stream, path, known_sizes or {})
    elif live:
        with _beside(path) as (draft, stream):
            yield from _packed(stream, path, form, replaces=True, draft=draft)
    else:
        with replacing(path) as stream:
            yield from _packed(stream, path, form, replaces=Path(path).exists())


def _packed(
    stream: BinaryIO, name: str, form: str | None, replaces: bool = False, draft: Path | None = None
) -> Iterator[Output]:
    with packing(stream, name, form) as packed:
        output = Output(packed, name)
        output.replaces, output.draft = replaces, draft
        yield output


@contextmanager
def _beside(path: str) -> Iterator[tuple[Path, Any]]:
    """Like `replacing`, but each draft outlives a failure, because a pipe's rows cannot be read again."""
    old = Path(path).resolve()
    names = (f"{old.name}.partial" + (f".{number}" if number > 1 else "") for number in count(1))
    draft = next(draft for draft in map(old.with_name, names) if not os.path.lexists(draft))
    try:
        with draft.open("xb") as stream:
            copy_access(old, draft)
            yield draft, stream
            os.fsync(stream.fileno())
        put_in_place(draft, old)
    finally:
        if draft.exists() and not draft.stat().st_size:
            draft.unlink()
