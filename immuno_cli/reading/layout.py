"""How the rows of a table are written."""

from collections.abc import Sequence
from dataclasses import dataclass

from immuno_cli.reading.head import Row, is_failed_reading, split_line
from immuno_cli.stored import stored


@stored("layout")
@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: tuple[str, ...]
    # The header as outputs write it; None where there is none.
    header: str | None
    # Cells in the header, with the empty ones that trailing separators make.
    width: int
    # Lines above the first row of data.
    skip: int
    # Whether rows start with a number or a time, so that one that starts with "Total" is no data.
    starts_with_figure: bool = False
    # The columns that hold numbers, by which a row is told from other text.
    numeric: tuple[int, ...] = ()
    # Whether the lines are JSON objects. The rest then describes the CSV that is made of them.
    json: bool = False
    # The other lines above the first row, which may come again as the header may.
    preamble: tuple[str, ...] = ()
    # Cells of the written header that name no column of their own, such as a comment's mark.
    surplus: int = 0
    # How many of the last columns a row may leave off.
    omissible: int = 0

    @property
    def least_cells(self) -> int:
        return len(self.names) - self.omissible

    def fits(self, cells: Sequence[str]) -> bool:
        """Whether a row may have these cells, with or without a trailing separator."""
        return self.least_cells <= len(cells) <= self.width + 1 and not any(cells[len(self.names) :])

    def is_whole_row(self, line: str) -> bool:
        """Whether the line, on its own, has a cell for each column and mostly numbers where they belong."""
        if line.count(self.delimiter) < self.least_cells - 1:
            return False
        row = split_line(line, self.delimiter)
        return row is not None and self.fits(row.cells) and self._has_its_numbers(row)

    def _has_its_numbers(self, row: Row) -> bool:
        if not self.numeric:
            return len(self.names) > 1
        places = [place for place in self.numeric if place < len(row.cells)]
        read = [row.readings[place] for place in places if not is_failed_reading(row.cells[place])]
        return any(read) and 2 * sum(read) >= len(read)
