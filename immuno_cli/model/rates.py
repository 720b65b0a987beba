"""A counter only grows, so what is judged is how fast."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.columns.rows import DAY, HOUR, Rows
from immuno_cli.numeric.arrays import Floats, Ints
from immuno_cli.stored import stored

# Seconds, and how a reason writes a rate per so many.
UNITS = {1: "s", 60: "min", HOUR: "h", DAY: "d"}


@stored("rates")
@dataclass(frozen=True)
class Rates:
    # The usual step in time, and the seconds that a rate is given for; None if time has a unit of its own.
    step: float
    unit: int | None

    @classmethod
    def fit(cls, rows: Rows, step: float) -> "Rates":
        if not rows.clocked:
            return cls(step, None)
        return cls(step, max(unit for unit in UNITS if unit <= max(step, 1)))

    def apply(self, rows: Rows, counters: Ints, lengths: Floats, last_counts: Floats | None = None) -> Floats:
        """The values, with each counter's rate since the row before. It has none after a reset or a hole."""
        # Times may repeat, be missing, or jump with the clocks.
        lengths = np.where((lengths > 0) & (np.abs(lengths - self.step) != HOUR), lengths, self.step)
        with np.errstate(invalid="ignore", over="ignore"):
            growth = np.diff(
                rows.values[:, counters], axis=0, prepend=np.nan if last_counts is None else last_counts
            )
            rates = np.where(
                (growth < 0) | rows.breaks[:, None], np.nan, growth * ((self.unit or 1) / lengths)[:, None]
            )
        readings = rows.values.copy()
        readings[:, counters] = rates
        return readings
