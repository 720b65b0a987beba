"""Rows together with what came before them, so that any stretch can be judged on its own."""

from dataclasses import dataclass, fields

import numpy as np

from immuno_cli.numeric.arrays import Floats, Ints, Mask
from immuno_cli.stored import shaped, stored


@stored("track")
@dataclass(frozen=True)
class Track:
    values: Floats = shaped("rows", "COLUMNS", finite=False)
    # Rows since the series began or broke, this one included.
    age: Ints = shaped("rows", kind="i")
    # The last reading before this row, and the length of the run of equal or missing readings that it is
    # in. These three have no columns where rows have no order.
    previous: Floats = shaped("rows", "watched", finite=False)
    repeats: Ints = shaped("rows", "watched", kind="i")
    absences: Ints = shaped("rows", "watched", kind="i")

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints | Mask) -> "Track":
        return Track(*(getattr(self, item.name)[rows] for item in fields(self)))

    @property
    def ordered(self) -> bool:
        return self.previous.shape[1] > 0

    def lagged(self, array: Floats, lag: int, fill: float = np.nan) -> Floats:
        """The one way to look back. For each row, the entry of `array` from `lag` rows earlier.

        Where that lies before the track, or before a break, it is `fill`.
        """
        if not lag:
            return array
        earlier = np.empty_like(array)
        earlier[lag:], earlier[:lag] = array[:-lag], fill
        earlier[np.flatnonzero(self.age <= lag)] = fill
        return earlier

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
        return Track(*(np.concatenate([getattr(self, f.name), getattr(later, f.name)]) for f in fields(self)))


def follow(values: Floats, breaks: Mask, ordered: bool, past: Track | None = None) -> Track:
    """The track of new rows. `breaks` marks those that do not continue from the row before."""
    if not ordered:
        nothing = np.zeros((len(values), 0), int)
        return Track(values, np.ones(len(values), int), values[:, :0], nothing, nothing)
    if not past:
        unknown, zeros = np.full((1, values.shape[1]), np.nan), np.zeros((1, values.shape[1]), int)
        past = Track(unknown, np.zeros(1, int), unknown, zeros, zeros)

    missing, continues = np.isnan(values), ~breaks[:, None]
    latest = np.vstack([np.where(np.isnan(past.values[-1]), past.previous[-1], past.values[-1]), values])
    if missing.any():
        rows = np.arange(1, len(latest))[:, None]
        latest[1:] = np.take_along_axis(latest, rows - _run_lengths(missing & continues, 0), axis=0)
    previous = latest[:-1]
    previous[breaks] = np.nan
    return Track(
        values,
        _run_lengths(continues, past.age[-1] - 1)[:, 0] + 1,
        previous,
        _run_lengths(values == previous, past.repeats[-1]),
        _run_lengths(missing, past.absences[-1]),
    )


def _run_lengths(flags: Mask, before: Ints | int) -> Ints:
    """How many rows in a row each flag has been up, given the count before the first row."""
    if not flags.any():
        return np.zeros(flags.shape, int)
    rows = np.arange(1, len(flags) + 1)[:, None]
    return rows - np.maximum.accumulate(np.where(flags, -before, rows), axis=0)
