"""What each column usually reads at each time of the day or week."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.columns.rows import MONDAY
from immuno_cli.numeric.arrays import Floats, Ints, rows_like
from immuno_cli.stored import shaped, stored


def slot_numbers(clock: Floats, start: float, slot: float) -> Ints:
    """Counted from a Monday, so that the remainder tells the time of the day and of the week."""
    return np.floor((np.nan_to_num(clock) - MONDAY - start) / slot).astype(np.int64)


@stored("rhythm")
@dataclass(frozen=True, eq=False)
class Rhythm:
    # Where a slot starts, and its length, in seconds.
    start: float
    slot: float
    # In seconds; 0 for a column without a rhythm, whose usual reading is 0 and whose stretch is 1.
    periods: Floats = shaped("COLUMNS")
    usual: Floats = shaped("slots", "COLUMNS")
    # How much the readings scatter then, beside their average scatter.
    stretch: Floats = shaped("slots", "COLUMNS")

    def at(self, clock: Floats | None, readings: Floats) -> tuple[Floats, Floats]:
        """The usual reading and the stretch for each cell.

        Without a time, a reading is measured from the nearest that is usual at any time. If it is itself such
        a one, nothing can be said of it, and the usual reading is NaN.
        """
        clock = np.full(len(readings), np.nan) if clock is None else clock
        slots = slot_numbers(clock, self.start, self.slot) % len(self.usual)
        usual, stretch = (rows_like(readings, table, slots) for table in (self.usual, self.stretch))
        if len(untimed := np.flatnonzero(np.isnan(clock))):
            nearest = np.clip(readings[untimed], self.usual.min(axis=0), self.usual.max(axis=0))
            usual[untimed] = np.where((nearest == readings[untimed]) & (self.periods > 0), np.nan, nearest)
            stretch[untimed] = self.stretch.max(axis=0)
        return usual, stretch


def without_rhythm(readings: Floats, usual: Floats, stretch: Floats) -> Floats:
    """The values that are judged."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = readings - usual
        # Rounds away the last bits, or a reading that is exactly as usual would seem to vary.
        coarse = usual * 2.0**16
        values += coarse
        values -= coarse
        values /= stretch
    return values
