"""The plain figures of each column in training, which adaptation and incidents start from."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints, Mask, medians, sorted_columns
from immuno_cli.numeric.covariance import Covariance
from immuno_cli.numeric.scaling import FARTHEST, Scaling
from immuno_cli.stored import shaped, stored

_STRETCH = 16


@stored("norms")
@dataclass(frozen=True, eq=False)
class Norms:
    # The usual step in seconds; None unless the rows have timestamps.
    step: float | None
    # Between the deviations of the numeric columns, which the arrays describe. Only a series needs it.
    relations: Covariance
    columns: Ints = shaped("NUMERIC", kind="i")
    median: Floats = shaped("NUMERIC")
    spread: Floats = shaped("NUMERIC")
    # The same as `median`, but for a column with a rhythm.
    median_reading: Floats = shaped("NUMERIC")
    # In spreads: how far the median of a few rows seldom strays, the median step, and the least difference.
    scatter: Floats = shaped("NUMERIC")
    roughness: Floats = shaped("NUMERIC")
    grain: Floats = shaped("NUMERIC")

    @classmethod
    def fit(
        cls, track: Track, rows: Ints, readings: Floats, categorical: Mask, step: float | None
    ) -> "Norms":
        columns = np.flatnonzero(~categorical)
        values, readings = (cells[rows].take(columns, axis=1) for cells in (track.values, readings))
        ranked = sorted_columns(readings)
        median = np.nan_to_num(medians(values))
        deviations = np.nan_to_num(values - median)
        spread = Scaling.fit(deviations + median).spread
        deviations /= spread
        steps = np.diff(ranked).T
        grain = np.nan_to_num(np.fmin.reduce(np.where(steps > 0, steps, np.nan), initial=np.inf), posinf=0)
        length = min(_STRETCH, len(rows))
        stretches = deviations[len(rows) % length :].reshape(len(rows) // length, length, len(columns))
        return cls(
            step,
            Covariance.fit(deviations, floor=0.01)
            if len(columns) and track.ordered
            else Covariance.identity(len(columns)),
            columns,
            median,
            spread,
            np.nan_to_num(medians(ranked.T)),
            np.quantile(np.abs(medians(stretches.swapaxes(0, 1))), 0.95, axis=0),
            medians(np.abs(np.diff(deviations, axis=0))),
            np.minimum(grain / spread, FARTHEST),
        )

    def deviations(self, values: Floats, of_readings: bool = False) -> Floats:
        """Of the numeric columns from their medians, in spreads."""
        numbers = values if len(self.columns) == values.shape[1] else values[:, self.columns]
        return Scaling(self.median_reading if of_readings else self.median, self.spread).apply(numbers)
