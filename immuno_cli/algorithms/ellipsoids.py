"""Self detectors that take the shape of their cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from immuno_cli.numeric.arrays import Floats, Rng, at_most, squared_norms
from immuno_cli.numeric.clusters import k_means
from immuno_cli.numeric.covariance import Covariance
from immuno_cli.numeric.distances import lifted_about, tiles
from immuno_cli.stored import shaped, stored

_RANK = 16
_ROUGH_ROWS = 3_000
# An ellipsoid needs `_ROWS_EACH` rows, and more in a very wide table, or its axes are mostly noise.
_ROWS_EACH, _COLUMNS_A_ROW = 40, 8
# Degrees of freedom of the Student-t shape. Frozen by the model format.
_TAIL = 5
_NARROW = 32


@stored("ellipsoids")
@dataclass(frozen=True, eq=False)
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
        # NumPy sorts small integers in linear time.
        order, sizes = np.argsort(labels.astype(np.uint16), kind="stable"), np.bincount(labels)
        residuals = points.take(order, axis=0)
        residuals -= centres.repeat(sizes, axis=0)
        pooled, clusters = _mean_variance(residuals), np.split(residuals, sizes.cumsum()[:-1])
        # A small cluster says little about its shape, so it is drawn towards a sphere.
        shapes = [Covariance.fit(own, pooled * (0.01 + 3 / len(own)), _RANK) for own in clusters]
        volumes = np.array([shape.mean_log_variance() for shape in shapes]) * width / 2
        return cls(
            metric,
            centres,
            np.array([(s.axes * np.sqrt(1 / s.rest - 1 / s.variances)).T for s in shapes]),
            np.array([shape.rest for shape in shapes]),
            np.exp((volumes - volumes.mean() - 2 * np.log(sizes / sizes.mean())) / (width + _TAIL)),
        )

    def least_misfits(self, points: Floats, lengths: Floats, lifted: Floats) -> Floats:
        """For each point the least (squared radius + tail) × penalty. `lengths` are whitened and squared.

        The product with every axis is most of the work. It is in single precision, and only picks the winner.
        """
        count, rank, _ = self.axes.shape
        squares = lengths - 2 * self._towards @ points.T + squared_norms(self.centres)[:, None]
        squares = squares / self.rests[:, None] + _TAIL
        rough = np.empty(squares.shape, np.float32)
        for tile in tiles(len(points), count * rank, points.shape[1]):
            along = (self._rough_axes @ lifted[tile].T).reshape(count, rank, -1)[..., : len(points[tile])]
            np.einsum("krn,krn->kn", along, along, out=rough[:, tile])
        winners, least = ((squares - rough) * self.penalties[:, None]).argmin(axis=0), np.empty(len(points))
        for winner in np.flatnonzero(np.bincount(winners)):
            own = np.flatnonzero(winners == winner)
            along = points.take(own, axis=0) @ self._axes[winner].T - self._centres_along[winner]
            least[own] = squares[winner, own] - squared_norms(along)
        return least * self.penalties[winners]

    # Whitening these spares whitening the points.
    @cached_property
    def _towards(self) -> Floats:
        return self.metric.whiten(self.centres)

    @cached_property
    def _axes(self) -> Floats:
        return self.metric.whiten(np.vstack(list(self.axes))).reshape(self.axes.shape)

    @cached_property
    def _centres_along(self) -> Floats:
        return np.einsum("krf,kf->kr", self.axes, self.centres)

    @cached_property
    def _rough_axes(self) -> Floats:
        """Their product with lifted points is how far each lies along each axis."""
        # A lifted point ends with its squared length, which has no weight here, and a 1.
        offsets = self._centres_along[..., None]
        return np.vstack(list(np.concatenate([self._axes, 0 * offsets, -offsets], axis=2, dtype=np.float32)))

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
    return int(np.clip(len(points) // max(_ROWS_EACH, points.shape[1] // _COLUMNS_A_ROW), 1, most))


def best_fits(sets: Sequence[Ellipsoids], points: Floats) -> Floats:
    """For each set, one row: each point's distance to the ellipsoid that fits it best."""
    best = _by_polynomials(sets, points) if points.shape[1] <= _NARROW else _by_axes(sets, points)
    return np.sqrt(np.maximum(best, 0))


def _by_axes(sets: Sequence[Ellipsoids], points: Floats) -> Floats:
    best, lifted = np.empty((len(sets), len(points))), lifted_about(np.zeros(points.shape[1]), points)
    for index, one in enumerate(sets):
        # Only in models of format 1 has each set a metric of its own.
        if not index or not one.metric.equals(sets[index - 1].metric):
            lengths = one.metric.squared_lengths(points)
        best[index] = one.least_misfits(points, lengths, lifted)
    return best


def _by_polynomials(sets: Sequence[Ellipsoids], points: Floats) -> Floats:
    """With few columns this takes a fraction of the work, and the sets share the terms."""
    best, polynomials = np.empty((len(sets), len(points))), np.vstack([one.polynomial for one in sets])
    edges = list(pairwise(accumulate((len(one.centres) for one in sets), initial=0)))
    for tile in tiles(len(points), points.shape[1] ** 2):
        misfits = polynomials @ _terms(points[tile])
        for own, (start, stop) in zip(best, edges, strict=True):
            misfits[start:stop].min(axis=0, out=own[tile])
    return best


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
    return float(np.vdot(residuals, residuals)) / residuals.size + 1e-6
