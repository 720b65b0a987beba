"""The lines around a header: titles, details, units and comments. None is data, here or further down."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from immuno_cli.reading.head import Row, split_line
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.lines import BOM

# But not #N/A or #17.
COMMENT = r"#+(?:[\s=*-]|$|[A-Za-z][a-z])"
_LONGEST_LINE, _LONGEST_PATTERN = 10_000, 500
# What differs when a logger writes its preamble anew: numbers, and the words of a date.
_CHANGING = re.compile(
    r"([-+]?\b\d[0-9A-Za-z.:/+-]*)"
    r"|\b([AP]M|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b"
)


def rows_from(lines: Sequence[str], start: int, delimiter: str) -> Iterator[tuple[int, Row]]:
    """With their line numbers. Line by line, so that a stray quote in the first row holds nothing up."""
    return ((n, row) for n in range(start, len(lines)) if (row := split_line(lines[n], delimiter)))


def end_of_preamble(lines: Sequence[str], layout: Layout, time: int | None) -> tuple[int, Row | None]:
    """How many lines it takes with those below the header, and the first row of data if that has come."""
    skip = layout.skip
    for number, row in rows_from(lines, skip, layout.delimiter):
        if not (_is_comment(lines[number], layout) or row.describes(layout.numeric, time)):
            return skip, row
        skip = number + 1
    return skip, None


def _is_comment(line: str, layout: Layout) -> bool:
    return bool(re.match(COMMENT, line)) and not layout.is_whole_row(line)


def repeatable(lines: Sequence[str], layout: Layout) -> tuple[str, ...]:
    """Those lines of a preamble that cannot be mistaken for a row, be it a torn or an empty one."""

    def stands_out(line: str) -> bool:
        row = split_line(line, layout.delimiter)
        if row is None or line == layout.header or len(line) > _LONGEST_LINE:
            return False
        if not re.search(r"[^\W\d_]|---", line):
            return not any(row.figures) and not layout.fits(row.cells)
        return not layout.is_whole_row(line) or (layout.starts_with_figure and row.starts_with_word)

    return tuple(dict.fromkeys(filter(stands_out, (line.rstrip("\r\n") for line in lines))))


def are_repeats(records: pl.Series, layout: Layout) -> pl.Series:
    """Of the header or of another line of the preamble."""
    found = records.is_null()
    if layout.header:
        found |= (records == layout.header) | (records == BOM + layout.header)
    if layout.preamble:
        records = records.str.strip_prefix(BOM)
        found |= records.is_in(layout.preamble)
        if pattern := _pattern(layout.preamble):
            found |= records.str.contains(pattern)
    return found


def are_comments(records: pl.Series, layout: Layout) -> pl.Series:
    found = records.str.starts_with("#")
    if len(rows := found.arg_true()):
        found = found.scatter(rows, np.array([_is_comment(line, layout) for line in records.gather(rows)]))
    return found


@lru_cache(16)
def _pattern(preamble: tuple[str, ...]) -> str:
    """Matches its lines with other numbers and dates."""

    def loosened(line: str) -> str:
        *parts, end = _CHANGING.split(line)
        pieces = (
            pl.escape_regex(text) + (r"[-+]?[0-9][0-9A-Za-z.:/+-]*" if number else "[A-Za-z]{2,3}")
            for text, number in zip(parts[::3], parts[1::3], strict=True)
        )
        return re.sub(" +", " +", "".join(pieces) + pl.escape_regex(end))

    patterns = [
        loosened(line) for line in preamble if len(line) <= _LONGEST_PATTERN and _CHANGING.search(line)
    ]
    return f"^(?:{'|'.join(patterns)})$" if patterns else ""
