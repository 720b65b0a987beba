"""A scale on which crowded values are spread out and far ones stay far."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.core.arrays import Floats, shaped

_KNOTS = 65
_RANGE_WEIGHT = 14


@dataclass(frozen=True)
class RankScale:
    """Each value's rank as a normal quantile, plus its place in the column's range."""

    knots: Floats = shaped("FEATURES", "knots")
    heights: Floats = shaped("FEATURES", "knots")
    slopes: Floats = shaped("FEATURES")

    @classmethod
    def fit(cls, points: Floats) -> "RankScale":
        from scipy.special import ndtr, ndtri

        columns, count = np.sort(points.T, axis=1), len(points)
        reach = -ndtri(0.5 / count)
        knots = columns[:, (ndtr(np.linspace(-reach, reach, _KNOTS)) * count).astype(int)]
        mid_ranks = [
            (column.searchsorted(at, "left") + column.searchsorted(at, "right")) / 2
            for column, at in zip(columns, knots, strict=True)
        ]
        ranges = knots[:, -1] - knots[:, 0]
        return cls(knots, ndtri(np.array(mid_ranks) / count), _RANGE_WEIGHT / np.where(ranges > 0, ranges, 1))

    def apply(self, points: Floats) -> Floats:
        ranks = [np.interp(*column) for column in zip(points.T, self.knots, self.heights, strict=True)]
        return np.array(ranks).T + points * self.slopes
