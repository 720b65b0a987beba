"""For a scan: which rows stand out from all that their series shows, before and after them.

A monitor passes over what it has just told of, and learns from it. Here each signal has one bar for the whole
input, and each stretch above a bar is an alert.
"""

from dataclasses import dataclass, replace

import numpy as np

from immuno_cli.columns.rows import WEEK
from immuno_cli.model.excursions import Alert
from immuno_cli.model.norms import Norms
from immuno_cli.model.signals import LEAD, View, empty_lead, least_heights
from immuno_cli.numeric.arrays import Floats, Ints, Mask, medians
from immuno_cli.numeric.rolling import fourfold

# In place of roughness there is the step from the median of the last few readings, which does not linger.
_VIEWS, _LAST = (View.READING, View.ROUGHNESS, View.DEVIATION, View.MEAN_OF_16), 5
# Each view's bar in its standard deviations. What is left of a rhythm has that rhythm's own errors in it.
_DEVIATIONS = np.array([3, 3, 6, 5])[:, None]
# And in what 3% of rows pass. Not for the mean, as one lasting fault may fill those.
_TAIL, _TAILS = 0.03, np.array([2, 2, 2, 0])[:, None]
# More stretches than this, and than one a fortnight, with peaks within this factor, are a habit.
_HABIT, _ALIKE = 8, 1.4
# More quiet rows than this part two stretches.
_QUIET = 10
# The share of normal noise that lies within one deviation.
_ONE_DEVIATION = 0.68
# Towards a spread, a row counts for at most so many times the tail.
_CAP = 5


@dataclass(frozen=True, eq=False)
class Hindsight:
    # By view and column; the score comes after the columns.
    bars: Floats
    # For the first two views: what the rhythm foretells to within this is no news, however high.
    foretold: Floats
    # The last rows, and how many ago one stood out.
    lead: Floats
    since: int = _QUIET + 1

    @classmethod
    def fit(cls, sources: Floats, norms: Norms, alone: bool, sound: Ints) -> "Hindsight":
        """From all rows' `signals.sources`. Of a column that is `alone`, the score tells nothing more."""
        lead = empty_lead(sources.shape[2])
        sizes, _ = _sizes(np.concatenate([lead, sources], axis=1))
        calm, unforeseen = _sizes(np.concatenate([lead, sources[:, sound]], axis=1))
        usual, tail = np.quantile(calm, [_ONE_DEVIATION, 1 - _TAIL], axis=1)
        # Beside gross faults a blip is nothing, but they must not hide each other, nor a long one itself.
        caps = _CAP * np.quantile(sizes, 1 - _TAIL, axis=1, keepdims=True)
        spreads = np.sqrt((np.minimum(sizes, np.where(caps > 0, caps, np.inf)) ** 2).mean(axis=1))
        spreads[-1] = np.maximum(np.sqrt((calm[-1] ** 2).mean(axis=0)), spreads[-1] / 2.5)
        # The highest of so many draws of normal noise, and a little more.
        by_chance = usual * (np.sqrt(2 * np.log(sizes.size)) + 0.5)
        bars = np.maximum.reduce([_DEVIATIONS * spreads, _TAILS * tail, by_chance])
        bars = np.maximum(bars, least_heights(np.append(norms.grain, 0)))
        habit = max(_HABIT, int(sizes.shape[1] * (norms.step or 0) / WEEK / 2))
        for (view, column), bar in np.ndenumerate(bars):
            bars[view, column] = _above_habits(sizes[view, :, column], bar, habit)
        bars[: len(_VIEWS) if alone else _VIEWS.index(View.DEVIATION), -1] = np.inf
        return cls(bars, 2 * np.quantile(unforeseen, 0.9, axis=1, keepdims=True), lead)

    def observe(self, sources: Floats, alarms: Mask, adapts: bool) -> tuple[list[Alert], "Hindsight"]:
        """As `Excursions.observe`."""
        rows = np.concatenate([self.lead, sources], axis=1)
        sizes, unforeseen = _sizes(rows)
        heights = sizes / self.bars[:, None]
        heights[: len(unforeseen)] *= unforeseen > self.foretold
        heights[:, ~alarms, -1] = 0
        high = np.flatnonzero((heights > 1).any(axis=(0, 2)))
        alerts = []
        for row in high[np.diff(high, prepend=-1 - self.since) > _QUIET + 1].tolist():
            view, column = np.unravel_index(heights[:, row].argmax(), self.bars.shape)
            alerts.append(Alert(row, _VIEWS[view], int(column)))
        since = len(alarms) - 1 - int(high[-1]) if len(high) else self.since + len(alarms)
        return alerts, replace(self, lead=rows[:, -LEAD:].copy(), since=since)


def _sizes(rows: Floats) -> tuple[Floats, Floats]:
    """By view, row and column, for the rows after the lead; and the first two views without the rhythm."""
    deviations, readings = rows
    steps = rows[:, LEAD:] - medians(np.stack([rows[:, LEAD - lag : -lag] for lag in range(1, _LAST + 1)]))
    views = (readings[LEAD:], steps[1], deviations[LEAD:], fourfold(fourfold(deviations, 1), 4))
    return np.nan_to_num(np.abs(views)), np.abs([deviations[LEAD:], steps[0]])


def _above_habits(sizes: Floats, bar: float, habit: int) -> float:
    """What comes again and again at about one height is routine, such as a job whose start wanders."""
    near = np.flatnonzero(sizes > bar / _ALIKE)
    starts = np.flatnonzero(np.diff(near, prepend=-np.inf) > _QUIET + 1)
    if len(starts) <= habit:
        return bar
    peaks = np.sort(np.maximum.reduceat(sizes[near], starts))
    routines = peaks[:-habit][peaks[habit:] < _ALIKE * peaks[:-habit]]
    return max(bar, _ALIKE * float(routines.max(initial=0)))
