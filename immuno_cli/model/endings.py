"""A window must not go on alarming for a fault that has ended."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints, quantiles, squared_norms
from immuno_cli.stored import shaped, stored

_SUDDEN_SHARE = 0.001
# Returns that follow each other within so many windows are the fault itself: the series has become noisy.
_APART = 3
# In windows: to an ending, to the one before it, and to where the series was before that.
LOOKBACK_WINDOWS = 1 + _APART + 1


@stored("endings")
@dataclass(frozen=True, eq=False)
class Endings:
    """A fault ends with a sudden step back to where the series was. The window starts again there."""

    # A step is sudden when its weighted square is longer than this.
    sudden: float
    weights: Floats = shaped("INPUTS")
    # Where each input mostly lies.
    low: Floats = shaped("INPUTS")
    high: Floats = shaped("INPUTS")

    @classmethod
    def fit(cls, rows: Floats, track: Track, ends: Ints) -> "Endings":
        moves = (rows - track.lagged(rows, 1))[ends]
        weights = 1 / np.maximum(np.sqrt((moves**2).mean(axis=0)), 1e-2)
        sudden = np.quantile(squared_norms(moves * weights), 1 - _SUDDEN_SHARE)
        return cls(float(sudden), weights, *quantiles(rows[ends], 0.1, 0.9))

    def ages(self, rows: Floats, track: Track, length: int) -> Ints:
        """Each row's age, counted from the end of a fault if that lies in its window."""
        moves = rows - track.lagged(rows, 1)
        moves *= self.weights
        sudden = np.flatnonzero(squared_norms(moves) > self.sudden)
        home = np.clip(rows[track.earlier(sudden, length)], self.low, self.high)
        offsets, steps = (rows[sudden] - home) * self.weights, moves[sudden]
        # Along the step, the distance from home has at least halved.
        now, lengths = np.einsum("ij,ij->i", offsets, steps), squared_norms(steps)
        returns = sudden[2 * np.abs(now) < np.abs(now - lengths)]
        lone = returns[np.diff(returns, prepend=-_APART * length) >= _APART * length]
        latest = np.full(len(rows), -length)
        latest[returns] = returns
        latest = np.maximum.accumulate(latest)
        since = np.arange(1, len(rows) + 1) - latest
        return np.where(np.isin(latest, lone) & (since < length), np.minimum(since, track.age), track.age)
