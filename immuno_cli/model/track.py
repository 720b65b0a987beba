"""Rows together with what came before them, so that any stretch can be judged on its own."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from immuno_cli.numeric.arrays import Floats, Ints, Mask
from immuno_cli.stored import shaped, stored


@stored("track")
@dataclass(frozen=True, eq=False)
class Track:
    # What is judged: the readings with their rhythm taken out. NaN where there is nothing to judge.
    values: Floats = shaped("rows", "COLUMNS", finite=False)
    # Rows since the series began or broke, this one included.
    age: Ints = shaped("rows", kind="i")
    # The last value before this row, and the length of the run of equal or missing readings that it is in.
    # These three have no columns where rows have no order.
    previous: Floats = shaped("rows", "watched", finite=False)
    repeats: Ints = shaped("rows", "watched", kind="i")
    absences: Ints = shaped("rows", "watched", kind="i")
    # The readings are value × stretch + shift. All three are None where they are the values themselves.
    readings: Floats | None = shaped("rows", "COLUMNS", finite=False, optional=True)
    stretch: Floats | None = shaped("rows", "COLUMNS", finite=False, optional=True)
    shift: Floats | None = shaped("rows", "COLUMNS", finite=False, optional=True)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints | Mask) -> "Track":
        parts = {item.name: getattr(self, item.name) for item in fields(self)}
        return replace(self, **{name: part[rows] for name, part in parts.items() if part is not None})

    @property
    def ordered(self) -> bool:
        return self.previous.shape[1] > 0

    @property
    def observed(self) -> Floats:
        return self.values if self.readings is None else self.readings

    @property
    def empty(self) -> Mask:
        """Rows without any reading."""
        empty = self.absences[:, 0] > 0 if self.ordered else np.isnan(self.observed[:, 0])
        empty[empty] = (self.absences[empty] > 0 if self.ordered else np.isnan(self.observed[empty])).all(
            axis=1
        )
        return empty

    def as_readings(self, values: Floats, rows: Ints, columns: Ints) -> Floats:
        """What these cells would read if they had these values."""
        if self.stretch is None or self.shift is None:
            return values
        return values * self.stretch[rows, columns] + self.shift[rows, columns]

    def hiding(self, cells: Mask) -> "Track":
        """With nothing to judge in these cells."""
        values, track = np.where(cells, np.nan, self.values), self._with_readings()
        if not self.ordered:
            return replace(track, values=values)
        previous = np.where(np.isnan(self.lagged(values, 1)), np.nan, self.previous)
        return replace(track, values=values, previous=previous, repeats=np.where(cells, 0, self.repeats))

    def lagged(self, array: Floats, lag: int, fill: float = np.nan) -> Floats:
        """For each row, the entry of `array` from `lag` rows earlier.

        Where that lies before the track, or before a break, it is `fill`. All looking back goes by this rule.
        """
        if not lag:
            return array
        earlier = np.empty_like(array)
        earlier[lag:], earlier[:lag] = array[:-lag], fill
        earlier[np.flatnonzero(self.age <= lag)] = fill
        return earlier

    def earlier(self, rows: Ints, lag: int) -> Ints:
        """The same for a few rows: the place of each one's earlier row, or its own if there is none."""
        return np.where(np.minimum(self.age[rows] - 1, rows) < lag, rows, rows - lag)

    def sums(self, array: Floats, length: int) -> Floats:
        """Over each row's window, by doubling. Unlike a running total, each depends on its window alone."""
        total, left, span = np.zeros_like(array), length, 1
        while True:
            if length & span:
                left -= span
                total += self.lagged(array, left, 0)
            if not left:
                return total
            doubled = self.lagged(array, span, 0)
            doubled += array
            array, span = doubled, span * 2

    def then(self, later: "Track") -> "Track":
        earlier = self
        if later.readings is not None or self.readings is not None:
            earlier, later = self._with_readings(), later._with_readings()
        pairs = {item.name: (getattr(earlier, item.name), getattr(later, item.name)) for item in fields(self)}
        return replace(
            self, **{name: _end_to_end(*pair) for name, pair in pairs.items() if pair[0] is not None}
        )

    def _with_readings(self) -> "Track":
        if self.readings is not None:
            return self
        return replace(
            self, readings=self.values, stretch=np.ones_like(self.values), shift=np.zeros_like(self.values)
        )


def _end_to_end(few: Any, many: Any) -> Any:
    """Stored in the order of the many rows."""
    both = np.empty_like(many, np.result_type(few, many), shape=(len(few) + len(many), *many.shape[1:]))
    return np.concatenate([few, many], out=both)


def follow(
    values: Floats,
    breaks: Mask,
    ordered: bool,
    past: Track | None = None,
    cells: Floats | None = None,
    readings: Floats | None = None,
) -> Track:
    """The track of new rows. `breaks` marks those that do not continue from the row before.

    Where the values are not the cells as they came, `cells` tells which are missing, and `readings` which
    repeat.
    """
    if not ordered:
        nothing = np.zeros((len(values), 0), int)
        return Track(values, np.ones(len(values), int), values[:, :0], nothing, nothing)
    if not past:
        unknown, zeros = np.full((1, values.shape[1]), np.nan), np.zeros((1, values.shape[1]), int)
        past = Track(unknown, np.zeros(1, int), unknown, zeros, zeros)

    last = np.where(np.isnan(past.values[-1]), past.previous[-1], past.values[-1])
    previous = _before(values, breaks, last)
    repeated = (
        values == previous if readings is None else readings == np.vstack([past.observed[-1:], readings[:-1]])
    )
    repeated[breaks] = False
    return Track(
        values,
        run_lengths(~breaks[:, None], past.age[-1] - 1)[:, 0] + 1,
        previous,
        run_lengths(repeated, past.repeats[-1]),
        run_lengths(np.isnan(values if cells is None else cells), past.absences[-1]),
    )


def _before(values: Floats, breaks: Mask, last: Floats) -> Floats:
    """For each cell, the latest value above it since the last break."""
    latest, missing = np.vstack([last, values]), np.isnan(values)
    if missing.any():
        rows = np.arange(1, len(latest))[:, None]
        latest[1:] = np.take_along_axis(latest, rows - run_lengths(missing & ~breaks[:, None], 0), axis=0)
    previous = latest[:-1]
    previous[breaks] = np.nan
    return previous


def run_lengths(flags: Mask, before: Ints | int) -> Ints:
    """How many rows in a row each flag has been up, given the count before the first row."""
    lengths = np.zeros_like(flags, np.int32)
    # Runs are rare, so only the raised flags are visited, column by column.
    columns, rows = np.divmod(np.flatnonzero(flags.T), len(flags))
    starts = (np.diff(rows, prepend=-2) != 1) | (np.diff(columns, prepend=-1) != 0)
    first = rows[starts][np.cumsum(starts) - 1]
    carried = np.broadcast_to(before, flags.shape[1])[columns] * (first == 0)
    lengths[rows, columns] = np.minimum(rows - first + 1 + carried, 2**30)
    return lengths
