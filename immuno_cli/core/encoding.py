"""The one encoder: from a table's cells to the values that a model reads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import polars as pl

from immuno_cli import limits
from immuno_cli.core.arrays import Floats, Ints
from immuno_cli.core.numbers import ABSENT, is_one_of
from immuno_cli.core.schema import UNSEEN, Column, Schema, column_key
from immuno_cli.core.times import parse_times
from immuno_cli.errors import ImmunoError, listing

_TRUTH = dict.fromkeys(["true", "yes", "on", "1"], "true") | dict.fromkeys(
    ["false", "no", "off", "0"], "false"
)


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


def category_text(cells: pl.Series, boolean: bool = False) -> pl.Series:
    """One spelling for each category, or null for a missing one."""
    text = (
        cells.str.normalize("NFKC")
        .str.strip_chars()
        .str.to_lowercase()
        .str.replace(r"^(-?\d+)[.,]0+$", "${1}")
    )
    text = text.set(is_one_of(text, ABSENT), None)
    return text.replace(_TRUTH) if boolean else text


def _categories_of(table: Table, place: int, column: Column) -> tuple[pl.Series, pl.Series, pl.Series]:
    """A column's cells, the distinct ones among them, and the category of each of those."""
    cells = column_text(table, place).fill_null("")
    distinct = cells.unique(maintain_order=True)
    return cells, distinct, category_text(distinct, column.kind == "boolean")


def encode(table: Table, schema: Schema) -> Floats:
    places = np.array(find_columns(schema.names, table.names))
    if not schema.categorical.any():
        return table.numbers(places.tolist())
    values = np.empty((len(table), len(places)))
    values[:, ~schema.categorical] = table.numbers(places[~schema.categorical].tolist())
    for index in np.flatnonzero(schema.categorical):
        column = schema.columns[index]
        cells, distinct, categories = _categories_of(table, places[index], column)
        codes = {category: float(code) for code, category in enumerate(column.categories)} | {None: np.nan}
        distinct_codes = [codes.get(category, UNSEEN) for category in categories]
        values[:, index] = cells.replace_strict(distinct, distinct_codes, return_dtype=pl.Float64).to_numpy()
    return values


def encode_times(table: Table, schema: Schema) -> Floats | None:
    place = time_place(table.names, schema)
    return None if place is None else parse_times(column_text(table, place))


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


def with_categories_of(table: Table, schema: Schema) -> Schema:
    """The schema, with the table's new categories added after the known ones."""
    columns = list(schema.columns)
    places = find_columns(schema.names, table.names)
    for index in np.flatnonzero(schema.categorical):
        found = _categories_of(table, places[index], columns[index])[2].drop_nulls()
        columns[index] = replace(
            columns[index], categories=tuple(dict.fromkeys([*columns[index].categories, *found]))
        )
        check_category_count(columns[index].name, len(columns[index].categories))
    return replace(schema, columns=tuple(columns))


def check_category_count(name: str, count: int) -> None:
    if count > limits.CATEGORIES:
        raise ImmunoError(f"column {name} has {count:,} categories; the limit is {limits.CATEGORIES:,}")
