"""A scale on which crowded values are spread out and far ones stay far."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import erfc

import numpy as np

from immuno_cli.numeric.arrays import Floats, Mask, even_slices, sorted_columns
from immuno_cli.stored import shaped, stored

_STEPS = 256
_RANGE_WEIGHT = 14
_CACHED_CELLS = 2**16


@stored("rank-scale")
@dataclass(frozen=True, eq=False)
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
        even = np.linspace(-1, 1, _STEPS + 1)
        knots = even / np.maximum(1 - np.abs(even), 1 / _STEPS**2)
        ordered = sorted_columns(points)
        medians = ordered[:, len(points) // 2]
        ranges, offsets = ordered[:, -1] - ordered[:, 0], ordered - medians[:, None]
        # The middle one of the offsets that are not 0, by size.
        middles = np.minimum((len(points) + (offsets == 0).sum(axis=1)) // 2, len(points) - 1)
        spreads = np.array(
            [_by_size(*pair) or 1 for pair in zip(offsets, middles.tolist(), strict=True)], float
        )
        new = np.ones((len(offsets), len(points) + 1), bool)
        new[:, 1:-1] = offsets[:, 1:] != offsets[:, :-1]
        ranks = []
        for column, spread, edges in zip(offsets, spreads, map(np.flatnonzero, new), strict=True):
            ranks.append(np.interp(knots * spread, column[edges[:-1]], (edges[:-1] + edges[1:]) / 2))
        heights = np.interp(np.array(ranks) / len(points), *_normal_table())
        return cls(medians.copy(), spreads, heights, _RANGE_WEIGHT / np.where(ranges > 0, ranges, 1))

    def without(self, features: Mask | bool) -> "RankScale":
        kept = np.broadcast_to(np.logical_not(features), self.slopes.shape)
        return replace(self, heights=self.heights * kept[:, None], slopes=self.slopes * kept)

    def apply(self, points: Floats) -> Floats:
        ranks = np.empty(points.shape[::-1])
        # A few columns at a time, so that their tables stay in the cache.
        for some in even_slices(len(ranks), max(_CACHED_CELLS // max(len(points), 1), 1)):
            ranks[some] = points[:, some].T
            self._apply_in_place(ranks[some], some)
        return ranks.T

    def _apply_in_place(self, values: Floats, columns: slice) -> None:
        steps = self.heights.shape[1] - 1
        places = values - self.medians[columns, None]
        places /= np.abs(places) + self.spreads[columns, None]
        # Just short of the whole table, so that the step after each place exists.
        places *= steps / 2 - 1e-6
        places += np.arange(len(self.heights))[columns, None] * (steps + 1) + steps / 2
        below = places.astype(np.intp)
        places -= below
        places *= self._rises.take(below)
        places += self.heights.take(below)
        values *= self.slopes[columns, None]
        values += places

    @cached_property
    def _rises(self) -> Floats:
        return np.diff(self.heights, append=0)


def _by_size(rising: Floats, place: int) -> float:
    """The size that would stand at this place if the values were sorted by size."""
    return float(np.maximum(-rising[: len(rising) - place], rising[place:]).min())


@cache
def _normal_table() -> tuple[Floats, Floats]:
    """Shares of a normal distribution, and the quantile of each. SciPy is slow to load."""
    quantiles = np.linspace(-6, 6, 601)
    return np.array([erfc(-quantile / 2**0.5) / 2 for quantile in quantiles]), quantiles
