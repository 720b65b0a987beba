"""What files and data frames have in common, and how a model's columns are found in them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np
import polars as pl

from immuno_cli.columns.numbers import NO_NUMBER, is_one_of
from immuno_cli.columns.schema import Habits, Schema, column_key
from immuno_cli.columns.times import joined_times, with_colons
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.numeric.arrays import Floats, Ints, Mask

_LOOKED_AT, _LEAST_PRESENT = 200, 20


class Table(Protocol):
    """Rows of a file or of a data frame."""

    @property
    def names(self) -> Sequence[str]: ...

    def __len__(self) -> int: ...

    def numbers(self, columns: Sequence[int], units: Sequence[str] = ()) -> Floats:
        """These columns as numbers, each in its unit; NaN where a cell is none."""

    def cells(self, rows: Ints, columns: Ints) -> pl.Series:
        """The text of the cell at each pair of row and column."""

    def place(self, row: int) -> str:
        """Where a user finds this row."""

    def release(self) -> None:
        """Free what was kept to read all cells quickly. From now on only a few are wanted."""
        return

    @property
    def flaws(self) -> pl.Series | None:
        """Why each row cannot be read at all, and null for a sound one. None if all are sound."""
        return None

    @property
    def habits(self) -> Habits:
        return Habits()


def column_text(table: Table, column: int) -> pl.Series:
    return table.cells(np.arange(len(table)), np.full(len(table), column))


def spread_cells(table: Table, column: int) -> pl.Series:
    """Some of the cells that are not missing, from all over the column."""
    rows = _spread_rows(table)
    cells = table.cells(rows, np.full(len(rows), column))
    if (~is_one_of(cells, NO_NUMBER)).sum() < _LEAST_PRESENT:
        cells = column_text(table, column)
    return cells.filter(~is_one_of(cells, NO_NUMBER)).head(_LOOKED_AT)


def plainly_numeric(table: Table) -> Mask:
    """The columns of which all those cells are bare numbers.

    One look at all is far quicker than one at each.
    """
    rows, width = _spread_rows(table), len(table.names)
    cells = table.cells(np.tile(rows, width), np.repeat(np.arange(width), len(rows)))
    return ~np.isnan(cells.cast(pl.Float64, strict=False).to_numpy()).reshape(width, -1).any(axis=1)


def _spread_rows(table: Table) -> Ints:
    return np.unique(np.linspace(0, len(table) - 1, min(len(table), _LOOKED_AT)).astype(int))


def find_columns(wanted: Sequence[str], names: Sequence[str], source: str = "the data") -> list[int]:
    """Where each wanted column is. An exact name wins over one that differs in case."""
    return list(_places(tuple(wanted), tuple(names), source))


# Every block asks again, which a thousand columns make slow.
@lru_cache(16)
def _places(wanted: tuple[str, ...], names: tuple[str, ...], source: str) -> list[int]:
    places = {column_key(name): index for index, name in enumerate(names)}
    places |= {name: index for index, name in enumerate(names)}
    found = [places.get(name, places.get(column_key(name), -1)) for name in wanted]
    if absent := [name for name, index in zip(wanted, found, strict=True) if index < 0]:
        raise ImmunoError(f"{source} has no column {listing(absent)}; found {listing(names)}")
    return found


def row_times(table: Table, schema: Schema, rows: Ints) -> list[str | None]:
    """The time of these rows as it is written."""
    text = time_text(table, schema, rows)
    return [None] * len(rows) if text is None else text.str.strip_chars().to_list()


def time_text(table: Table, schema: Schema, rows: Ints | None = None) -> pl.Series | None:
    """The time of these rows, or of all, with its date if that has a column of its own."""
    if time_place(table.names, schema) is None:
        return None
    rows = np.arange(len(table)) if rows is None else rows
    places = find_columns(_time_columns(schema), table.names)
    *dates, times = (table.cells(rows, np.full(len(rows), place)) for place in places)
    return joined_times(dates[0], times) if dates else with_colons(times) if schema.dotted_times else times


def time_place(names: Sequence[str], schema: Schema) -> int | None:
    """None if the model has no time column, or these rows come without it or its date."""
    wanted = set(map(column_key, _time_columns(schema)))
    if schema.time_column is None or not wanted <= set(map(column_key, names)):
        return None
    return find_columns([schema.time_column], names)[0]


def _time_columns(schema: Schema) -> list[str]:
    return [name for name in (schema.date_column, schema.time_column) if name is not None]


def no_texts(count: int) -> pl.Series:
    return pl.Series([None], dtype=pl.String).new_from_index(0, count)
