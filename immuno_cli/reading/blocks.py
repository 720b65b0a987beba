"""Consecutive rows of one file: their own text, and their cells on demand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from immuno_cli.columns.decimals import DecimalMark
from immuno_cli.columns.numbers import parse_numbers
from immuno_cli.columns.schema import Habits
from immuno_cli.errors import ImmunoError, counted
from immuno_cli.numeric.arrays import Floats, Ints, Mask
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.records import split_cells


@dataclass(frozen=True, eq=False)
class Block:
    source: str
    layout: Layout
    decimal: DecimalMark
    records: pl.Series
    lines: Ints
    # What is wrong with each record's text, or null.
    faults: pl.Series

    @property
    def names(self) -> Sequence[str]:
        return self.layout.names

    @property
    def habits(self) -> Habits:
        return Habits(self.decimal.mark == ",", self.layout.names[self.layout.least_cells :])

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, rows: Ints) -> "Block":
        return replace(
            self, records=self.records.gather(rows), lines=self.lines[rows], faults=self.faults.gather(rows)
        )

    @cached_property
    def _split(self) -> tuple[pl.Series, Ints, Ints]:
        cells, counts = split_cells(self.records, self.layout.delimiter)
        return cells, counts, np.cumsum(counts) - counts

    @cached_property
    def cell_counts(self) -> Ints:
        return self._split[1]

    def release(self) -> None:
        """The cells take twice the memory of the text. From now on, only the rows asked for are split."""
        vars(self).pop("_split", None)

    @property
    def _released(self) -> bool:
        """Whether the cells were counted, and are gone."""
        return "cell_counts" in vars(self) and "_split" not in vars(self)

    @cached_property
    def _ragged(self) -> Mask:
        """Rows with too few cells, or with more than a trailing separator accounts for."""
        (cells, _, starts), counts, width = self._split, self.cell_counts, len(self.names)
        ragged = (counts < self.layout.least_cells) | (counts > self.layout.width + 1)
        for extra in range(width, self.layout.width + 1):
            rows = np.flatnonzero((counts > extra) & ~ragged)
            if len(rows):
                ragged[rows] = (cells.gather(starts[rows] + extra).str.strip_chars() != "").to_numpy()
        return ragged

    @cached_property
    def broken(self) -> Mask:
        return self._ragged | self.faults.is_not_null().to_numpy()

    @cached_property
    def flaws(self) -> pl.Series | None:
        if not self.broken.any():
            return None
        counts = "row has " + pl.Series(self.cell_counts).cast(pl.String) + f" of {len(self.names)} cells"
        return self.faults.zip_with(self.faults.is_not_null(), counts.set(pl.Series(~self._ragged), None))

    def refuse_broken(self) -> None:
        for row in np.flatnonzero(self.broken)[:1].tolist():
            hint = "; check --delimiter" if self._ragged.all() else ""
            count = f"{counted(self.cell_counts[row], 'cell')} where {len(self.names)} are expected{hint}"
            raise ImmunoError(f"{self.place(row)}: {self.faults[row] or count}")

    def own_cells(self, row: int) -> list[str]:
        """The cells of a row, however many it has."""
        cells, counts, starts = self._split
        return cells.slice(starts[row], counts[row]).to_list()

    def place(self, row: int) -> str:
        return f"{self.source}, line {self.lines[row]}"

    def cells(self, rows: Ints, columns: Ints) -> pl.Series:
        """Null in a broken row, where no cell can be trusted to be in its column, and where left off."""
        if self._released and rows.size < len(self) / 2:
            wanted, places = np.unique(rows, return_inverse=True)
            return self[wanted].cells(places, columns)
        cells, counts, starts = self._split
        if not self.broken.any() and not self.layout.omissible:
            return cells.gather((starts[rows] + columns).ravel())
        places = np.where(self.broken[rows] | (columns >= counts[rows]), -1, starts[rows] + columns).ravel()
        return cells.gather(pl.Series(places).set(pl.Series(places < 0), None))

    def numbers(self, columns: Sequence[int], units: Sequence[str] = ()) -> Floats:
        if not columns:
            return np.zeros((len(self), 0))
        wanted = np.isin(np.arange(len(self.names)), columns)
        even = not self.broken.any() and (self.cell_counts == len(wanted)).all()
        if even and np.array_equal(columns, np.flatnonzero(wanted)):
            # Several times quicker than to gather them.
            cells = self._split[0] if wanted.all() else self._split[0].filter(np.tile(wanted, len(self)))
        else:
            cells = self.cells(np.arange(len(self))[:, None], np.array(columns))
        mark = self.decimal.settle(cells, columns, self.layout.delimiter, self.place)
        return parse_numbers(cells, mark, units).reshape(len(self), len(columns))


def joined(blocks: Sequence[Block]) -> Block:
    """They must have one source and one layout."""
    if len(blocks) == 1:
        return blocks[0]
    return replace(
        blocks[0],
        records=pl.concat([block.records for block in blocks], rechunk=True),
        lines=np.concatenate([block.lines for block in blocks]),
        faults=pl.concat([block.faults for block in blocks], rechunk=True),
    )
