"""From raw readings to one score, and from a score to a p-value, by way of held-out normal rows."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.core.arrays import Floats, Ints, Rng, shaped
from immuno_cli.core.guards import Guard

FOLDS = 5


def folds(rows: Ints, window: int, ordered: bool, rng: Rng) -> list[tuple[Ints, Ints]]:
    """Pairs of rows to learn from and rows to hold out.

    Neighbours in a series are alike, so its folds are contiguous, with a window's gap on each side.
    """
    pairs = []
    for held in np.array_split(rows if ordered else rng.permutation(rows), min(FOLDS, len(rows))):
        apart = (rows <= held[0] - window) | (rows >= held[-1] + window) if ordered else ~np.isin(rows, held)
        pairs.append((rows[apart], held))
    return pairs


@dataclass(frozen=True)
class Blend:
    """Puts views and guards on one scale, with the median normal row at 0 and the 99th percentile at 1."""

    offset: float
    view_weights: Floats = shaped("views")
    guard_weights: Floats = shaped("guards")

    @classmethod
    def plain(cls) -> "Blend":
        """The published score as it is, without guards."""
        return cls(0.0, np.ones(1), np.zeros(len(Guard)))

    @classmethod
    def fit(cls, views: Floats, guards: Floats) -> "Blend":
        capped = np.minimum(views, np.quantile(views, 0.995, axis=0))
        weights = 1 / np.maximum(capped.std(axis=0), 0.02 * np.abs(capped).mean(axis=0) + 1e-2)
        median, high = np.quantile(views @ weights, [0.5, 0.99])
        spread = max(high - median, 1.0)
        # A guard that normal rows often trip is turned down, so that it cannot drown the others.
        guard_weights = 1 / np.maximum(np.quantile(guards, 0.998, axis=1, method="lower"), 1)
        return cls(float(median / spread), weights / spread, guard_weights)

    def of_views(self, views: Floats) -> Floats:
        return np.einsum("ij,j->i", views, self.view_weights) - self.offset

    def of_guards(self, guards: Floats) -> Floats:
        """One row a guard. One that is far from its limit has no say."""
        readings = guards * self.guard_weights[:, None]
        return np.where(readings > 0.5, 3 * readings - 2, -np.inf)


@dataclass(frozen=True)
class Calibration:
    # Scores of normal rows under detectors that had not seen them, in rising order.
    held_out: Floats = shaped("rows")

    def p_values(self, scores: Floats) -> Floats:
        count = len(self.held_out)
        return (1 + count - self.held_out.searchsorted(scores)) / (1 + count)

    def threshold(self, rate: float) -> float:
        """Scores above this have a p-value of at most `rate`, or lie above all held-out scores."""
        allowed = int(rate * (len(self.held_out) + 1) + 1e-9)
        return float(self.held_out[-max(allowed, 1)])

    @property
    def least_rate(self) -> float:
        return 1 / (len(self.held_out) + 1)

    @property
    def median(self) -> float:
        return float(self.held_out[len(self.held_out) // 2]) if len(self.held_out) else 0.0
