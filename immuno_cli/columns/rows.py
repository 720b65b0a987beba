"""The only thing that a model reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from immuno_cli.numeric.arrays import Floats, Ints, Mask

HOUR, DAY, WEEK = 3_600, 86_400, 604_800
# The first one of 1970.
MONDAY = 4 * DAY
# Sums of squares of anything larger would overflow.
LARGEST_NUMBER = 1e150


@dataclass(frozen=True, eq=False)
class Groups:
    """Which series each row of a fleet belongs to."""

    names: Sequence[str]
    # An index into the names; -1 for a row that cannot be read.
    codes: Ints

    def __getitem__(self, rows: slice | Ints) -> "Groups":
        return Groups(self.names, self.codes[rows])

    def split(self) -> dict[str, Ints]:
        """The rows of each group that has any."""
        order = np.argsort(self.codes, kind="stable")
        edges = self.codes[order].searchsorted(np.arange(len(self.names) + 1)).tolist()
        spans = zip(self.names, edges, edges[1:], strict=False)
        return {name: order[start:stop] for name, start, stop in spans if start < stop}


@dataclass(frozen=True, eq=False)
class Rows:
    # One column for each of the schema's. NaN is a missing cell, and a category is its number.
    values: Floats
    # Rows that are known not to continue from the one before. The model finds the gaps in time itself.
    breaks: Mask
    # Two readings of each row's time, day first and month first; None without a time column.
    times: Floats | None
    # The time as a wall clock showed it, in seconds since 1970; NaN where it is no timestamp.
    clock: Floats | None = None
    groups: Groups | None = None

    @classmethod
    def of(cls, values: Floats, breaks: Mask | None = None, times: Floats | None = None) -> "Rows":
        return cls(values, np.zeros(len(values), bool) if breaks is None else breaks, times)

    @property
    def clocked(self) -> bool:
        return self.clock is not None and not np.isnan(self.clock).all()

    def only(self, rows: Ints) -> "Rows":
        """These rising rows. One that comes after a row of its series that is left out is a break."""
        kept, follows_kept = np.zeros(len(self), bool), np.ones(len(self), bool)
        kept[rows] = True
        for own in self.groups.split().values() if self.groups else [np.arange(len(self))]:
            follows_kept[own[1:]] = kept[own[:-1]]
        return replace(self[rows], breaks=(self.breaks | ~follows_kept)[rows])

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints) -> "Rows":
        times, clock = (None if part is None else part[rows] for part in (self.times, self.clock))
        return Rows(self.values[rows], self.breaks[rows], times, clock, self.groups and self.groups[rows])


def steps(times: Floats) -> Floats:
    """The time from each row back to the last one that has a time; NaN where there is none.

    Of the two readings, the shorter step counts.
    """
    known = ~np.isnan(times[:, 0]) | ~np.isnan(times[:, 1])
    one, other = (np.diff(reading[known], prepend=np.nan) for reading in times.T)
    result = np.full(len(times), np.nan)
    result[known] = np.where(np.isnan(one) | (np.abs(other) < np.abs(one)), other, one)
    return result
