"""Headers of logs: those that come again or change among the rows, and those that are left out."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, filterfalse, islice, takewhile

import numpy as np
import polars as pl

from immuno_cli.columns.schema import column_key
from immuno_cli.reading.dialect import DELIMITERS
from immuno_cli.reading.head import split_line
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.lines import BOM
from immuno_cli.reading.names import filled_names, fitted
from immuno_cli.reading.preamble import are_comments, are_repeats
from immuno_cli.reading.records import SPACES, as_record, escaped, totals_pattern

_NAMES_SOUGHT = 3
_NUMBERED = re.compile(r"column_\d+")


def no_data(records: pl.Series, layout: Layout) -> pl.Series:
    """Blank lines, totals, comments, and the headers and preambles that joined or rotated logs repeat."""
    # A line of tabs is a row of empty cells where tabs are the separator.
    blank = "^ *$" if layout.delimiter == "\t" else r"^\s*$"
    found = records.str.contains(
        f"{blank}|{totals_pattern(layout.delimiter)}" if layout.starts_with_figure else blank
    )
    return found | are_comments(records, layout) | are_repeats(records, layout)


def find_new_header(records: pl.Series, layout: Layout, wanted: Sequence[str]) -> tuple[int, Layout] | None:
    """The first record that is another header with all the wanted names, and the layout below it."""
    delimiters = layout.delimiter + DELIMITERS.replace(SPACES, "")
    places = _naming(records, wanted, delimiters)
    for place in compress(places, ~are_repeats(records.gather(places), layout)) if places else ():
        for delimiter in delimiters:
            below = _layout_below(records[place].removeprefix(BOM), delimiter, layout)
            if below and set(map(column_key, wanted)) <= set(map(column_key, below.names)):
                return place, below
    return None


def _layout_below(text: str, delimiter: str, last: Layout) -> Layout | None:
    """If this line is a header. What is known of the last one's columns still holds."""
    if not (written := split_line(text, delimiter)):
        return None
    row = fitted(written, last.surplus, delimiter)
    names = filled_names(row)
    # A comment may name the columns too.
    if len(set(names)) < len(names) or (names[0] == "#" and delimiter == SPACES):
        return None
    keys, last_keys = list(map(column_key, names)), list(map(column_key, last.names))
    numeric = {last_keys[column] for column in last.numeric}
    return replace(
        last,
        delimiter=delimiter,
        names=names,
        header=text if row == written else as_record(row.cells, delimiter),
        width=len(row.cells),
        starts_with_figure=last.starts_with_figure and keys[0] == last_keys[0],
        numeric=tuple(column for column, key in enumerate(keys) if key in numeric),
        json=False,
        omissible=len(list(takewhile(last_keys[last.least_cells :].__contains__, keys[:0:-1]))),
    )


def _naming(records: pl.Series, names: Sequence[str], delimiters: str) -> list[int]:
    """A quick search for the records that may have these names as cells."""
    written = list(islice(filterfalse(_NUMBERED.fullmatch, names), _NAMES_SOUGHT))
    places, edge = np.arange(len(records) if written else 0), f'["{BOM}{"".join(map(escaped, delimiters))}]'
    for name in written:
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
