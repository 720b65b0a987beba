"""A scale on which crowded values are spread out and far ones stay far."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from immuno_cli.core.arrays import Floats, shaped

_STEPS = 256
_RANGE_WEIGHT = 14


@dataclass(frozen=True)
class RankScale:
    """Each value's rank as a normal quantile, plus its place in the column's range.

    Ranks come from a table. Its steps are even in x / (1 + |x|), so that no search is needed.
    """

    medians: Floats = shaped("FEATURES")
    spreads: Floats = shaped("FEATURES")
    heights: Floats = shaped("FEATURES", "steps")
    slopes: Floats = shaped("FEATURES")

    @classmethod
    def fit(cls, points: Floats) -> "RankScale":
        from scipy.special import ndtri

        even = np.linspace(-1, 1, _STEPS + 1)
        knots = even / np.maximum(1 - np.abs(even), 1 / _STEPS**2)
        medians, spreads, heights = np.median(points, axis=0), [], []
        for column in (points - medians).T:
            values, counts = np.unique(column, return_counts=True)
            spreads.append(np.median(np.abs(column[column != 0])) if len(values) > 1 else 1.0)
            heights.append(
                np.interp(knots * spreads[-1], values, ndtri((counts.cumsum() - counts / 2) / len(column)))
            )
        ranges = np.ptp(points, axis=0)
        return cls(
            medians, np.array(spreads), np.array(heights), _RANGE_WEIGHT / np.where(ranges > 0, ranges, 1)
        )

    def apply(self, points: Floats) -> Floats:
        width, steps = len(self.heights), self.heights.shape[1] - 1
        places = np.ascontiguousarray(points.T)
        along_range = places * self.slopes[:, None]
        places = places - self.medians[:, None]
        places /= np.abs(places) + self.spreads[:, None]
        # Just short of the whole table, so that the step after each place exists.
        places *= steps / 2 - 1e-6
        places += np.arange(width)[:, None] * (steps + 1) + steps / 2
        below = places.astype(np.intp)
        places -= below
        places *= self._rises.take(below)
        places += self.heights.take(below)
        places += along_range
        return places.T

    @cached_property
    def _rises(self) -> Floats:
        return np.diff(self.heights, append=0)
