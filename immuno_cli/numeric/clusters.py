"""k-means, and what it tells about rows that may not belong in the training data."""

import numpy as np

from immuno_cli.numeric.arrays import Floats, Ints, Rng, at_most
from immuno_cli.numeric.distances import squared_distances, tiles

_LARGE_SHARE = 0.04


def k_means(points: Floats, count: int, rng: Rng, rounds: int = 10) -> tuple[Floats, Ints]:
    """Centres and each point's cluster. Clusters that end up empty are dropped."""
    from sklearn.cluster import KMeans

    # Distinct rows start it: k-means++ would seek out the outliers, and equal starts would waste centres.
    order = rng.permutation(len(points))
    _, first, twins = np.unique(
        np.einsum("ij,j->i", points[order], rng.random(points.shape[1])),
        return_index=True,
        return_inverse=True,
    )
    if len(first) <= count:
        return points[order[first]], twins[np.argsort(order)]
    starts = points[order[np.sort(first)[:count]]]
    fitted = KMeans(count, init=starts, n_init=1, max_iter=rounds).fit(points.astype(np.float32))
    used, labels = np.unique(fitted.labels_, return_inverse=True)
    return fitted.cluster_centers_[used].astype(float), labels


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
