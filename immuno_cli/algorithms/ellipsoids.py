"""Self detectors that take the shape of their cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from immuno_cli.numeric.arrays import Floats, Rng, at_most, squared_norms
from immuno_cli.numeric.clusters import k_means
from immuno_cli.numeric.covariance import Covariance
from immuno_cli.numeric.distances import tiles
from immuno_cli.stored import shaped, stored

_RANK = 16
_ROWS_EACH, _ROUGH_ROWS = 40, 3_000
# Degrees of freedom of the Student-t shape. Frozen by the model format.
_TAIL = 5
_NARROW = 32


@stored("ellipsoids")
@dataclass(frozen=True)
class Ellipsoids:
    metric: Covariance
    centres: Floats = shaped("count", "FEATURES")
    # The squared radius at a whitened x is |x - centre|² / rest - |axes (x - centre)|².
    axes: Floats = shaped("count", "rank", "FEATURES")
    rests: Floats = shaped("count")
    # Above 1 for wide or thinly filled clusters, in which a row is less at home.
    penalties: Floats = shaped("count")

    @classmethod
    def fit(cls, points: Floats, metric: Covariance, most: int, rng: Rng) -> "Ellipsoids":
        """Of points that the metric has whitened."""
        width = points.shape[1]
        centres, labels = k_means(points, _count(points, most), rng)
        residuals = points - centres[labels]

        pooled, sizes = _mean_variance(residuals), np.bincount(labels)
        # A small cluster says little about its shape, so it is drawn towards a sphere.
        clusters = np.split(
            residuals.take(np.argsort(labels.astype(np.uint16), kind="stable"), axis=0), sizes.cumsum()[:-1]
        )
        shapes = [Covariance.fit(own, pooled * (0.01 + 3 / len(own)), _RANK) for own in clusters]
        volumes = np.array([shape.mean_log_variance() for shape in shapes]) * width / 2
        return cls(
            metric,
            centres,
            np.array([(s.axes * np.sqrt(1 / s.rest - 1 / s.variances)).T for s in shapes]),
            np.array([shape.rest for shape in shapes]),
            np.exp((volumes - volumes.mean() - 2 * np.log(sizes / sizes.mean())) / (width + _TAIL)),
        )

    def misfits(self, points: Floats) -> Floats:
        """(Squared radius + tail) × penalty, with one row an ellipsoid."""
        (count, rank, _), metric = self.axes.shape, self.metric
        along, towards, main = np.split(self._directions @ points.T, [count * rank, count * (rank + 1)])
        along -= self._centres_along
        along = along.reshape(count, rank, -1)
        lengths = squared_norms(points) / metric.rest + (1 / metric.variances - 1 / metric.rest) @ main**2
        squares = (lengths - 2 * towards + squared_norms(self.centres)[:, None]) / self.rests[:, None]
        return (squares - np.einsum("krn,krn->kn", along, along) + _TAIL) * self.penalties[:, None]

    @cached_property
    def _directions(self) -> Floats:
        """All that a point is measured along, in one product. Whitening these spares whitening the points."""
        whitened = self.metric.whiten(np.vstack([*self.axes, self.centres]))
        return np.vstack([whitened, self.metric.axes.T])

    @cached_property
    def _centres_along(self) -> Floats:
        return np.einsum("krf,kf->kr", self.axes, self.centres).reshape(-1, 1)

    @cached_property
    def polynomial(self) -> Floats:
        """The misfits as coefficients of a point's `_terms`."""
        count, _, width = self.axes.shape
        forms = np.eye(width) / self.rests[:, None, None] - self.axes.mT @ self.axes
        # Takes a point with a 1 appended to its whitened offset from each centre.
        whitening = np.tile(self.metric.whiten(np.eye(width)), (count, 1, 1))
        offsets = np.concatenate([whitening, -self.centres[:, None]], axis=1)
        rows, columns = np.triu_indices(width + 1)
        coefficients = (offsets @ forms @ offsets.mT)[:, rows, columns] * np.where(rows == columns, 1, 2)
        coefficients[:, -1] += _TAIL
        return coefficients * self.penalties[:, None]


def metric_within_clusters(points: Floats, most: int, rng: Rng) -> Covariance:
    """A first, rough clustering gives the metric for the real one."""
    rough = at_most(max(_ROUGH_ROWS, 20 * points.shape[1]), points, rng)
    centres, labels = k_means(rough, _count(points, most), rng, rounds=5)
    residuals = rough - centres[labels]
    return Covariance.fit(residuals, floor=0.2 * _mean_variance(residuals))


def _count(points: Floats, most: int) -> int:
    return int(np.clip(len(points) // _ROWS_EACH, 1, most))


def best_fits(sets: Sequence[Ellipsoids], points: Floats) -> Floats:
    """For each set, one row: each point's distance to the ellipsoid that fits it best."""
    count, rank, width = sets[0].axes.shape
    best = np.empty((len(sets), len(points)))
    # With few columns the polynomial takes a fraction of the work, and the sets share its terms.
    narrow = width <= _NARROW
    for tile in tiles(len(points), width**2 if narrow else count * rank, width):
        terms = _terms(points[tile]) if narrow else None
        for index, one in enumerate(sets):
            misfits = one.misfits(points[tile]) if terms is None else one.polynomial @ terms
            misfits.min(axis=0, out=best[index, tile])
    return np.sqrt(np.maximum(best, 0))


def _terms(points: Floats) -> Floats:
    """The product of each pair of columns, the last column being all ones."""
    count = points.shape[1] + 1
    terms = np.empty((count * (count + 1) // 2, len(points)))
    columns = np.ones((count, len(points)))
    columns[:-1], start = points.T, 0
    for index, column in enumerate(columns):
        np.multiply(columns[index:], column, out=terms[start : start + count - index])
        start += count - index
    return terms


def _mean_variance(residuals: Floats) -> float:
    return float((residuals**2).mean()) + 1e-6
