"""The first rows of each category, so that none is lost when the input is sampled."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from immuno_cli import limits
from immuno_cli.columns.schema import column_key
from immuno_cli.columns.table import column_text
from immuno_cli.reading.thinning import Piece

# More than one, because values that come only once say that new ones are to be expected.
_ROWS_KEPT = 3
_MOST_WORDS = 1_000


class FirstSightings:
    def __init__(self, categorical: Sequence[str]) -> None:
        self._categorical = set(map(column_key, categorical))
        # For each column of words: how many rows of each value are kept, and those rows.
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._pieces: dict[str, list[Piece]] = defaultdict(list)
        # Columns with too many values to be categories, such as times, ids and free text.
        self._varied: set[str] = set()

    def add(self, piece: Piece) -> None:
        for place, key in enumerate(map(column_key, piece.block.names)):
            asked = key in self._categorical
            if key in self._varied or (place in piece.block.layout.numeric and not asked):
                continue
            rows = _count_first_rows(column_text(piece.block, place), self._counts[key])
            if len(self._counts[key]) > (limits.CATEGORIES if asked else _MOST_WORDS):
                self._varied.add(key)
                del self._counts[key]
                self._pieces.pop(key, None)
            elif rows:
                self._pieces[key].append(piece[np.array(rows)])

    def restored_to(self, sample: list[Piece]) -> list[Piece]:
        """The sample, with the first rows of each category that it lacks in their places."""
        restored: dict[int, Piece] = {}
        for key, pieces in self._pieces.items():
            present = {value for piece in sample for value in _cells(piece, key).unique()}
            for piece in pieces:
                for row, value in enumerate(_cells(piece, key)):
                    if value not in present:
                        restored[piece.numbers[row]] = piece[np.array([row])]
        places = sorted(restored)
        parts = [
            piece[rows]
            for piece in sample
            for rows in np.split(np.arange(len(piece.numbers)), np.unique(piece.numbers.searchsorted(places)))
            if len(rows)
        ]
        return sorted([*parts, *restored.values()], key=lambda piece: piece.numbers[0])


def _count_first_rows(cells: pl.Series, counts: Counter[str]) -> list[int]:
    """The rows whose value has too few so far. They are added to the counts."""
    early = cells.to_frame("cell").select(pl.int_range(pl.len()).over("cell") < _ROWS_KEPT)
    places, rows = early.to_series().arg_true(), []
    for row, value in zip(places, cells.gather(places), strict=True):
        if counts[value] < _ROWS_KEPT:
            counts[value] += 1
            rows.append(row)
    return rows


def _cells(piece: Piece, key: str) -> pl.Series:
    keys = list(map(column_key, piece.block.names))
    return column_text(piece.block, keys.index(key)) if key in keys else pl.Series()
