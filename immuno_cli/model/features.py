"""From rows to the points that detectors see. A row's point describes the window that ends with it."""

from dataclasses import dataclass, replace

import numpy as np

from immuno_cli.columns.schema import Schema
from immuno_cli.model.endings import LOOKBACK_WINDOWS, Endings
from immuno_cli.model.recipe import Recipe
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints, Mask, quantiles
from immuno_cli.numeric.covariance import Covariance
from immuno_cli.numeric.scaling import WILD, Scaling
from immuno_cli.stored import shaped, stored

_LEAST_CATEGORY_SPREAD = 0.5
_CONSTANT_WEIGHT = 1e-3
# The deviation of a few rows is a rougher figure than their mean.
_DEVIATION_WEIGHT = 0.9
_FAR_LAG = 10
# A column has begun to show its range after the first number of swings between its extremes, and has shown it
# after the second.
_FEW_SWINGS, _MANY_SWINGS = 4, 20


@stored("stacked-rows")
@dataclass(frozen=True)
class Stacked:
    """The window's rows side by side, as published."""

    length: int

    @property
    def lookback(self) -> int:
        return self.length

    def apply(self, rows: Floats, track: Track) -> Floats:
        if self.length == 1:
            return rows
        earlier = [track.lagged(rows, lag) for lag in reversed(range(self.length))]
        return np.hstack([np.where(np.isnan(part), rows, part) for part in earlier])


@stored("window-summaries")
@dataclass(frozen=True, eq=False)
class Summaries:
    """Each whitened column's mean and deviation over the window."""

    relations: Covariance
    scaling: Scaling
    length: int
    weights: Floats = shaped("FEATURES")
    endings: Endings | None = None

    @classmethod
    def fit(cls, rows: Floats, track: Track, ends: Ints, length: int) -> "Summaries":
        """Learn from the windows that end at the given rows."""
        relations = Covariance.fit(np.clip(rows[ends], -WILD, WILD), floor=0.01)
        whitened = relations.whiten(rows)
        scaling = Scaling.fit(_summarise(whitened, track, length)[ends])
        # A summary that never varied in training would otherwise blow rounding noise up.
        scaling = Scaling(scaling.centre, np.maximum(scaling.spread, 1e-2))
        weights = np.concatenate([trust(whitened[ends]), np.full(rows.shape[1], _DEVIATION_WEIGHT)])
        # Whitening would make a chasm of a constant's last digit, so constants are left to the guards.
        weights *= np.tile(np.where(np.ptp(rows[ends], axis=0) > 0, 1, _CONSTANT_WEIGHT), 2)
        return cls(relations, scaling, length, weights, Endings.fit(whitened, track, ends))

    @property
    def lookback(self) -> int:
        return self.length * (LOOKBACK_WINDOWS if self.endings else 1)

    def apply(self, rows: Floats, track: Track) -> Floats:
        return self.scaling.apply(_summarise(self.relations.whiten(rows), track, self.length)) * self.weights

    def since_endings(self, rows: Floats, track: Track, filled: Mask | None) -> tuple[Floats, Floats]:
        """The points without the faults that have ended, and the share of its window that each rests on."""
        assert self.endings
        rows, width = self.relations.whiten(rows), rows.shape[1]
        restarted = replace(track, age=self.endings.ages(rows, track, self.length))
        points = self.scaling.apply(_summarise(rows, restarted, self.length))
        shares = np.minimum(restarted.age / self.length, 1)
        # Few rows, or stand-ins for missing ones, are calmer than real windows. That is no fault.
        deviations, short = points[:, width:], np.flatnonzero(shares < 1)
        deviations[short] = np.maximum(deviations[short], 0)
        if filled is not None:
            deviations[(deviations < 0) & (track.sums(filled.astype(np.float32), self.length) > 0)] = 0
        points *= self.weights
        return points, shares


@stored("features")
@dataclass(frozen=True, eq=False)
class Features:
    """The way from complete rows to points."""

    scaling: Scaling
    window: Stacked | Summaries

    @classmethod
    def fit(cls, track: Track, inputs: Floats, rows: Ints, schema: Schema, recipe: Recipe) -> "Features":
        """Learn from the windows that end at `rows`."""
        length, seen = recipe.window_rows, np.zeros(len(inputs), bool)
        for lag in range(length):
            seen[rows - lag] = True
        scaling = Scaling.fit(inputs[seen], recipe.scale)
        # Or a rare category would lie so far out that no fault in a number could compete with it.
        least = _LEAST_CATEGORY_SPREAD * schema.categorical[schema.sources]
        scaling = Scaling(scaling.centre, np.maximum(scaling.spread, least))
        if recipe.summarises and length > 1:
            return cls(scaling, Summaries.fit(scaling.apply(inputs), track, rows, length))
        return cls(scaling, Stacked(length))

    @property
    def summarised(self) -> bool:
        return isinstance(self.window, Summaries)

    @property
    def weights(self) -> Floats | float:
        """How much each feature counts."""
        return self.window.weights if isinstance(self.window, Summaries) else 1.0

    def points(self, inputs: Floats, track: Track) -> Floats:
        """Each point is a few runs of features, and each run has one for every input."""
        return self.window.apply(self.scaling.apply(inputs), track)

    def to_judge(self, inputs: Floats, track: Track, schema: Schema) -> tuple[Floats, Floats | float]:
        """The points, and how far each can be trusted, from 0 to 1."""
        if not isinstance(self.window, Summaries) or not self.window.endings:
            return self.points(inputs, track), 1.0
        missing = np.isnan(track.values)
        filled = missing[:, schema.sources] if missing.any() else None
        return self.window.since_endings(self.scaling.apply(inputs), track, filled)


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
    independent = (1 - phi) / (1 + phi)
    # Noise on top of a slow wander hides it from neighbouring rows, but not from farther ones.
    if len(rows) > 4 * _FAR_LAG:
        changes = ((rows[_FAR_LAG:] - rows[:-_FAR_LAG]) ** 2).mean(axis=0)
        far = np.clip(1 - changes / np.maximum(2 * rows.var(axis=0), 1e-300), 0, 1)
        independent = np.where(far > 0.5, 0, independent)
    low, high = quantiles(rows, 0.1, 0.9)
    swings = [np.count_nonzero(np.diff(side[side != 0])) for side in ((rows >= high) * 1 - (rows <= low)).T]
    settled = np.clip((np.array(swings) - _FEW_SWINGS) / (_MANY_SWINGS - _FEW_SWINGS), 0, 1)
    return np.maximum(np.sqrt(np.maximum(independent, 1e-3)), settled)


def _summarise(rows: Floats, track: Track, length: int) -> Floats:
    counts = np.minimum(track.age, length)[:, None]
    means = track.sums(rows, length) / counts
    variances = track.sums(rows**2, length) / counts - means**2
    # The small addend hides what rounding leaves of a variance of zero.
    return np.hstack([means, np.sqrt(np.maximum(variances, 0) + 1e-6)])
