"""How time passes for a whole fleet, by which a group is known to have fallen silent."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from immuno_cli.columns.rows import Groups
from immuno_cli.numeric.arrays import Floats, Ints, Mask
from immuno_cli.stored import stored

# Time is summed in whole thousandths of its unit, so that the sum does not depend on the blocks.
TICKS = 1_000
# No sum of two such counts overflows.
_MOST_TICKS = 2**61
# Groups take turns if more than one in so many steps of the time come with a change of group.
_STEPS_A_TURN = 4
# A time that lies so many of the longest silences ahead of the later ones was a wrong date.
_WRONG_DATE = 100


@dataclass(frozen=True, eq=False)
class Passing:
    """For each row of a block."""

    ticks: Ints
    # Whether the whole fleet had been silent before it.
    after_gap: Mask
    # Whether the groups take turns. Where one comes after the other instead, those still to come are not
    # silent.
    in_turns: Mask

    def overdue(self, since: Ints, limit: float) -> Ints:
        """The first row at which more than the limit has passed since each; past the last row if none."""
        # Against floats, NumPy would convert all the ticks for each group.
        latest = since + int(min(limit * TICKS, _MOST_TICKS))
        return self._rows_in_turns[self._rows_in_turns.searchsorted(self.ticks.searchsorted(latest, "right"))]

    @cached_property
    def _rows_in_turns(self) -> Ints:
        return np.append(np.flatnonzero(self.in_turns), len(self.ticks))


@stored("roll-call")
@dataclass
class RollCall:
    latest: float | None = None
    ticks: int = 0
    last_group: str | None = None
    # The rows that moved the time on, and those of them that came after a row of another group.
    advances: int = 0
    turns: int = 0

    def observe(self, times: Floats, groups: Groups, limit: float) -> Passing:
        """A step longer than the limit is a gap of the whole fleet, and counts against no group."""
        latest = np.fmax.accumulate(np.append(np.nan if self.latest is None else self.latest, times))
        steps = np.nan_to_num(np.diff(latest))
        ticks = self.ticks + np.rint(np.where(steps > limit, 0, steps) * TICKS).astype(np.int64).cumsum()
        names = [*groups.names, None]
        others = np.append(names[groups.codes[0]] != self.last_group, np.diff(groups.codes) != 0)
        advances, turns = self.advances + np.cumsum(steps > 0), self.turns + np.cumsum((steps > 0) & others)
        in_turns = _STEPS_A_TURN * turns > advances
        # One wrong date must not stop the clock for good.
        wrong = in_turns[-1] and latest[-1] - times[-1] > _WRONG_DATE * limit
        self.latest = None if np.isnan(latest[-1]) else float(times[-1] if wrong else latest[-1])
        self.ticks, self.last_group = int(ticks[-1]), names[groups.codes[-1]]
        self.advances, self.turns = int(advances[-1]), int(turns[-1])
        return Passing(ticks, steps > limit, in_turns)

    @property
    def in_turns(self) -> bool:
        return _STEPS_A_TURN * self.turns > self.advances
