"""Where detect's bytes go: standard output, a file that is replaced, or one that grows."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from immuno_cli.files.atomic import replacing


class Output:
    def __init__(self, stream: BinaryIO, durable: bool = False) -> None:
        self._stream, self._durable = stream, durable

    def write(self, data: bytes) -> None:
        # An unbuffered stream may take only a part.
        view = memoryview(data)
        while view:
            view = view[self._stream.write(view) :]
        self._stream.flush()

    def mark(self) -> int:
        """Make sure that what was written is on disk, and return a size to roll back to."""
        if not self._durable:
            return 0
        os.fsync(self._stream.fileno())
        return os.fstat(self._stream.fileno()).st_size

    def roll_back(self, size: int) -> None:
        if self._durable:
            self._stream.truncate(size)


@contextmanager
def open_output(path: str | None, append: bool) -> Iterator[Output]:
    if path is None or path == "-":
        yield Output(sys.stdout.buffer)
    elif append:
        with Path(path).open("ab", buffering=0) as stream:
            yield Output(stream, durable=Path(path).is_file())
    else:
        with replacing(path) as stream:
            yield Output(stream)
