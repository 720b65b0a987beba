"""What files and data frames have in common, and how a model's columns are found in them."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import polars as pl

from immuno_cli.columns.schema import Schema, column_key
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.numeric.arrays import Floats, Ints


class Table(Protocol):
    """Rows of a file or of a data frame."""

    @property
    def names(self) -> Sequence[str]: ...

    def __len__(self) -> int: ...

    def numbers(self, columns: Sequence[int]) -> Floats:
        """These columns as numbers, NaN where a cell is none."""

    def cells(self, rows: Ints, columns: Ints) -> pl.Series:
        """The text of the cell at each pair of row and column."""

    def place(self, row: int) -> str:
        """Where a user finds this row."""

    @property
    def flaws(self) -> pl.Series | None:
        """Why each row cannot be read at all, and null for a sound one. None if all are sound."""
        return None


def column_text(table: Table, column: int) -> pl.Series:
    return table.cells(np.arange(len(table)), np.full(len(table), column))


def find_columns(wanted: Sequence[str], names: Sequence[str], source: str = "the data") -> list[int]:
    """Where each wanted column is. An exact name wins over one that differs in case."""
    places = {column_key(name): index for index, name in enumerate(names)}
    places |= {name: index for index, name in enumerate(names)}
    found = [places.get(name, places.get(column_key(name), -1)) for name in wanted]
    if absent := [name for name, index in zip(wanted, found, strict=True) if index < 0]:
        raise ImmunoError(f"{source} has no column {listing(absent)}; found {listing(names)}")
    return found


def row_times(table: Table, schema: Schema, rows: Ints) -> list[str | None]:
    """The time of these rows as it is written."""
    place = time_place(table.names, schema)
    if place is None:
        return [None] * len(rows)
    return table.cells(rows, np.full(len(rows), place)).str.strip_chars().to_list()


def time_place(names: Sequence[str], schema: Schema) -> int | None:
    """None if the model has no time column, or these rows come without it."""
    if schema.time_column is None or column_key(schema.time_column) not in map(column_key, names):
        return None
    return find_columns([schema.time_column], names)[0]
