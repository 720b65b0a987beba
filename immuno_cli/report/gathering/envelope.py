"""Series of any length in bounded memory, with their peaks and their gaps kept."""

import numpy as np

from immuno_cli.numeric.arrays import Floats, Ints


class Buckets:
    """Equal stretches of an axis, which double in size whenever there would be too many.

    Only those that hold a row exist. So rows may come in any order, and a wrong date costs one bucket.
    """

    def __init__(self, most: int) -> None:
        self.most, self.size, self.starts = most, 2.0**-20, np.zeros(0)

    def admit(self, positions: Floats) -> tuple[Ints, Ints]:
        """Make room for rows at these positions. Gives the bucket of each earlier bucket, and of each row."""
        earlier = self.starts
        self.starts = np.union1d(earlier, self._start_of(positions))
        while len(self.starts) > self.most:
            self.size *= 2
            self.starts = np.unique(self._start_of(self.starts))
        return self.holding(earlier), self.holding(positions)

    def holding(self, positions: Floats) -> Ints:
        return self.starts.searchsorted(positions, "right") - 1

    def _start_of(self, positions: Floats) -> Floats:
        return np.floor(positions / self.size) * self.size


class Envelope:
    """The lowest and highest value of each line in each bucket; NaN where it has none."""

    def __init__(self, most: int) -> None:
        self._buckets = Buckets(most)
        self.lows: Floats = np.zeros((0, 0))
        self.highs: Floats = np.zeros((0, 0))

    def __len__(self) -> int:
        return len(self._buckets.starts)

    def add(self, lines: Floats) -> None:
        """One row a line, of which the first has the positions. What has no position is left out."""
        if np.isnan(lines[0]).any():
            lines = lines[:, ~np.isnan(lines[0])]
        if not lines.size:
            return
        moved, buckets = self._buckets.admit(lines[0])
        if (np.diff(buckets) < 0).any():
            order = np.argsort(buckets)
            lines, buckets = lines[:, order], buckets[order]

        def merged(kept: Floats, extreme: np.ufunc) -> Floats:
            result = np.full((len(lines), len(self)), np.nan)
            for values, places in ((kept, moved), (lines, buckets)):
                if len(firsts := np.flatnonzero(np.diff(places, prepend=-1))):
                    found = extreme.reduceat(values, firsts, axis=1)
                    result[:, places[firsts]] = extreme(result[:, places[firsts]], found)
            return result

        self.lows, self.highs = merged(self.lows, np.fmin), merged(self.highs, np.fmax)

    def keep(self, lines: Ints) -> None:
        """Let go of all other lines."""
        if len(self):
            self.lows, self.highs = self.lows[lines], self.highs[lines]

    @property
    def middles(self) -> Floats:
        """Of the rows in each bucket."""
        return (self.lows[0] + self.highs[0]) / 2
