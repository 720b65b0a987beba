"""What train tells of the columns: how their cells were read, and which measurements go unwatched."""

from collections.abc import Iterator

import numpy as np

from immuno_cli.columns.encode import are_missing
from immuno_cli.columns.exclusions import is_numbering
from immuno_cli.columns.numbers import parse_numbers
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import Role, Schema
from immuno_cli.columns.table import Table, find_columns, spread_cells
from immuno_cli.errors import counted, listing
from immuno_cli.judging.phrases import plain

# A number at the start or a fraction anywhere, but no address, version or hexadecimal id.
_AMOUNT = r"^([<>~≤≥=]+|[A-Z]{3} )? ?[-+]?\d+( ?[^\d.,:-]|$)|\d[.,]\d"
_CODE = r"(?i)\d\.\d+\.\d|^[0-9a-f-]{8,}$"
_DURATION = r"^0?0:\d\d:\d\d"
_MOST_CODES = 10
# With fewer amounts among its cells, a column is text that mentions some.
_AMOUNT_SHARE = 0.2


def column_notes(table: Table, encoded: Rows, schema: Schema) -> tuple[str, ...]:
    return (*_unwatched(table, schema), *_readings(schema), *_unread_cells(table, encoded, schema))


def _unwatched(table: Table, schema: Schema) -> Iterator[str]:
    categories = {column.name for column in schema.columns if column.kind == "categorical"}
    for place, name in enumerate(table.names):
        role = schema.left_out.get(name)
        if role not in (Role.FREE_TEXT, Role.COUNTER, Role.TIMESTAMP) and name not in categories:
            continue
        cells = spread_cells(table, place)
        pattern = _DURATION if role is Role.TIMESTAMP else _AMOUNT
        amounts = cells.filter(cells.str.contains(pattern) & ~cells.str.contains(_CODE))
        if len(amounts) < _AMOUNT_SHARE * len(cells) or amounts.n_unique() <= _MOST_CODES:
            continue
        start = f"{name} looks like measurements, but is NOT WATCHED"
        if role is Role.COUNTER:
            numbers = table.numbers([place])[:, 0]
            if not is_numbering(name, numbers[np.isfinite(numbers)]):
                yield f"{start}: it only rises or falls; name it in --columns, or give --time-column"
        elif len(unread := cells.filter(np.isnan(parse_numbers(cells)))):
            yield f"{start}{'' if role else ' as a number'}: '{plain(unread)[0]}' is not one number"


def _readings(schema: Schema) -> Iterator[str]:
    if units := [f"{column.name} in {column.unit}" for column in schema.columns if column.unit]:
        yield f"read with a unit: {listing(units)}"
    if durations := [column.title for column in schema.columns if column.span]:
        yield f"watched in seconds: {listing(durations)}"
    fills = [f"{fill:.10g} in {column.name}" for column in schema.columns for fill in column.fill_values]
    if fills:
        yield f"fill values count as missing: {listing(fills, 60)}"
    if seldom := [column.name for column in schema.columns if column.mostly_missing]:
        yield f"mostly empty, so judged only where filled: {listing(seldom)}"


def _unread_cells(table: Table, encoded: Rows, schema: Schema) -> Iterator[str]:
    names = schema.names
    places = np.array(find_columns(names, table.names))
    rows, columns = np.nonzero(np.isnan(encoded.values))
    if not len(rows):
        return
    missing = are_missing(table.cells(rows, places[columns]), columns, schema)
    for word, these in (("missing", missing & ~schema.mostly_missing[columns]), ("unreadable", ~missing)):
        if these.any():
            counts = listing(f"{names[c]} {n:,}" for c, n in enumerate(np.bincount(columns[these])) if n)
            yield f"{counted(these.sum(), f'{word} cell')} ({counts}), first at {table.place(rows[these][0])}"
