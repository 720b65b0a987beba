"""Neighbourhoods that are normal whatever the detectors say: accepted rows and rare operating modes."""

from dataclasses import dataclass, fields

import numpy as np

from immuno_cli.core.algorithms.distances import euclidean, squared_distances, tiles
from immuno_cli.core.arrays import Floats, shaped, squared_norms
from immuno_cli.core.guards import Guard


@dataclass(frozen=True)
class Tolerance:
    centres: Floats = shaped("count", "FEATURES")
    radii: Floats = shaped("count")
    # The highest score that a point within the radius gets.
    ceilings: Floats = shaped("count")
    # Guards scoring above this still alarm there: an accepted level does not excuse a stuck sensor.
    allowances: Floats = shaped("count")

    @classmethod
    def none(cls, features: int) -> "Tolerance":
        return cls(np.zeros((0, features)), np.zeros(0), np.zeros(0), np.zeros(0))

    def __len__(self) -> int:
        return len(self.centres)

    def adding(
        self, points: Floats, guards: Floats, ceiling: float, least: float, most: float
    ) -> "Tolerance":
        """Also tolerate around `points`: out to `least`, or across the gaps between them up to `most`."""
        gaps = np.concatenate([_gaps(points[tile], points) for tile in tiles(len(points), len(points))])
        radii = np.where(gaps < most, np.maximum(gaps + np.minimum(gaps / 2, 1.5), least), least)
        allowances = 1.5 * np.maximum(guards[Guard.RANGE + 1 :].max(axis=0), 0)
        added = (points, radii, np.full(len(points), ceiling), allowances)
        return Tolerance(
            *(
                np.concatenate([getattr(self, f.name), new])
                for f, new in zip(fields(self), added, strict=True)
            )
        )

    def apply(self, scores: Floats, points: Floats, guards: Floats) -> None:
        """Lower, in place, the scores of tolerated points."""
        if not len(self):
            return
        rows = np.flatnonzero(scores > self.ceilings.min())
        # Accepted rows can lie too far apart for the single-precision search.
        winners = np.zeros(len(rows), int)
        for tile in tiles(len(rows), len(self)):
            winners[tile] = (squared_distances(points[rows[tile]], self.centres) - self.radii**2).argmin(
                axis=1
            )
        squares = squared_norms(points[rows] - self.centres[winners])
        excused = guards[Guard.RANGE + 1 :, rows].max(axis=0) <= self.allowances[winners]
        inside = excused & (squares <= self.radii[winners] ** 2)
        scores[rows[inside]] = np.minimum(scores[rows[inside]], self.ceilings[winners[inside]])


def _gaps(points: Floats, group: Floats) -> Floats:
    """Each point's distance to its second-nearest other point in the group."""
    if len(group) < 3:
        return np.zeros(len(points))
    return np.partition(euclidean(points, group), 2, axis=1)[:, 2]
