"""Parquet, turned into CSV."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO

import polars as pl

from immuno_cli.columns.frames import plain_columns

_FIRST_ROWS, _MOST_ROWS = 256, 2**17
_BATCH_BYTES, _PIECE_BYTES = 2**24, 2**19


def is_parquet(first_bytes: bytes) -> bool:
    """A column may be called PAR1, but no control character follows that."""
    return bool(re.match(rb"PAR1[\x00-\x08\x0e-\x1f]", first_bytes))


def as_csv(stream: IO[bytes]) -> Iterator[bytes]:
    # Otherwise Polars panics at a zone such as +05:30.
    os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
    # The columns are known only at the end of the file, and a pipe cannot be read twice.
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        table = plain_columns(pl.scan_parquet(copy))
        header = table.head(0).collect()
        yield header.write_csv().encode()
        # In a lone column an empty cell would be a blank line.
        missing = "" if header.width > 1 else "NA"
        start, count = 0, _FIRST_ROWS
        while len(batch := table.slice(start, count).collect()):
            for piece in batch.iter_slices(_rows_in(_PIECE_BYTES, batch)):
                yield piece.write_csv(include_header=False, null_value=missing).encode()
            start, count = start + len(batch), min(_rows_in(_BATCH_BYTES, batch), _MOST_ROWS)


def _rows_in(size: int, batch: pl.DataFrame) -> int:
    """How many rows like these take so many bytes. Counting cells would overlook long text."""
    return int(size * len(batch) / (batch.estimated_size() + 1)) + 1
