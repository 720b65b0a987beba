"""Headers of logs: those that come again or change among the rows, and those that are left out."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from immuno_cli.columns.schema import column_key
from immuno_cli.reading.dialect import DELIMITERS, filled_names
from immuno_cli.reading.head import split_line
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.lines import BOM
from immuno_cli.reading.records import SPACES, escaped, totals_pattern

_NAMES_SOUGHT = 3


def no_data(records: pl.Series, layout: Layout) -> pl.Series:
    """Blank lines, totals, and the headers that joined or rotated logs repeat."""
    # A line of tabs is a row of empty cells where tabs are the separator.
    blank = "^ *$" if layout.delimiter == "\t" else r"^\s*$"
    found = records.str.contains(
        f"{blank}|{totals_pattern(layout.delimiter)}" if layout.starts_with_figure else blank
    )
    if layout.header:
        found |= (records == layout.header) | (records == BOM + layout.header)
    return found


def find_new_header(records: pl.Series, layout: Layout, wanted: Sequence[str]) -> tuple[int, Layout] | None:
    """The first record that is another header with all the wanted names, and the layout below it."""
    delimiters = layout.delimiter + DELIMITERS.replace(SPACES, "")
    for place in _naming(records, wanted, delimiters):
        text = records[place].removeprefix(BOM)
        for delimiter in delimiters if text != layout.header else ():
            row = split_line(text, delimiter)
            names = filled_names(row) if row else ()
            keys = list(map(column_key, names))
            if row and set(map(column_key, wanted)) <= set(keys) and len(set(names)) == len(names):
                numeric = {column_key(layout.names[column]) for column in layout.numeric}
                return place, Layout(
                    delimiter,
                    names,
                    text,
                    len(row.cells),
                    layout.skip,
                    layout.starts_with_figure and keys[0] == column_key(layout.names[0]),
                    tuple(column for column, key in enumerate(keys) if key in numeric),
                )
    return None


def _naming(records: pl.Series, names: Sequence[str], delimiters: str) -> list[int]:
    """A quick search for the records that may have these names as cells."""
    written = [name for name in names if not re.fullmatch(r"column_\d+", name)]
    places, edge = np.arange(len(records) if written else 0), f'["{BOM}{"".join(map(escaped, delimiters))}]'
    for name in written[:_NAMES_SOUGHT]:
        spelled = pl.escape_regex(name.replace('"', '""'))
        # The bare name is found many times faster, and leaves few records for the full pattern.
        for pattern in (spelled, f"(?:^|{edge}) *{spelled} *(?:$|{edge})"):
            if len(places):
                found = records.str.contains(f"(?i){pattern}")
                places, records = places[found.to_numpy()], records.filter(found)
    return places.tolist()


def continues_without_header(lines: list[str], known: Layout, growing: bool) -> bool | None:
    """Whether a log's new file goes straight on with rows like the last file's. None if it is too soon."""
    names = re.compile(rf"(?i)(?<!\w)(?:{'|'.join(map(re.escape, known.names))})(?!\w)")
    # Titles may look like rows, so rows count only from where the header stood.
    for number, line in enumerate(lines, 1):
        is_row = known.is_whole_row(line)
        if names.search(line) and not (is_row and known.numeric):
            return False
        if number == 1 and known.numeric and _has_other_names(line, known):
            return False
        if is_row and number >= known.skip:
            return True
    return None if growing else True


def _has_other_names(line: str, known: Layout) -> bool:
    row = split_line(line, known.delimiter)
    return row is not None and len(row.cells) >= len(known.names) and not (any(row.figures) or row.all_failed)
