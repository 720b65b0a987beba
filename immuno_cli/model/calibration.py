"""From raw readings to one score, and from a score to a p-value, by way of held-out normal rows."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.numeric.arrays import Floats
from immuno_cli.stored import shaped, stored

# The quantile of normal rows that scores 1. Beyond it, a few wild rows have no say in a view's weight.
_HIGH = 0.995
# A view that hardly varies would get a huge weight. Its spread is at least this share of its size, plus this.
_LEAST_SHARE, _LEAST_SPREAD = 0.02, 1e-2


@stored("blend")
@dataclass(frozen=True, eq=False)
class Blend:
    """Joins the detectors' views into one score: 0 for the median normal row, and 1 for one in 200."""

    offset: float
    weights: Floats = shaped("views")

    @classmethod
    def fit(cls, held_out: Floats, own: Floats) -> "Blend":
        """From the folds' views of the held-out rows, and the final detectors' views of the same rows."""
        capped = np.minimum(held_out, np.quantile(held_out, _HIGH, axis=0))
        least = _LEAST_SHARE * np.abs(capped).mean(axis=0) + _LEAST_SPREAD
        weights = 1 / np.maximum(capped.std(axis=0), least)
        median, high = np.quantile(
            np.maximum(held_out @ weights, own @ weights), [0.5, _HIGH], method="higher"
        )
        spread = max(high - median, 1.0)
        return cls(float(median / spread), weights / spread)

    def score(self, views: Floats) -> Floats:
        scores = np.einsum("ij,j->i", views, self.weights) - self.offset
        # The median row's own score is nothing but rounding, which differs from one block size to another.
        scores[np.abs(scores) < 1e-12] = 0
        return scores


@stored("calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    # Scores of normal rows under detectors that had not seen them, in rising order.
    held_out: Floats = shaped("rows")

    @classmethod
    def of(cls, scores: Floats) -> "Calibration":
        return cls(np.sort(scores).astype(np.float32))

    def p_values(self, scores: Floats) -> Floats:
        # Sorting first is nearly three times as quick, as the search then stays in the cache.
        count, order, below = len(self.held_out), scores.argsort(), np.empty(len(scores), int)
        below[order] = self.held_out.searchsorted(scores[order])
        return (1 + count - below) / (1 + count)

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
