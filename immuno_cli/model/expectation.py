"""What one column should read, given the others. It fills missing cells and finds the column to blame."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.numeric.arrays import Floats, Ints, Mask, Rng, at_most
from immuno_cli.numeric.clusters import k_means
from immuno_cli.numeric.covariance import Covariance
from immuno_cli.numeric.distances import tiles
from immuno_cli.numeric.scaling import WILD, Scaling
from immuno_cli.numeric.warp import Warp
from immuno_cli.stored import shaped, stored

_MOST_ROWS, _MOST_CLUSTERS, _ROWS_EACH = 10_000, 12, 100
_SOLVER_STEPS = 8
# Beyond this many deviations a value is simply far, and more would only cost precision.
_FAR = 1e4


@stored("expectation")
@dataclass(frozen=True, eq=False)
class Expectation:
    """Clusters that share one covariance."""

    scaling: Scaling
    within: Covariance
    centres: Floats = shaped("count", "width")
    # Of the rows, in each cluster.
    shares: Floats | None = shaped("count", optional=True)
    warp: Warp | None = None

    @classmethod
    def fit(cls, rows: Floats, rng: Rng, warps: bool = False) -> "Expectation":
        """If it `warps`, amounts with a heavy tail are related by their ratios."""
        rows = at_most(_MOST_ROWS, rows, rng)
        warp = Warp.fit(rows) if warps else None
        rows = warp.apply(rows) if warp else rows
        scaling = Scaling.fit(rows)
        points = np.clip(scaling.apply(rows), -WILD, WILD)
        centres, labels = k_means(points, int(np.clip(len(rows) // _ROWS_EACH, 1, _MOST_CLUSTERS)), rng)
        within = Covariance.fit(points - centres[labels], least_variance(points))
        return cls(scaling, within, centres, np.bincount(labels) / len(labels), warp)

    def fill(self, rows: Floats) -> Floats:
        """The rows with each NaN replaced by its expected value."""
        hidden = np.isnan(rows)
        points = np.where(hidden, 0, self._drawn_in(rows))
        closest = self._closest(points, hidden)
        residuals = self._settle(np.where(hidden, 0, points - self.centres[closest]), hidden)
        return np.where(hidden, self.unscaled(self.centres[closest] + residuals), rows)

    def surprises(self, rows: Floats) -> Floats:
        """For each cell, by how much the row's squared distance would fall if it alone were mended."""
        points = self._drawn_in(rows)
        pulls, centre_pulls = self.within.solve(points), self.within.solve(self.centres)
        precision = self.within.inverse_diagonal
        own = np.einsum("ij,ij->i", points, pulls)
        squares = (
            own - 2 * centre_pulls @ points.T + np.einsum("ij,ij->i", self.centres, centre_pulls)[:, None]
        )
        pulls, centre_pulls = pulls / np.sqrt(precision), centre_pulls / np.sqrt(precision)
        mended = np.empty(points.shape)
        for tile in tiles(len(points), self.centres.size):
            gains = np.ascontiguousarray(pulls[tile].T) - centre_pulls[:, :, None]
            mended[tile] = (
                np.subtract(squares[:, None, tile], np.square(gains, out=gains), out=gains).min(axis=0).T
            )
        return squares.min(axis=0)[:, None] - mended

    def without(self, rows: Floats, columns: Ints) -> Floats:
        """The rows with the given columns of each replaced by their expected values."""
        hidden = rows.copy()
        np.put_along_axis(hidden, columns, np.nan, axis=1)
        return self.fill(hidden)

    def deviations(self, columns: Ints, expected: Floats) -> Floats:
        """How far each of these columns usually is from such an expected value, in its own units."""
        deviations = (self.scaling.spread / np.sqrt(self.within.inverse_diagonal))[columns]
        return deviations * self.warp.steps(expected, columns) if self.warp else deviations

    def scaled(self, rows: Floats) -> Floats:
        return self.scaling.apply(self.warp.apply(rows) if self.warp else rows)

    def unscaled(self, points: Floats) -> Floats:
        return self.warp.undo(self.scaling.undo(points)) if self.warp else self.scaling.undo(points)

    def _closest(self, points: Floats, hidden: Mask) -> Ints:
        """Each row's cluster. Where the shown cells fit several, it is the most central of those."""
        precision = self.within.inverse_diagonal

        def squares(rows: Floats, cells: Mask) -> Floats:
            return (cells * precision) @ self.centres.T**2 - 2 * (rows * cells * precision) @ self.centres.T

        shown = squares(points, ~hidden)
        if self.shares is None:
            return shown.argmin(axis=1)
        shown -= shown.min(axis=1, keepdims=True)
        chances = self.shares * np.exp(-shown / 2)
        guess = chances @ self.centres / chances.sum(axis=1, keepdims=True)
        return (shown + squares(guess, hidden)).argmin(axis=1)

    def _drawn_in(self, rows: Floats) -> Floats:
        points = self.scaled(rows)
        # A far row is drawn in as a whole, so that its farthest cell stays the farthest.
        far = np.flatnonzero(np.nansum(np.abs(points), axis=1) > _FAR)
        points[far] *= _FAR / np.nansum(np.abs(points[far]), axis=1, keepdims=True)
        return points

    def _settle(self, residuals: Floats, hidden: Mask) -> Floats:
        """Move the hidden cells to where each row is least distant, by conjugate gradients."""
        precision = self.within.inverse_diagonal
        slope = -self.within.solve(residuals) * hidden
        direction = slope / precision
        energy = np.einsum("ij,ij->i", slope, direction)
        for _ in range(min(_SOLVER_STEPS, int(hidden.sum(axis=1).max(initial=0)))):
            curve = self.within.solve(direction) * hidden
            step = (energy / np.maximum(np.einsum("ij,ij->i", direction, curve), 1e-30))[:, None]
            residuals += step * direction
            slope -= step * curve
            before, energy = energy, np.einsum("ij,ij->i", slope, slope / precision)
            direction = slope / precision + (energy / np.maximum(before, 1e-30))[:, None] * direction
        return residuals


def least_variance(points: Floats) -> float:
    """Few rows seem to hold relations that are not there."""
    return min(1e-3 + points.shape[1] / len(points) ** 1.5, 1)
