"""The clustering paper's ways to choose which self rows become detectors."""

from collections import deque

import numpy as np

from immuno_cli.numeric.arrays import Floats, Ints, Rng, squared_norms
from immuno_cli.numeric.clusters import k_means
from immuno_cli.numeric.distances import nearest

_SHELLS = 3
# A smaller spacing tells no more rows apart, and dividing by it may overflow.
_FINEST = 1e-100


def from_shells(
    points: Floats, count: int, clusters: int, spacing: float | None, rows_each: int | None, rng: Rng
) -> Floats:
    """Visit each shell of each cluster in turn, and take its row farthest from all taken so far.

    `spacing` and `rows_each` are the paper's d and r.
    """
    turns = deque((members, 1) for members in _shells(points, min(clusters, count), spacing, rng))
    taken: list[int] = []
    gap = np.full(len(points), np.inf)
    while turns and len(taken) < count:
        members, turn = turns.popleft()
        farthest = members[gap[members].argmax()]
        if gap[farthest] > 0:
            taken.append(farthest)
            gap = np.minimum(gap, squared_norms(points - points[farthest]))
            if turn != rows_each:
                turns.append((members, turn + 1))
    return points[taken]


def _shells(points: Floats, clusters: int, spacing: float | None, rng: Rng) -> list[Ints]:
    """The rows of each shell that has any, innermost first. Without a spacing, each cluster has three."""
    centres, labels = k_means(points, clusters, rng, rounds=100)
    from_centre = np.sqrt(squared_norms(points - centres[labels]))
    if spacing:
        shell = np.floor(from_centre / max(spacing, _FINEST))
    else:
        reach = np.zeros(len(centres))
        np.maximum.at(reach, labels, from_centre)
        shell = np.minimum(_SHELLS * from_centre // np.where(reach > 0, reach, 1)[labels], _SHELLS - 1)
    order = np.lexsort((labels, shell))
    return np.split(order, 1 + np.flatnonzero((np.diff(shell[order]) != 0) | (np.diff(labels[order]) != 0)))


def nearest_to_centroids(points: Floats, count: int, rng: Rng) -> Floats:
    centres, _ = k_means(points, count, rng, rounds=100)
    return points[np.unique(nearest(centres, points)[0])]
