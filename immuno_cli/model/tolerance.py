"""Neighbourhoods that are normal whatever the detectors say: accepted rows and rare operating modes."""

from dataclasses import dataclass, replace

import numpy as np

from immuno_cli.model.guards import Guard
from immuno_cli.numeric.arrays import Floats, Ints, Mask, squared_norms
from immuno_cli.numeric.covariance import Covariance
from immuno_cli.numeric.distances import euclidean, squared_distances, tiles
from immuno_cli.stored import shaped, stored

# A lone point's radius, as a share of the reach. Overlapping windows lie close together, so their gaps
# understate how much the next stretch differs.
_LONE_ROW, _LONE_WINDOW = 0.25, 0.75
# A radius goes half as far again as the gap that it bridges, but at most so many deviations further.
_MOST_OVERSHOOT = 0.8
# The next occurrence may read a little higher on a guard than the tolerated one, or faintly on another guard.
_GUARD_MARGIN, _LEAST_ALLOWANCE = 1.5, 0.5


@stored("tolerance")
@dataclass(frozen=True, eq=False)
class Tolerance:
    # Whitening keeps a neighbourhood from reaching across a relation between columns.
    metric: Covariance
    # The usual distance between two normal points, and the radius around a lone tolerated one.
    reach: float
    least_radius: float
    centres: Floats = shaped("count", "FEATURES")
    radii: Floats = shaped("count")
    # The highest score that a point within the radius gets.
    ceilings: Floats = shaped("count")
    # Guards scoring above this still alarm there: an accepted level does not excuse a stuck sensor.
    allowances: Floats = shaped("count", "guards")

    @classmethod
    def none(cls, normal: Floats, summarised: bool) -> "Tolerance":
        centred, width = normal - normal.mean(axis=0), normal.shape[1]
        floor = (1e-3 + width / len(normal) ** 1.5) * max(float((centred**2).mean()), 1e-2)
        metric = Covariance.identity(width) if summarised else Covariance.fit(centred, floor)
        reach = float(np.sqrt(2 * max(squared_norms(metric.whiten(centred)).mean(), 1e-2)))
        least = reach * (_LONE_WINDOW if summarised else _LONE_ROW)
        return cls(metric, reach, least, normal[:0], np.zeros(0), np.zeros(0), np.zeros((0, len(Guard))))

    def __len__(self) -> int:
        return len(self.centres)

    def adding(self, points: Floats, guards: Floats, ceiling: float, one_group: bool = False) -> "Tolerance":
        """Also tolerate around `points`, and across the gaps between those that are near or of one group."""
        points = self.metric.whiten(points)
        gaps = np.concatenate([_gaps(points[tile], points) for tile in tiles(len(points), len(points))])
        bridging = (gaps + np.minimum(gaps / 2, _MOST_OVERSHOOT)) * (one_group | (gaps < self.reach))
        allowances = np.maximum(_GUARD_MARGIN * guards.T, _LEAST_ALLOWANCE)
        # The radius already limits how far a value may lie.
        allowances[:, Guard.RANGE] = np.finfo(float).max
        return replace(
            self,
            centres=np.vstack([self.centres, points]),
            radii=np.append(self.radii, np.maximum(bridging, self.least_radius)),
            ceilings=np.append(self.ceilings, np.full(len(points), ceiling)),
            allowances=np.vstack([self.allowances, allowances]),
        )

    def covering(self, points: Floats) -> Mask:
        """Which neighbourhoods hold any of the points."""
        points, found = self.metric.whiten(points), np.zeros(len(self), bool)
        for tile in tiles(len(points), len(self)):
            found |= (squared_distances(points[tile], self.centres) <= self.radii**2).any(axis=0)
        return found

    def keeping(self, kept: Mask | slice) -> "Tolerance":
        return replace(
            self,
            centres=self.centres[kept],
            radii=self.radii[kept],
            ceilings=self.ceilings[kept],
            allowances=self.allowances[kept],
        )

    def apply(self, scores: Floats, points: Floats, guards: Floats) -> Ints:
        """Lower, in place, the scores of tolerated points, and say which those are."""
        if not len(self):
            return np.zeros(0, int)
        rows = np.flatnonzero(scores > self.ceilings.min())
        points = self.metric.whiten(points[rows])
        # Accepted rows can lie too far apart for the single-precision search.
        winners = np.zeros(len(rows), int)
        for tile in tiles(len(rows), len(self)):
            winners[tile] = (squared_distances(points[tile], self.centres) - self.radii**2).argmin(axis=1)
        excused = (self.allowances[winners] >= guards[:, rows].T).all(axis=1)
        inside = excused & (squared_norms(points - self.centres[winners]) <= self.radii[winners] ** 2)
        scores[rows[inside]] = np.minimum(scores[rows[inside]], self.ceilings[winners[inside]])
        return rows[inside]


def _gaps(points: Floats, group: Floats) -> Floats:
    """Each point's distance to its second-nearest other point in the group."""
    if len(group) < 3:
        return np.zeros(len(points))
    # A view would keep all the distances alive.
    return np.partition(euclidean(points, group), 2, axis=1)[:, 2].copy()
