"""The clustering paper's ways to choose which self rows become detectors."""

import numpy as np

from immuno_cli.numeric.arrays import Floats, Rng, squared_norms
from immuno_cli.numeric.clusters import k_means
from immuno_cli.numeric.distances import nearest

_SHELLS = 3


def from_shells(points: Floats, count: int, clusters: int, rng: Rng) -> Floats:
    """Visit each shell of each cluster in turn, and take its row farthest from all taken so far."""
    centres, labels = k_means(points, min(clusters, count), rng, rounds=100)
    from_centre = np.sqrt(squared_norms(points - centres[labels]))
    reach = np.zeros(len(centres))
    np.maximum.at(reach, labels, from_centre)
    shell = np.minimum(_SHELLS * from_centre // np.where(reach > 0, reach, 1)[labels], _SHELLS - 1)
    group = shell * len(centres) + labels
    shells = [np.flatnonzero(group == number) for number in np.unique(group)]

    taken: list[int] = []
    gap = np.full(len(points), np.inf)
    while shells and len(taken) < count:
        members = shells.pop(0)
        farthest = members[gap[members].argmax()]
        if gap[farthest] > 0:
            taken.append(farthest)
            gap = np.minimum(gap, squared_norms(points - points[farthest]))
            shells.append(members)
    return points[taken]


def nearest_to_centroids(points: Floats, count: int, rng: Rng) -> Floats:
    centres, _ = k_means(points, count, rng, rounds=100)
    return points[np.unique(nearest(centres, points)[0])]
