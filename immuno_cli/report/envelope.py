"""Series of any length in bounded memory, with their peaks kept."""

import numpy as np

from immuno_cli.numeric.arrays import Floats, Ints

# About one for each pixel across a chart.
MOST_BUCKETS = 1024


class Envelope:
    """Each column's lowest and highest value in each bucket of consecutive rows; NaN where it has none."""

    def __init__(self, width: int) -> None:
        self.rows, self.bucket_rows = 0, 1
        self._lows = np.full((MOST_BUCKETS, width), np.nan)
        self._highs = self._lows.copy()

    @property
    def starts(self) -> Ints:
        """The first row of each bucket, counted from 0."""
        return np.arange(0, self.rows, self.bucket_rows)

    def add(self, values: Floats) -> None:
        while self.rows + len(values) > MOST_BUCKETS * self.bucket_rows:
            self._merge_neighbours()
        buckets = np.arange(self.rows, self.rows + len(values)) // self.bucket_rows
        firsts = np.flatnonzero(np.diff(buckets, prepend=-1))
        touched = buckets[firsts]
        for kept, extreme in ((self._lows, np.fmin), (self._highs, np.fmax)):
            kept[touched] = extreme(kept[touched], extreme.reduceat(values, firsts))
        self.rows += len(values)

    def of(self, column: int) -> tuple[Floats, Floats]:
        """One column's lows and highs."""
        used = len(self.starts)
        return self._lows[:used, column], self._highs[:used, column]

    def _merge_neighbours(self) -> None:
        half = MOST_BUCKETS // 2
        for kept, extreme in ((self._lows, np.fmin), (self._highs, np.fmax)):
            kept[:half] = extreme(kept[::2], kept[1::2])
            kept[half:] = np.nan
        self.bucket_rows *= 2
