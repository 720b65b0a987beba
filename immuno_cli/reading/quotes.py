"""Lines that a quoted cell joins into one record, and quotes that are strays."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from immuno_cli import limits
from immuno_cli.numeric.arrays import Ints
from immuno_cli.reading.head import split_line
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.records import QUOTED, SPACES, escaped


@dataclass(frozen=True, eq=False)
class Records:
    texts: pl.Series
    # The line on which each starts, counted from 0, and then the first line that is not used.
    starts: Ints
    # Which of them leave a quote open.
    strays: Ints


def split_records(text: str, lines: pl.Series, layout: Layout, ended: bool) -> Records:
    """Unless the input has `ended`, a last record whose quote may yet be closed is left out."""
    opening = _opening_lines(lines, layout.delimiter) if '"' in text else []
    if not opening:
        return Records(lines, np.arange(len(lines) + 1), np.zeros(0, int))

    # Within a cell, line ends stay as they are.
    written = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)
    is_start, joined, strays = np.ones(len(lines) + 1, bool), {}, []
    for first in opening:
        if not is_start[first]:
            continue
        count = _count_lines(written, first, layout)
        if count is None and not ended:
            is_start[first + 1 :] = False
            break
        if count:
            joined[first] = "".join(written[first : first + count]).rstrip("\r\n")
            is_start[first + 1 : first + count] = False
        else:
            strays.append(first)
    if joined:
        lines = lines.scatter(list(joined), list(joined.values()))
    starts = np.flatnonzero(is_start)
    return Records(lines.gather(starts[:-1]), starts, starts.searchsorted(strays))


def _opening_lines(lines: pl.Series, delimiter: str) -> list[int]:
    """Those that end within a quoted cell."""
    mark = escaped(delimiter)
    closed = rf' *{QUOTED}"(?:[^"{mark}][^{mark}]*)?| *(?:[^" {mark}][^{mark}]*)?'
    return lines.str.contains(rf"^(?:(?:{closed}){mark})* *{QUOTED}$").arg_true().to_list()


def _count_lines(lines: list[str], first: int, layout: Layout) -> int | None:
    """How many the record takes whose first line leaves a quote open.

    0 if that quote is a stray one, and None if only later lines can tell.
    """
    if layout.delimiter == SPACES:
        return 0
    size = len(lines[first])
    for last in range(first + 1, len(lines)):
        size += len(lines[last])
        if size > limits.RECORD_BYTES or last - first >= limits.RECORD_LINES:
            return 0
        if lines[last].count('"') % 2:
            return last - first + 1 if _is_one_row(lines[first : last + 1], layout) else 0
        if layout.is_whole_row(lines[last]):
            return 0
    return None


def _is_one_row(lines: list[str], layout: Layout) -> bool:
    """Whether the quotes of the first and the last line belong together."""
    record, mark = "".join(lines).rstrip("\r\n"), escaped(layout.delimiter)
    cell = rf'(?> *"(?:[^"]++|"")*+" *|[^{mark}"\r\n]*)'
    row = split_line(record, layout.delimiter)
    if not re.fullmatch(rf"{cell}(?:{mark}{cell})*", record) or not row or not layout.fits(row.cells):
        return False
    unquoted_first = "".join(lines[0].rsplit('"', 1))
    return not (layout.is_whole_row(lines[-1]) and layout.is_whole_row(unquoted_first))
