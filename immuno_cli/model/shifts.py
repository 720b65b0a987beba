"""Slow and sparse faults: each reading is ordinary, but their mean over many rows is not."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from immuno_cli.model.features import trust
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints, Mask, by_column, places_of
from immuno_cli.stored import shaped, stored

# Each is four times the one before, starting from 4 rows. Frozen by the model format.
LENGTHS = (16, 64)
# Deviations of a mean beyond its range in training.
_MARGIN = 4
# With fewer stretches of a length, training does not show how its means vary.
_LEAST_STRETCHES = 10


@stored("shifts")
@dataclass(frozen=True, eq=False)
class Shifts:
    centre: Floats = shaped("COLUMNS")
    # Readings beyond these are other guards' business. Left out here, they leave no trail of alarms.
    least: Floats = shaped("COLUMNS")
    most: Floats = shaped("COLUMNS")
    low: Floats = shaped("lengths", "COLUMNS")
    high: Floats = shaped("lengths", "COLUMNS")
    weights: Floats = shaped("lengths", "COLUMNS")

    @classmethod
    def fit(cls, track: Track, rows: Ints, least: Floats, most: Floats, watched: Mask) -> "Shifts":
        low, high, weights = np.zeros((3, len(LENGTHS), len(least)))
        shifts = cls(np.nan_to_num(np.nanmean(track.values[rows], axis=0)), least, most, low, high, weights)
        learned = np.isin(np.arange(len(track)), rows).astype(np.float32)
        for index, (length, means) in enumerate(zip(LENGTHS, list(shifts._means(track))[1:], strict=True)):
            means = by_column(means[track.sums(learned, length) == length]).astype(float)
            if len(means) >= _LEAST_STRETCHES * length:
                low[index], high[index], spread = means.min(axis=0), means.max(axis=0), means.std(axis=0)
                weights[index] = watched * trust(means[::length]) / (_MARGIN * np.maximum(spread, 1e-3))
        return shifts

    def measure(self, track: Track) -> Floats:
        """For each cell; 1 at the edge of what training makes plausible."""
        readings = np.zeros_like(track.values)
        ladder = list(self._means(track))
        for index, means in enumerate(ladder[1:]):
            low, high = self.low[index], self.high[index]
            beyond = (means < low.astype(np.float32)) | (means > high.astype(np.float32))
            rows, columns = places_of(beyond)
            mean = means[rows, columns]
            excess = np.maximum(mean - high[columns], low[columns] - mean) * self.weights[index, columns]
            # A shift is over when its latest rows lie nearer to the usual mean than to the shifted one.
            for latest in ladder[: index + 1]:
                excess *= np.abs(latest[rows, columns] - mean) < np.abs(latest[rows, columns])
            readings[rows, columns] = np.maximum(readings[rows, columns], excess)
        return readings

    def _means(self, track: Track) -> Iterator[Floats]:
        """Over 4 rows and then over each length, in parts of the range."""
        values, ranges = track.values, np.where(self.most > self.least, self.most - self.least, np.inf)
        with np.errstate(over="ignore", invalid="ignore"):
            means: Floats = ((values - self.centre) / ranges).astype(np.float32)
        means[places_of(~((values >= self.least) & (values <= self.most)))] = 0
        for length in (4, *LENGTHS):
            for lag in (length // 4, length // 2):
                means = means + track.lagged(means, lag, 0)
            means *= 0.25
            yield means
