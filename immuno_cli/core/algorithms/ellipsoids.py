"""Self detectors that take the shape of their cluster."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.core.algorithms.clusters import k_means
from immuno_cli.core.algorithms.distances import squared_distances, tiles
from immuno_cli.core.arrays import Floats, Rng, shaped
from immuno_cli.core.covariance import Covariance

_RANK = 16
_ROWS_EACH = 40
_TAIL = 5


@dataclass(frozen=True)
class Ellipsoids:
    metric: Covariance
    centres: Floats = shaped("count", "FEATURES")
    # The squared radius at x is |x - centre|² / rest - |axes (x - centre)|².
    axes: Floats = shaped("count", "rank", "FEATURES")
    rests: Floats = shaped("count")
    # Above 1 for wide or thinly filled clusters, in which a row is less at home.
    penalties: Floats = shaped("count")

    @classmethod
    def fit(cls, points: Floats, most: int, rng: Rng) -> "Ellipsoids":
        count, width = int(np.clip(len(points) // _ROWS_EACH, 1, most)), points.shape[1]
        centres, labels = k_means(points, count, rng)
        residuals = points - centres[labels]
        metric = Covariance.fit(residuals, floor=0.2 * _mean_variance(residuals))
        points = metric.whiten(points)
        centres, labels = k_means(points, count, rng)
        residuals = points - centres[labels]
        pooled, sizes = _mean_variance(residuals), np.bincount(labels)
        # A small cluster says little about its shape, so it is drawn towards a sphere.
        shapes = [
            Covariance.fit(residuals[labels == cluster], pooled * (0.01 + 3 / size), _RANK)
            for cluster, size in enumerate(sizes)
        ]
        volumes = np.array([shape.mean_log_variance() for shape in shapes]) * width / 2
        shares = np.log(sizes / sizes.mean())
        return cls(
            metric,
            centres,
            np.array([(s.axes * np.sqrt(1 / s.rest - 1 / s.variances)).T for s in shapes]),
            np.array([shape.rest for shape in shapes]),
            np.exp((volumes - volumes.mean() - 2 * shares) / (width + _TAIL)),
        )

    def distance(self, points: Floats) -> Floats:
        """A Student-t distance to the ellipsoid that fits each point best."""
        points = self.metric.whiten(points)
        count, rank, width = self.axes.shape
        shifts = np.einsum("krf,kf->kr", self.axes, self.centres).reshape(-1, 1)
        best = np.empty(len(points))
        for tile in tiles(len(points), count * rank):
            along = self.axes.reshape(-1, width) @ points[tile].T
            along -= shifts
            along = along.reshape(count, rank, -1)
            squares = squared_distances(self.centres, points[tile]) / self.rests[:, None]
            squares -= np.einsum("krn,krn->kn", along, along)
            best[tile] = ((np.maximum(squares, 0) + _TAIL) * self.penalties[:, None]).min(axis=0)
        return np.sqrt(best)


def _mean_variance(residuals: Floats) -> float:
    return float((residuals**2).mean()) + 1e-6
