"""The grammar of a record's cells.

A quote is special only at the start of a cell, as in spreadsheets, so 5" of pipe is plain text.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl

from immuno_cli.numeric.arrays import Ints

SPACES = " "
QUOTED = r'"(?:[^"]|"")*'
# Between aligned columns a date, its time of day and AM or PM stay one cell.
WORD = rf'{QUOTED}"|(?:\d+[-/.]\d+[-/.]\d+ )?\d+:\d\d\S*(?: [AP]M\b)?|\S+'


def escaped(delimiter: str) -> str:
    """The separator as a regular expression."""
    return f"\\x{ord(delimiter):02x}"


def totals_pattern(delimiter: str) -> str:
    """Matches a record whose first cell announces totals."""
    return rf'^ *"?(?i:(?:grand |sub-?)?totals?|sum|summe|gesamt|average|mean):?"? *{escaped(delimiter)}'


def quoted(cell: str, delimiter: str) -> str:
    special = delimiter in cell or '"' in cell or "\n" in cell or "\r" in cell
    return '"' + cell.replace('"', '""') + '"' if special else cell


def quoted_cells(cell: pl.Expr, delimiter: str) -> pl.Expr:
    # Between aligned columns an empty cell would vanish.
    special = cell.str.contains_any([delimiter, '"', "\n", "\r"]) | ((cell == "") & (delimiter == SPACES))
    in_quotes = '"' + cell.str.replace_all('"', '""', literal=True) + '"'
    return pl.when(special).then(in_quotes).otherwise(cell).name.keep()


def as_record(cells: Iterable[str], delimiter: str) -> str:
    return delimiter.join(quoted(cell, delimiter) for cell in cells)


def split_cells(records: pl.Series, delimiter: str) -> tuple[pl.Series, Ints]:
    """All cells in one flat series, without their quotes, and how many each record has."""
    has_quotes = records.str.contains('"', literal=True).any()
    if has_quotes and delimiter != SPACES and _quotes_are_needless(records, delimiter):
        records, has_quotes = records.str.replace_all('"', "", literal=True), False
    if delimiter == SPACES:
        lists = records.str.extract_all(WORD)
    elif has_quotes:
        mark = escaped(delimiter)
        lists = (records + delimiter).str.extract_all(rf'(?: *{QUOTED}"[^{mark}]*|[^{mark}]*){mark}')
    else:
        lists = records.str.split(delimiter)
    cells = lists.explode()
    if has_quotes:
        cells = cells.str.strip_suffix(delimiter)
        places = cells.str.contains('^ *"[^"]*"').arg_true()
        inside = cells.gather(places).str.strip_chars(" ").str.strip_prefix('"').str.strip_suffix('"')
        cells = cells.scatter(places, inside.str.replace_all('""', '"', literal=True))
    return cells, lists.list.len().to_numpy().astype(np.int64)


def _quotes_are_needless(records: pl.Series, delimiter: str) -> bool:
    """Many programs quote every text. Without them, records split several times as fast."""
    mark = escaped(delimiter)
    cell = f'(?:"[^"{mark}]*"|[^"{mark}]*)'
    return records.str.contains(f"^{cell}(?:{mark}{cell})*$").all()
