"""From rows to the points that detectors see. A row's point describes the window that ends with it."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.core.arrays import Floats, Ints, shaped
from immuno_cli.core.covariance import Covariance
from immuno_cli.core.scaling import Scaling
from immuno_cli.core.track import Track


@dataclass(frozen=True)
class Stacked:
    """The window's rows side by side, as published."""

    length: int

    def apply(self, rows: Floats, track: Track) -> Floats:
        if self.length == 1:
            return rows
        earlier = [track.lagged(rows, lag) for lag in reversed(range(self.length))]
        return np.hstack([np.where(np.isnan(part), rows, part) for part in earlier])


@dataclass(frozen=True)
class Summaries:
    """Each whitened column's mean and deviation over the window."""

    relations: Covariance
    scaling: Scaling
    length: int
    weights: Floats = shaped("FEATURES")

    @classmethod
    def fit(cls, rows: Floats, track: Track, ends: Ints, length: int) -> "Summaries":
        """Learn from the windows that end at the given rows."""
        relations = Covariance.fit(np.clip(rows[ends], -30, 30), floor=0.01)
        whitened = relations.whiten(rows)
        scaling = Scaling.fit(_summarise(whitened, track, length)[ends])
        # A summary that never varied in training would otherwise blow rounding noise up.
        scaling = Scaling(scaling.centre, np.maximum(scaling.spread, 1e-2))
        weights = np.concatenate([trust(whitened[ends]), np.ones(rows.shape[1])])
        return cls(relations, scaling, length, weights)

    def apply(self, rows: Floats, track: Track) -> Floats:
        return self.scaling.apply(_summarise(self.relations.whiten(rows), track, self.length)) * self.weights


def autocorrelation(rows: Floats) -> Floats:
    """Of each column with itself one row earlier."""
    centred = rows - rows.mean(axis=0)
    return np.einsum("ij,ij->j", centred[1:], centred[:-1]) / np.maximum((centred**2).sum(axis=0), 1e-300)


def trust(rows: Floats) -> Floats:
    """How well training shows each column's usual level, from 0.03 to 1.

    A wandering column shows few independent values, and will leave its training range without any fault.
    One that has swung between its extremes many times, as daily cycles do, has shown its range.
    """
    phi = np.clip(autocorrelation(rows), 0, 1)
    low, high = np.quantile(rows, [0.1, 0.9], axis=0)
    swings = [np.count_nonzero(np.diff(side[side != 0])) for side in ((rows >= high) * 1 - (rows <= low)).T]
    settled = np.clip((np.array(swings) - 4) / 16, 0, 1)
    return np.maximum(np.sqrt(np.maximum((1 - phi) / (1 + phi), 1e-3)), settled)


def _summarise(rows: Floats, track: Track, length: int) -> Floats:
    counts = np.minimum(track.age, length)[:, None]
    means = track.sums(rows, length) / counts
    variances = track.sums(rows**2, length) / counts - means**2
    # The small addend hides what rounding leaves of a variance of zero.
    return np.hstack([means, np.sqrt(np.maximum(variances, 0) + 1e-6)])
