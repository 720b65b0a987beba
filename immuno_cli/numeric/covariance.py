"""A covariance matrix held as its main axes and one variance for all other directions.

That keeps models of thousands of columns small and quick.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from immuno_cli.numeric.arrays import Floats, squared_norms
from immuno_cli.stored import shaped, stored

_EXACT_UP_TO, _SPARE_AXES = 300, 10
# With more rows than this for each axis, power iteration is the quicker way.
_ROWS_AN_AXIS = 4
_POWER_ROUNDS = 3
# Just above rounding, so that the factor exists.
_JITTER = 1e-14


@stored("covariance")
@dataclass(frozen=True, eq=False)
class Covariance:
    rest: float
    axes: Floats = shaped("width", "rank")
    variances: Floats = shaped("rank")

    @classmethod
    def identity(cls, width: int) -> "Covariance":
        return cls(1.0, np.zeros((width, 0)), np.zeros(0))

    @classmethod
    def fit(cls, residuals: Floats, floor: float, rank: int = 128) -> "Covariance":
        """Learn from centred rows. `floor` is added to every variance, so that none is zero."""
        count, width = residuals.shape
        rank = min(rank, width)
        found, axes = _main_axes(residuals, min(rank, count))
        unexplained = max(float(squared_norms(residuals).sum() - found.sum()), 0)
        rest = unexplained / (width - rank) if rank < width else 0.0
        if absent := rank - len(found):
            found, axes = np.pad(found, (0, absent)), np.pad(axes, ((0, 0), (0, absent)))
        return cls(rest / count + floor, np.ascontiguousarray(axes), np.maximum(found, rest) / count + floor)

    def whiten(self, rows: Floats) -> Floats:
        """Symmetric whitening, after which each column still stands mainly for itself."""
        return rows @ self._power(-0.5) if self._is_narrow else self._times_power(rows, -0.5)

    def squared_lengths(self, rows: Floats) -> Floats:
        """Of the whitened rows."""
        stretch = 1 / self.variances - 1 / self.rest
        return squared_norms(rows) / self.rest + (rows @ self.axes) ** 2 @ stretch

    def equals(self, other: "Covariance") -> bool:
        return (
            self.rest == other.rest
            and np.array_equal(self.variances, other.variances)
            and np.array_equal(self.axes, other.axes)
        )

    def solve(self, rows: Floats) -> Floats:
        return rows @ self._inverse if self._is_narrow else self._times_power(rows, -1)

    @cached_property
    def _inverse(self) -> Floats:
        return self._power(-1)

    @cached_property
    def inverse_diagonal(self) -> Floats:
        return 1 / self.rest + self.axes**2 @ (1 / self.variances - 1 / self.rest)

    def mean_log_variance(self) -> float:
        return float(np.log(self.rest) + np.log(self.variances / self.rest).sum() / len(self.axes))

    @property
    def _is_narrow(self) -> bool:
        """Whether the whole matrix is less work than its axes."""
        return 2 * len(self.variances) > len(self.axes)

    def _power(self, power: float) -> Floats:
        return self._times_power(np.eye(len(self.axes)), power)

    def _times_power(self, rows: Floats, power: float) -> Floats:
        if not len(self.variances):
            return rows * self.rest**power
        stretch = self.variances**power - self.rest**power
        product = (rows @ self.axes * stretch) @ self.axes.T
        product += rows * self.rest**power
        return product


def _main_axes(residuals: Floats, rank: int) -> tuple[Floats, Floats]:
    """The greatest sums of squares along any direction, and those directions."""
    if residuals.shape[1] <= min(max(_EXACT_UP_TO, rank + _SPARE_AXES), len(residuals)):
        sums, axes = np.linalg.eigh(residuals.T @ residuals)
        return np.maximum(sums[::-1][:rank], 0), axes[:, ::-1][:, :rank]
    if len(residuals) <= _EXACT_UP_TO and (
        residuals.shape[1] <= _EXACT_UP_TO or len(residuals) <= _ROWS_AN_AXIS * rank
    ):
        # Few rows span few directions, which their products with each other give.
        sums, mixes = _main_axes(residuals.T, rank)
        return sums, np.linalg.qr(residuals.T @ mixes).Q
    # Wide rows are first projected on the few directions that power iteration finds.
    sketch = residuals.astype(np.float32)
    along = np.random.default_rng(0).standard_normal(
        (len(sketch), min(rank + _SPARE_AXES, *sketch.shape)), np.float32
    )
    for _ in range(_POWER_ROUNDS):
        basis = _orthonormal((sketch.T @ along).astype(float))
        along = sketch @ basis.astype(np.float32)
    sums, axes = _main_axes(along.astype(float), rank)
    return sums, basis @ axes


def _orthonormal(columns: Floats) -> Floats:
    """By Cholesky, which takes a fifth of the time of QR. Columns that add no direction shrink to nothing."""
    products = columns.T @ columns
    products += np.eye(len(products)) * (_JITTER * products.trace() + np.finfo(float).tiny)
    return columns @ np.linalg.inv(np.linalg.cholesky(products)).T
