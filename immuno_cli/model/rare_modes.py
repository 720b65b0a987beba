"""Rare operating modes: small, tight groups of training rows that lie well apart from all others."""

import numpy as np

from immuno_cli.numeric.arrays import Floats, Ints, Rng
from immuno_cli.numeric.clusters import strangeness
from immuno_cli.numeric.distances import nearest

_LEAST_ROWS = 25
_CANDIDATE_SHARE = 0.07
_MOST_CANDIDATES = 7_000
_NEIGHBOURS = 10


def rare_modes(points: Floats, rng: Rng) -> list[Ints]:
    """The rows of each mode."""
    count = min(int(_CANDIDATE_SHARE * len(points)), _MOST_CANDIDATES)
    if count < _LEAST_ROWS:
        return []
    order = np.argsort(-strangeness(points, rng), kind="stable")
    candidates, others = order[:count], points[order[count:]]
    # Copies of one row would fill each other's lists of neighbours.
    distinct, copies = np.unique(points[candidates], axis=0, return_inverse=True)
    labels = _groups(distinct)[copies]
    groups = [candidates[labels == label] for label in np.flatnonzero(np.bincount(labels) >= _LEAST_ROWS)]
    return [rows for rows in groups if _stands_apart(points[rows], others)]


def _groups(points: Floats) -> Ints:
    """Label the points, joining two when each is among the other's nearest."""
    from scipy.sparse.csgraph import connected_components
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS + 1, len(points)), algorithm="brute")
    links = search.fit(points).kneighbors_graph(points)
    return connected_components(links.multiply(links.T), directed=False)[1]


def _stands_apart(group: Floats, others: Floats) -> bool:
    """Whether the way to the nearest other row is long beside the group's own width. A tail's is not."""
    centre = group.mean(axis=0)
    winner, square = nearest(centre[None], others)
    gap = np.sqrt(square[0])
    along = (group - centre) @ (others[winner[0]] - centre) / max(gap, 1e-12)
    return bool(gap > max(3 * along.std(), np.sqrt(group.var(axis=0).sum()), 1))
