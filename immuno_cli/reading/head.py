"""The first lines of a file as rows of cells, and what each row looks like."""

import csv
import re
from dataclasses import dataclass
from functools import cached_property

from immuno_cli import limits
from immuno_cli.columns.numbers import NO_NUMBER
from immuno_cli.columns.units import KNOWN_UNIT, UNIT
from immuno_cli.reading.records import SPACES, WORD

_FIGURE = re.compile(r"[\s$€£(+−-]*[.,]?\d[\d \xa0\u202f.,:/'’TZ+)%€-]*([eE][+-]?\d+|[AP]M)?")
_FAILED_READING = re.compile(r"(?i)^#|^[+-]?inf(inity)?$|err|fault|fail|bad|invalid|offline|timeout|missing")
_QUANTITY = re.compile(rf"[+−-]?\d[\d.,]* ?{UNIT}")
_TIME = re.compile(r"\d:\d\d|\d[-/.]\d\d?[-/.]\d|\d[ -][A-Za-z]{3}[ -]\d")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d:\d\d( [AP]M)?")
# A unit, or how a column is stored or summed up.
_DESCRIPTION = re.compile(rf"{KNOWN_UNIT}|-|float\d*|double|int(eger)?\d*|avg|smp")
_RULE = re.compile(r"[-=+|: ]*[-=]{3}[-=+|: ]*")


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

    @cached_property
    def readings(self) -> list[bool]:
        """The figures, and numbers with a unit. Those may be names too, such as 5m."""
        return [
            figure or bool(_QUANTITY.fullmatch(cell))
            for cell, figure in zip(self.cells, self.figures, strict=True)
        ]

    @property
    def starts_with_word(self) -> bool:
        first = self.cells[0]
        return not (self.readings[0] or _TIME.search(first) or is_failed_reading(first))

    @property
    def is_stamped(self) -> bool:
        """Whether it is words after the time of day, as some tools write their header."""
        if not _TIME_OF_DAY.fullmatch(self.cells[0]) or any(self.readings[1:]):
            return False
        return sum(not is_failed_reading(cell) for cell in self.cells[1:]) > 1

    @property
    def time_place(self) -> int | None:
        return next((place for place, cell in enumerate(self.cells) if _TIME.search(cell)), None)

    @property
    def all_failed(self) -> bool:
        """Whether this could be a row of data in which every reading is missing."""
        return all(map(is_failed_reading, self.cells))

    def describes(self, numeric: tuple[int, ...], time: int | None = None) -> bool:
        """Whether it has units or the like. In doubt not: data that is taken for those is lost."""
        if any(self.figures) or any(_TIME.search(cell) or re.search(r"\d{4}", cell) for cell in self.cells):
            return False
        if _RULE.fullmatch(" ".join(self.cells)):
            return True
        # A row of data would have a time, or at least a reading.
        if time is not None and numeric and len(self.cells) > max(numeric) and not self.all_failed:
            return any(self.cells[time : time + 1]) or not any(self.readings)
        words = [self.cells[place] for place in numeric if place < len(self.cells)]
        units = [word for word in words if word == "-" or word.lower() not in NO_NUMBER]
        failed = any(self.readings) or any(map(_FAILED_READING.search, units))
        return any(map(_DESCRIPTION.fullmatch, units)) and not failed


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
