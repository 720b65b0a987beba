"""Parquet and JSON lines, turned into CSV."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

import polars as pl

from immuno_cli.columns.frames import plain_columns

Scanner = Callable[[IO[bytes]], pl.LazyFrame]
_BATCH_CELLS = 200_000


def scanner_for(first_bytes: bytes) -> Scanner | None:
    """None for anything else. A column may be called PAR1, but no control character follows that."""
    if re.match(rb"PAR1[\x00-\x08\x0e-\x1f]", first_bytes):
        return pl.scan_parquet
    if re.match(rb'\s*\{\s*"', first_bytes):
        return partial(pl.scan_ndjson, infer_schema_length=None)
    return None


def as_csv(stream: IO[bytes], scan: Scanner) -> Iterator[bytes]:
    # The columns are known only at the end of either format, and a pipe cannot be read twice.
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        table = plain_columns(scan(copy))
        header = table.head(0).collect()
        yield header.write_csv().encode()
        # In a lone column an empty cell would be a blank line.
        missing = "" if header.width > 1 else "NA"
        for batch in table.collect_batches(chunk_size=_BATCH_CELLS // (header.width + 1) + 1):
            yield batch.write_csv(include_header=False, null_value=missing).encode()
