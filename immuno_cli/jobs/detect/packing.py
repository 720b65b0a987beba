"""Outputs that are no plain text: compressed files and Parquet."""

import bz2
import gzip
import io
import lzma
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from immuno_cli.errors import ImmunoError

_COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    # Without a name and a time, the same rows make the same file.
    ".gz": lambda stream: gzip.GzipFile("", "wb", 6, stream, mtime=0),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb", preset=1),
}
_NOT_WRITTEN = (".xlsx", ".zip", ".zst")
_MOST_FRAMES, _PART_BYTES = 1_000, 2**23


def form_of(path: str) -> str:
    """The form that a file's name asks for."""
    name = Path(path.lower())
    if name.suffix in _NOT_WRITTEN:
        raise ImmunoError(f"{path}: {name.suffix} is not written; name a .csv, .csv.gz or .parquet file")
    suffix = Path(name.stem).suffix if name.suffix in _COMPRESSORS else name.suffix
    return {".jsonl": "jsonl", ".parquet": "parquet"}.get(suffix, "csv")


def is_packed(path: str | None, form: str | None) -> bool:
    return form == "parquet" or Path(path or "").suffix.lower() in _COMPRESSORS


@contextmanager
def packing(stream: BinaryIO, path: str | None, form: str | None) -> Iterator[Any]:
    """A stream that writes to this one in the form and with the compression that are asked for."""
    if compress := _COMPRESSORS.get(Path(path or "").suffix.lower()):
        with compress(stream) as compressed, packing(compressed, None, form) as inner:
            yield inner
        stream.flush()
    elif form == "parquet":
        with tempfile.TemporaryDirectory() as folder:
            parts = _ParquetParts(Path(folder))
            try:
                yield parts
            finally:
                parts.join_into(stream)
    else:
        yield stream


class _ParquetParts:
    """Each write is a frame in Arrow's form. They wait on disk, as Parquet is written in one go."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._parts: list[pl.LazyFrame] = []
        self._frames: list[pl.DataFrame] = []
        self._size = 0

    def write(self, data: memoryview) -> int:
        self._frames.append(pl.read_ipc_stream(io.BytesIO(data)))
        self._size += len(data)
        return len(data)

    def flush(self) -> None:
        if len(self._frames) > _MOST_FRAMES or self._size > _PART_BYTES:
            path = self._folder / f"{len(self._parts)}.parquet"
            pl.concat(self._frames, how="diagonal").write_parquet(path, compression="lz4")
            self._parts.append(pl.scan_parquet(path, glob=False))
            self._frames, self._size = [], 0

    def join_into(self, stream: BinaryIO) -> None:
        parts = [*self._parts, *(frame.lazy() for frame in self._frames)]
        pl.concat(parts or [pl.LazyFrame()], how="diagonal").sink_parquet(stream)
        stream.flush()
