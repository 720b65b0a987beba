"""Under --adapt: what the latest days and weeks add to the trained rhythm."""

from dataclasses import dataclass, replace

import numpy as np

from immuno_cli.columns.rows import DAY
from immuno_cli.model.rhythm import slot_numbers
from immuno_cli.numeric.arrays import Floats, Ints, Mask, medians
from immuno_cli.stored import shaped, stored

_KEPT_DAYS = 28
_MOST_SLOTS = 288
# A rhythm is used where it cuts the error to this share.
_GAIN = 0.8
# A week, and half of the one before to foretell it from.
_LEAST_DAYS_FOR_WEEKS = 11
# The day number before any row has come.
_LONG_AGO = -(10**9)


@stored("learned-rhythm")
@dataclass(frozen=True, eq=False)
class LearnedRhythm:
    # Day numbers: of the last row of `days`, and the first on which the shape is learned again.
    today: int
    renewal: int
    # One deviation for each slot of the latest days; NaN where there was none.
    days: Floats = shaped("days", "slots", "NUMERIC", finite=False)
    # For each slot of the week; None while no column needs one.
    shape: Floats | None = shaped("week", "NUMERIC", optional=True)

    @classmethod
    def none(cls, step: float, columns: int) -> "LearnedRhythm":
        return cls(
            _LONG_AGO,
            _LONG_AGO,
            np.zeros((0, int(np.clip(round(DAY / step), 1, _MOST_SLOTS)), columns), np.float32),
        )

    def follow(
        self, deviations: Floats, clock: Floats, breaks: Mask, step: float, learning: bool
    ) -> tuple[Floats | None, "LearnedRhythm"]:
        """The shape at each row, from earlier days alone; and what is known after these rows."""
        slots = self.days.shape[1]
        numbers, timed = slot_numbers(clock, -min(step, DAY / slots) / 2, DAY / slots), ~np.isnan(clock)
        # One wrong date is a break, and must not turn the calendar on.
        days = np.maximum.accumulate(
            np.where(timed & ~breaks & learning, np.maximum(numbers // slots, self.today), self.today)
        )
        shapes, rhythm, start = None, self, 0
        while start < len(days):
            if learning and days[start] >= rhythm.renewal:
                rhythm = rhythm._until(days[start])._renewed()
            rows = slice(start, int(days.searchsorted(rhythm.renewal)) if learning else len(days))
            if rhythm.shape is not None:
                shapes = np.zeros(deviations.shape) if shapes is None else shapes
                shapes[rows] = rhythm.shape.take(numbers[rows] % (7 * slots), axis=0)
            if learning:
                own = start + np.flatnonzero(timed[rows] & (numbers[rows] // slots == days[rows]))
                rhythm = rhythm._until(days[rows.stop - 1])._noting(numbers[own], deviations, own)
            start = rows.stop
        if shapes is not None:
            shapes[~timed] = 0
        return shapes, rhythm

    def _until(self, day: int) -> "LearnedRhythm":
        new = np.full((min(day - self.today, _KEPT_DAYS + 1), *self.days.shape[1:]), np.nan, np.float32)
        days = np.concatenate([self.days, new])[-_KEPT_DAYS - 1 :]
        first = next((day for day, own in enumerate(days[:-1]) if not np.isnan(own).all()), len(days) - 1)
        return replace(self, today=int(day), days=days[first:])

    def _noting(self, numbers: Ints, deviations: Floats, rows: Ints) -> "LearnedRhythm":
        """Each slot keeps its last row. The table is new from `_until`, so it is written in place."""
        slots = self.days.shape[1]
        places, last = np.unique(numbers[::-1] - (self.today + 1 - len(self.days)) * slots, return_index=True)
        kept = places >= 0
        by_slot = self.days.reshape(-1, self.days.shape[2])
        by_slot[places[kept]] = deviations.take(rows[::-1][last[kept]], axis=0).astype(np.float32)
        return self

    def _renewed(self) -> "LearnedRhythm":
        """Daily while there is much to learn, and then weekly."""
        past = self.days[:-1]
        renewal = self.today + (1 if len(past) < _KEPT_DAYS else 7)
        shape = _week_shape(past) if len(past) >= 2 and past.size else None
        if shape is not None:
            shape = np.roll(shape, self.today % 7, axis=0).reshape(-1, past.shape[2])
        return replace(self, renewal=renewal, shape=shape)


def _week_shape(past: Floats) -> Floats | None:
    """For the seven days after these.

    Each column takes no rhythm, a daily or a weekly one, by how they fare.
    """
    unknown = np.full((-len(past) % 7, *past.shape[1:]), np.nan, past.dtype)
    weeks = np.concatenate([unknown, past]).reshape(-1, 7, *past.shape[1:])
    # Each cycle is taken about its own level, so that a step is no rhythm.
    days = past[-7:] - medians(past[-7:].swapaxes(0, 1))[:, None]
    weeks = weeks - medians(weeks.reshape(len(weeks), -1, past.shape[2]).swapaxes(0, 1))[:, None, None]

    # Odd days foretell the even ones and the other way round; earlier weeks foretell the last.
    foretold = np.stack([medians(days[1::2]), medians(days[::2])])[np.arange(len(days)) % 2]
    daily = _helps(days, foretold, 0)
    day = np.where(daily, np.nan_to_num(medians(days)), 0)
    weekly = np.zeros_like(daily)
    if len(past) >= _LEAST_DAYS_FOR_WEEKS:
        weekly = _helps(weeks[-1], medians(weeks[:-1]), np.where(daily, np.nan_to_num(foretold), 0))
    if not daily.any() and not weekly.any():
        return None
    week = medians(weeks) if weekly.any() else np.zeros_like(weeks[0])
    return np.where(weekly & ~np.isnan(week), week, day)


def _helps(seen: Floats, foretold: Floats, before: Floats | float) -> Mask:
    errors = np.abs(seen - foretold)
    gains = _GAIN * np.abs(seen - before) - errors
    gains[np.isnan(gains)] = 0
    return np.einsum("dsc->c", gains) > 0
