"""Clusterings, and what they tell about rows that may not belong in the training data."""

import numpy as np

from immuno_cli.numeric.arrays import Floats, Ints, Rng, at_most
from immuno_cli.numeric.distances import Centres, lifted_about, squared_distances, tiles

_LARGE_SHARE = 0.04
# More rows for each centre would hardly move it.
_ROWS_EACH = 150
_SKETCH = 128
# Up to so many, a matrix product is the quickest way to their sums.
_FEW_CLUSTERS = 32


def k_means(points: Floats, count: int, rng: Rng, rounds: int = 10) -> tuple[Floats, Ints]:
    """Centres and each point's cluster. Clusters that end up empty are dropped.

    scikit-learn's takes longer to load than most fits take, and moves empty clusters to the outliers.
    """
    # Distinct rows start it: k-means++ would seek out the outliers, and equal starts would waste centres.
    order, fingerprints = (
        rng.permutation(len(points)),
        np.einsum("ij,j->i", points, rng.random(points.shape[1])),
    )
    _, first = np.unique(fingerprints[order[: 4 * count]], return_index=True)
    if len(first) <= count:
        _, first, twins = np.unique(fingerprints[order], return_index=True, return_inverse=True)
        if len(first) <= count:
            return points[order[first]], twins[np.argsort(order)]
    if points.shape[1] > 2 * _SKETCH:
        _, labels = k_means(_sketch(points, rng), count, rng, rounds)
        return _means(points, labels), labels
    centres, sample = points[order[np.sort(first)[:count]]], points.take(order[: _ROWS_EACH * count], axis=0)
    origin = sample.mean(axis=0)
    lifted, offsets = lifted_about(origin, sample), (sample - origin).astype(np.float32)

    def labels_by(centres: Floats) -> Ints:
        return Centres.of(centres, origin=origin).winners(lifted)[: len(sample)]

    labels = labels_by(centres)
    for _ in range(rounds):
        centres, before = origin + _means(offsets, labels), labels
        if np.array_equal(labels := labels_by(centres), before):
            break
    if len(sample) < len(points):
        labels = Centres.of(centres, origin=origin).winners(lifted_about(origin, points))[: len(points)]
    else:
        labels[order] = labels.copy()
    used = np.bincount(labels, minlength=len(centres)) > 0
    return centres[used], (used.cumsum() - 1)[labels]


def _sketch(points: Floats, rng: Rng) -> Floats:
    """Sums of columns with random signs keep distances well enough to tell which rows belong together."""
    sketch, signs = np.zeros((len(points), _SKETCH)), rng.choice([-1.0, 1.0], points.shape[1])
    for start in range(0, len(signs), _SKETCH):
        some = slice(start, start + _SKETCH)
        sketch[:, : len(signs[some])] += points[:, some] * signs[some]
    return sketch


def _means(points: Floats, labels: Ints) -> Floats:
    """Of each cluster that has any points."""
    sizes = np.bincount(labels)
    if len(sizes) <= min(_FEW_CLUSTERS, points.shape[1]):
        # In single precision, the centres would show which processor has added them up.
        members = (labels == np.flatnonzero(sizes)[:, None]).astype(float)
        return members @ points / sizes[sizes > 0, None]
    # NumPy sorts small integers in linear time.
    order, sizes = np.argsort(labels.astype(np.min_scalar_type(len(sizes))), kind="stable"), sizes[sizes > 0]
    return np.add.reduceat(points.take(order, axis=0), sizes.cumsum() - sizes) / sizes[:, None]


def strangeness(points: Floats, rng: Rng) -> Floats:
    """Mean distance to the large clusters of four coarse clusterings, each of its own share of the rows.

    The strangest rows are left out of the next round, so that they cannot pull a centre their way.
    """
    count = int(np.clip(len(points) // 32, 1, 8))
    kept = sample = at_most(4_000, points, rng)
    for _ in range(2):
        shares = np.array_split(rng.permutation(kept), min(4, len(kept)))
        clusterings = [_large_centres(share, count, rng) for share in shares]
        distance = _mean_distance(sample, clusterings)
        kept = sample[distance <= np.quantile(distance, 0.95)]
    return _mean_distance(points, clusterings)


def _mean_distance(points: Floats, clusterings: list[Floats]) -> Floats:
    centres, starts = np.vstack(clusterings), np.cumsum([0, *map(len, clusterings[:-1])])
    least = [
        np.minimum.reduceat(squared_distances(centres, points[tile]), starts)
        for tile in tiles(len(points), len(centres))
    ]
    return np.sqrt(np.hstack(least)).mean(axis=0)


def _large_centres(points: Floats, count: int, rng: Rng) -> Floats:
    centres, labels = k_means(points, count, rng, rounds=5)
    return centres[np.bincount(labels) >= _LARGE_SHARE * len(points)]


def neighbourhoods(points: Floats, neighbours: int) -> Ints:
    """Label the points, joining two when each is among the other's nearest."""
    count, reach = len(points), min(neighbours, len(points) - 1)
    near = np.vstack(
        [
            np.argpartition(squared_distances(points[tile], points), reach)[:, : reach + 1].copy()
            for tile in tiles(count, count)
        ]
    )
    own = np.arange(count)[:, None]
    near = np.where((near[near] == own[..., None]).any(axis=2), near, own)
    labels = np.arange(count)
    while not np.array_equal(lowest := np.minimum(labels, labels[near].min(axis=1)), labels):
        labels = lowest[lowest]
    return labels
