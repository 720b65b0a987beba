"""The first lines of a file as rows of cells, and what each row looks like."""

import csv
import re
from dataclasses import dataclass
from functools import cached_property

from immuno_cli import limits
from immuno_cli.columns.numbers import NO_NUMBER
from immuno_cli.reading.records import SPACES, WORD

_FIGURE = re.compile(r"[\s$€£(+−-]*[.,]?\d[\d \xa0\u202f.,:/'’TZ+)%€-]*([eE][+-]?\d+)?")
_FAILED_READING = re.compile(r"(?i)^#|^[+-]?inf(inity)?$|err|fault|fail|bad|invalid|offline|timeout|missing")
_UNIT = re.compile(
    r"(?i)[\[(].*|.*[°℃%/^²³$€£].*|-|deg.*|bar[ag]|psi[ag]?|[rlg]pm|pp[mb]|sec.*|min.*|hours?|days?|units?"
    r"|counts?|pcs|percent|celsius|kelvin|volts?|amps?|watts?|met(er|re)s?|usd|eur|gbp|dbm?|lbs?|ft|in|mph"
    r"|[nµμumchkg]?(m[23]?|[sgavwjnlkcfhtbω]|wh|ah|var?|hz|pa|bar|nm|ohms?|mol|lux|rad|bytes?|bps)"
)


@dataclass(frozen=True)
class Row:
    cells: list[str]
    # The lines that it takes up, counted from 0.
    start: int
    end: int

    @cached_property
    def figures(self) -> list[bool]:
        """Which cells look like a number, a date or a time."""
        return [bool(_FIGURE.fullmatch(cell)) for cell in self.cells]

    @property
    def all_failed(self) -> bool:
        """Whether this could be a row of data in which every reading is missing."""
        return all(map(is_failed_reading, self.cells))

    def holds_units(self, numeric: tuple[int, ...]) -> bool:
        """In doubt it does not: units taken for data are reported, but data taken for units is lost."""
        if any(self.figures) or any(re.search(r"\d:\d\d", cell) for cell in self.cells):
            return False
        words = [self.cells[place] for place in numeric if place < len(self.cells)]
        units = [word for word in words if word == "-" or word.lower() not in NO_NUMBER]
        return any(map(_UNIT.fullmatch, units)) and not any(map(_FAILED_READING.search, units))


def is_failed_reading(cell: str) -> bool:
    return cell.lower() in NO_NUMBER or bool(_FAILED_READING.search(cell))


def split_head(lines: list[str], delimiter: str, final: bool) -> list[Row]:
    """The rows under one separator, without blank lines or a row whose quote may yet be closed."""
    if delimiter == SPACES:
        words = ([word.strip('"') for word in re.findall(WORD, line)] for line in lines)
        return [_row(cells, index, index + 1) for index, cells in enumerate(words) if cells]
    csv.field_size_limit(2**31 - 1)
    # Only an open quote reaches into the added line.
    reader = csv.reader([*lines, "\n"], delimiter=delimiter, skipinitialspace=True)
    rows, start = [], 0
    for cells in reader:
        blank = len(cells) <= 1 and not "".join(cells).strip()
        if not blank and (final or reader.line_num <= len(lines)):
            rows.append(_row(cells, start, reader.line_num))
        start = reader.line_num
    return rows


def split_line(line: str, delimiter: str) -> Row | None:
    """The line as a row of its own; None if it is blank."""
    return next(iter(split_head([line], delimiter, final=True)), None)


def _row(cells: list[str], start: int, end: int) -> Row:
    # Two cells past the limit show that a row is too wide, even if one is a trailing separator's.
    return Row([cell.strip() for cell in cells[: limits.COLUMNS + 2]], start, end)
