"""The first rows of each category, so that none is lost when the input is sampled."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from immuno_cli import limits
from immuno_cli.columns.schema import column_key
from immuno_cli.columns.table import column_text
from immuno_cli.numeric.arrays import Ints
from immuno_cli.reading.thinning import Piece

# More than one, because values that come only once say that new ones are to be expected.
_ROWS_KEPT = 3
_MOST_WORDS = 1_000


@dataclass
class _Sightings:
    """Those of one column."""

    counts: Counter[str] = field(default_factory=Counter)
    # The value of each row that was counted, by the row's number in the input.
    values: dict[int, str] = field(default_factory=dict)
    # Those rows, with the rest of their windows.
    pieces: list[Piece] = field(default_factory=list)

    def count(self, cells: pl.Series, numbers: Ints) -> list[int]:
        """The numbers of the rows whose value had too few."""
        early = cells.to_frame("cell").select(pl.int_range(pl.len()).over("cell") < _ROWS_KEPT)
        rows, counted = early.to_series().arg_true(), []
        for number, value in zip(numbers[rows].tolist(), cells.gather(rows), strict=True):
            if self.counts[value] < _ROWS_KEPT:
                self.counts[value] += 1
                self.values[number] = value
                counted.append(number)
        return counted


class FirstRows:
    def __init__(self, categorical: Sequence[str], window: int) -> None:
        self._categorical, self._window = set(map(column_key, categorical)), window
        # None for a column with too many values to be categories, such as times, ids and free text.
        self._columns: dict[str, _Sightings | None] = {}
        self._last: list[Piece] = []

    def add(self, piece: Piece) -> None:
        numeric = set(piece.block.layout.numeric)
        for place, key in enumerate(map(column_key, piece.block.names)):
            asked = key in self._categorical
            if place in numeric and not asked:
                continue
            if (column := self._columns.setdefault(key, _Sightings())) is None:
                continue
            cells = column_text(piece.block, place)
            words = cells.cast(pl.Float64, strict=False).is_null() | asked
            numbers = column.count(cells.filter(words), piece.numbers[words.to_numpy()])
            if len(column.counts) > (limits.CATEGORIES if asked else _MOST_WORDS):
                self._columns[key] = None
            elif numbers:
                column.pieces += _among([*self._last, piece], self._windows(numbers))
        self._last = [piece]

    def restored_to(self, sample: list[Piece]) -> list[Piece]:
        """The sample, with the first rows of each category that it lacks. Some may come twice."""
        pieces, kept = list(sample), np.concatenate([piece.numbers for piece in sample])
        for key, column in self._columns.items():
            if column is None:
                continue
            present = {value for piece in sample for value in _cells(piece, key).unique()}
            if lacking := [number for number, value in column.values.items() if value not in present]:
                wanted = np.setdiff1d(self._windows(lacking), kept)
                pieces += _among(column.pieces, wanted)
                kept = np.concatenate([kept, wanted])
        return pieces

    def _windows(self, ends: list[int]) -> Ints:
        """A row is learned only with the rows before it."""
        return (np.array(ends)[:, None] - np.arange(self._window)).ravel()


def _among(pieces: list[Piece], numbers: Ints) -> list[Piece]:
    return [piece[rows] for piece in pieces if len(rows := np.flatnonzero(np.isin(piece.numbers, numbers)))]


def _cells(piece: Piece, key: str) -> pl.Series:
    keys = list(map(column_key, piece.block.names))
    return column_text(piece.block, keys.index(key)) if key in keys else pl.Series()
