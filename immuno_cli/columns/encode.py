"""The one encoder: from a table's cells to the rows that a model reads."""

from collections import Counter
from dataclasses import replace
from itertools import compress

import numpy as np
import polars as pl

from immuno_cli import limits
from immuno_cli.columns.durations import seconds_of
from immuno_cli.columns.groups import groups_of
from immuno_cli.columns.numbers import ABSENT, NO_NUMBER, is_one_of, parse_numbers
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import UNSEEN, Column, Schema
from immuno_cli.columns.table import Table, column_text, find_columns, time_text
from immuno_cli.columns.times import one_clock, parse_times, times_and_clocks
from immuno_cli.errors import ImmunoError
from immuno_cli.numeric.arrays import Floats, Ints, Mask

# One over anything smaller may overflow, so it counts as 0.
_SMALLEST = 1e-290
_TRUTH = dict.fromkeys(["true", "yes", "on", "1"], "true") | dict.fromkeys(
    ["false", "no", "off", "0"], "false"
)


def as_whole_numbers(text: pl.Series) -> pl.Series:
    """Without the .0 that a code gains in a column of floats."""
    return text.str.replace(r"^(-?\d+)[.,]0+$", "${1}")


def category_text(cells: pl.Series, boolean: bool = False) -> pl.Series:
    """One spelling for each category, or null for a missing one."""
    text = cells.str.normalize("NFKC").str.strip_chars_end("\0 ").str.strip_chars().str.to_lowercase()
    text = as_whole_numbers(text)
    text = text.set(is_one_of(text, ABSENT), None)
    return text.replace(_TRUTH) if boolean else text


def _categories_of(table: Table, place: int, column: Column) -> tuple[pl.Series, pl.Series, pl.Series]:
    """A column's cells, the distinct ones among them, and the category of each of those."""
    cells = column_text(table, place).fill_null("")
    distinct = cells.unique(maintain_order=True)
    return cells, distinct, category_text(distinct, column.kind == "boolean")


def encode(table: Table, schema: Schema, breaks: Mask | None = None) -> Rows:
    text = time_text(table, schema)
    rows = Rows.of(_values(table, schema), breaks)
    if schema.group_by:
        rows = replace(rows, groups=groups_of(table, schema.group_by))
    if text is None:
        return rows
    times, clocks = times_and_clocks(text)
    return replace(rows, times=times, clock=one_clock(clocks, schema.month_first))


def _values(table: Table, schema: Schema) -> Floats:
    places = np.array(find_columns(schema.names, table.names))
    numeric = schema.written_as_numbers
    numbers = _readings(table, places[numeric].tolist(), list(compress(schema.columns, numeric)))
    if numeric.all():
        return numbers
    values = np.empty((len(table), len(places)))
    values[:, numeric] = numbers
    for index in np.flatnonzero(~numeric & ~schema.categorical):
        values[:, index] = seconds_of(table, schema.columns[index], schema.month_first)
    for index in np.flatnonzero(schema.categorical):
        column = schema.columns[index]
        cells, distinct, categories = _categories_of(table, places[index], column)
        codes = {category: float(code) for code, category in enumerate(column.categories)} | {None: np.nan}
        distinct_codes = [codes.get(category, UNSEEN) for category in categories]
        values[:, index] = cells.replace_strict(distinct, distinct_codes, return_dtype=pl.Float64).to_numpy()
    return values


def _readings(table: Table, places: list[int], columns: list[Column]) -> Floats:
    """The numbers may be the caller's own array, so they are not changed in place."""
    numbers = table.numbers(places, [column.unit for column in columns])
    if any(column.fill_values for column in columns):
        fills = [np.isin(own, column.fill_values) for own, column in zip(numbers.T, columns, strict=True)]
        numbers = np.where(np.column_stack(fills), np.nan, numbers)
    tiny = (numbers < _SMALLEST) & (numbers > -_SMALLEST) & (numbers != 0)
    return np.where(tiny, 0.0, numbers) if tiny.any() else numbers


def are_missing(cells: pl.Series, columns: Ints, schema: Schema) -> Mask:
    """Of cells that gave no value, in these columns: those that are missing, and not unreadable."""
    missing = is_one_of(cells, NO_NUMBER).to_numpy(writable=True)
    for index, column in enumerate(schema.columns):
        if column.span and len(own := np.flatnonzero(columns == index)):
            # It is the other end that is lacking.
            missing[own] |= ~np.isnan(parse_times(cells.gather(own))).all(axis=1)
        if column.fill_values and len(own := np.flatnonzero(columns == index)):
            missing[own] |= ~np.isnan(parse_numbers(cells.gather(own), units=[column.unit]))
    return missing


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


def with_own_categories(values: Floats, schema: Schema) -> Schema:
    """The schema, with the categories that these rows alone would give it."""
    columns = list(schema.columns)
    for index in np.flatnonzero(schema.categorical):
        names, codes = columns[index].categories, values[:, index]
        if counts := Counter(names[code] for code in codes[codes >= 0].astype(int).tolist()):
            columns[index] = columns[index].ranking(counts, columns[index].slots)
    return replace(schema, columns=tuple(columns))
