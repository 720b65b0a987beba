"""Where detect's bytes go: standard output, a file that is replaced, or one that grows."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from immuno_cli.atomic import replacing

# The second is a link to wherever the shell has sent the output, which must not be replaced.
STDOUT = ("-", "/dev/stdout")


class Output:
    """Bytes that are passed on at once, and cannot be taken back."""

    # Whether it holds rows of earlier runs.
    continued = False

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self._stream, self._name = stream, name

    def write(self, data: bytes) -> None:
        try:
            # An unbuffered stream may take only a part.
            rest = memoryview(data)
            while rest:
                rest = rest[self._stream.write(rest) :]
            self._stream.flush()
        except OSError as error:
            error.filename = self._name
            raise

    def sync(self) -> None:
        """Make sure that what was written is on disk."""

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If the block fails, take back what it wrote, where that can be done."""
        yield


class GrowingFile(Output):
    def __init__(self, stream: BinaryIO, name: str) -> None:
        super().__init__(stream, name)
        self.continued = self._size() > 0
        if self.continued:
            stream.seek(-1, os.SEEK_END)
            # A run that was killed may have left half a line, which must not spoil the next.
            if stream.read(1) != b"\n":
                self.write(b"\n")

    def sync(self) -> None:
        os.fsync(self._stream.fileno())

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        size = self._size()
        try:
            yield
        # Not on a forced stop, which may come just after the state was saved: rows twice beat rows lost.
        except Exception:
            self._stream.truncate(min(size, self._size()))
            raise

    def _size(self) -> int:
        return os.fstat(self._stream.fileno()).st_size


@contextmanager
def open_output(path: str | None, append: bool, live: bool, keep_old: bool = True) -> Iterator[Output]:
    """A live input's results can be read as they come. With `keep_old`, a file stays whole until the end."""
    if path is None or path in STDOUT:
        yield Output(sys.stdout.buffer, "standard output")
    elif append and (Path(path).is_file() or not Path(path).exists()):
        with Path(path).open("a+b", buffering=0) as stream:
            yield GrowingFile(stream, path)
    elif live and keep_old and Path(path).is_file():
        with _beside(Path(path).resolve()) as stream:
            yield Output(stream, path)
    else:
        with Path(path).open("wb") if live else replacing(path) as stream:
            yield Output(stream, path)


@contextmanager
def _beside(old: Path) -> Iterator[BinaryIO]:
    """Like `replacing`, but the draft outlives a failure, because a pipe's rows cannot be read again."""
    draft = old.with_name(f"{old.name}.partial")
    try:
        with draft.open("wb") as stream:
            shutil.copymode(old, draft)
            yield stream
            os.fsync(stream.fileno())
        draft.replace(old)
    finally:
        if draft.exists() and not draft.stat().st_size:
            draft.unlink()
