"""Which rhythm each column has: the one that best predicts the days which it has not seen."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from immuno_cli.columns.rows import DAY, MONDAY, WEEK
from immuno_cli.model.rhythm import Rhythm, slot_numbers, without_rhythm
from immuno_cli.numeric.arrays import Floats, Ints, Mask, medians, middles
from immuno_cli.numeric.profiles import around, filled_in, group_means

_FOLDS = 7
# A longer rhythm must cut the squared error to this share, and a finer one to that.
_LONGER, _FINER = 0.75, 0.95
# The shares of a cycle over which a profile is smoothed: two hours of a day, half an hour, and none.
_SMOOTHING = (1 / 12, 1 / 48, 0)
_MOST_SLOTS = 1_440
# Which days of the week are alike, from Monday on. Two kinds can be learned from a single week.
_ALL_ALIKE, _WORKING_WEEK, _EACH_DAY = (0,), (0, 0, 0, 0, 0, 1, 1), (0, 1, 2, 3, 4, 5, 6)
_ALL_KINDS = [_ALL_ALIKE, _WORKING_WEEK, _EACH_DAY]
# No hour counts as calmer than this share of the average, or its smallest error would alarm.
_LEAST_STRETCH = 0.3
# The share of slots that must have been seen twice. Holes in a log leave some out.
_SHOWN_SHARE = 0.75


@dataclass(frozen=True, eq=False)
class _Folding:
    """Rows laid out by their kind of cycle and their slot in it. Each kind's cycles take turns as folds."""

    kinds: tuple[int, ...]
    slots: int
    # For each row: its fold, its kind and its slot.
    places: tuple[Ints, Ints, Ints]

    @classmethod
    def of(cls, numbers: Ints, slots: int, kinds: tuple[int, ...]) -> "_Folding":
        cycles, slot = np.divmod(numbers, slots)
        kind, fold = np.array(kinds)[cycles % len(kinds)], np.zeros(len(numbers), int)
        for one in set(kinds):
            fold[kind == one] = np.unique(cycles[kind == one], return_inverse=True)[1] % _FOLDS
        return cls(kinds, slots, (fold, kind, slot))

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.places[0].max() + 1, max(self.kinds) + 1, self.slots

    def is_shown(self) -> bool:
        """Whether the rows cover each kind of cycle about twice."""
        seen = np.zeros(self.shape, bool)
        seen[self.places] = True
        covered = seen.any(axis=(0, 1)).sum()
        return bool(((seen.sum(axis=0) >= 2).sum(axis=1) >= _SHOWN_SHARE * covered).all())

    def means(self, values: Floats, by_slot: bool = True) -> Floats:
        shape = self.shape if by_slot else self.shape[:2]
        groups = np.ravel_multi_index(self.places[: len(shape)], shape)
        return group_means(values, groups, int(np.prod(shape))).reshape(*shape, -1)

    def error(self, residuals: Floats) -> Floats:
        """For each column. A median over the folds, so that a fault in one day has no say."""
        weights = np.bincount(self.places[1], minlength=self.shape[1]).astype(float)
        return weights @ np.nan_to_num(medians(self.means(residuals**2, by_slot=False)))


@dataclass
class _Choice:
    """For each column, the best profile so far."""

    error: Floats
    periods: Floats
    # For each slot of the longest period, and for each row from the other folds.
    usual: Floats
    held_out: Floats

    def take(self, other: "_Choice", columns: Mask) -> None:
        for name, own in vars(self).items():
            own[..., columns] = getattr(other, name)[..., columns]


def find_rhythm(
    readings: Floats, learned: Floats, clock: Floats, step: float, period: float | None
) -> tuple[Rhythm, Floats] | None:
    """The rhythm, and the readings without it, each measured against what the other days make usual.

    `learned` is the readings with NaN for those that must not count. A given period is kept whether or not it
    helps. None if no column has a rhythm.
    """
    timed = np.flatnonzero(~np.isnan(clock))
    cycle = DAY if period in (None, WEEK) else period
    slots = int(np.clip(round(cycle / step), 1, min(_MOST_SLOTS, len(timed))))
    start = _slot_start(clock[timed], cycle / slots, step)
    numbers = slot_numbers(clock[timed], start, cycle / slots)
    kinds = [_WORKING_WEEK, _EACH_DAY] if period == WEEK else [_ALL_ALIKE] if period else _ALL_KINDS
    foldings = [folding for one in kinds if (folding := _Folding.of(numbers, slots, one)).is_shown()]
    if not foldings:
        return None
    best = _best_choice(learned[timed], foldings, cycle, forced=period is not None)
    if not best.periods.any():
        return None

    flat = best.periods == 0
    best.usual[:, flat], best.held_out[:, flat] = 0, 0
    table = best.usual[: round(best.periods.max() / cycle) * slots]
    rhythm = Rhythm(start, cycle / slots, best.periods, table, _stretch(table, best.held_out, learned[timed]))
    usual, stretch = rhythm.at(clock, readings)
    usual[timed] = best.held_out
    return rhythm, without_rhythm(readings, usual, stretch)


def _slot_start(clock: Floats, slot: float, step: float) -> float:
    """Such that rows lie mid-slot, and one that is a second early or late stays in its own."""
    turns = np.exp(2j * np.pi * ((clock - MONDAY) % min(step, slot)) / min(step, slot))
    return float(np.angle(turns.mean()) / (2 * np.pi) - 0.5) * min(step, slot)


def _best_choice(values: Floats, foldings: list[_Folding], cycle: float, forced: bool) -> _Choice:
    judge, width = foldings[-1], values.shape[1]
    # Without a rhythm, the other days' level is the guess.
    daily = foldings[0].means(values, by_slot=False).reshape(-1, width)
    levels = np.array([medians(np.delete(daily, fold, axis=0)) for fold in range(len(daily))])
    level = levels[np.ravel_multi_index(foldings[0].places[:2], foldings[0].shape[:2])]
    varies = np.fmax.reduce(values) > np.fmin.reduce(values)
    error = np.where(varies, np.inf if forced else judge.error(values - level), 0)
    best = _Choice(error, np.zeros(width), np.zeros((len(judge.kinds) * judge.slots, width)), level)
    for folding in foldings:
        own, *finer = _choices(values, folding, judge, cycle)
        for other in finer:
            own.take(other, other.error < _FINER * own.error)
        best.take(own, own.error < _LONGER * best.error)
    return best


def _choices(values: Floats, folding: _Folding, judge: _Folding, cycle: float) -> Iterator[_Choice]:
    """One for each smoothing."""
    cells = folding.means(values)
    # The last leaves out no fold.
    others = [middles(np.delete(cells, fold, axis=0)) for fold in range(len(cells))] + [middles(cells)]
    lower, upper = np.stack(others, axis=1)
    days = np.resize(folding.kinds, len(judge.kinds))
    periods = np.full(values.shape[1], cycle * len(folding.kinds), float)
    for reach in sorted({int(share * folding.slots / 2) for share in _SMOOTHING}, reverse=True):
        profiles = filled_in(smoothed(lower, upper, reach))
        held_out, usual = profiles[folding.places], profiles[-1, days].reshape(-1, values.shape[1])
        yield _Choice(judge.error(values - held_out), periods.copy(), usual, held_out)


def smoothed(lower: Floats, upper: Floats, reach: int) -> Floats:
    """Means over neighbouring slots, but for those in which most cycles stand out, as a daily job does.

    The arguments are each slot's two medians over the cycles; slots are the last axis but one.
    """
    raw = lower / 2 + upper / 2
    if not reach:
        return raw
    # Three deviations of a slot's noise, which the steps between slots show.
    limit = 3 * medians(np.moveaxis(np.abs(np.diff(raw, axis=-2)), -2, 0))[..., None, :]
    ordinary = raw
    for _ in range(2):
        smooth = around(ordinary, reach)
        agreed = np.clip(smooth, lower, upper)
        ordinary = np.where(np.abs(raw - smooth) > limit, np.nan, raw)
    return np.where(np.isnan(smooth), raw, np.where(np.abs(agreed - smooth) > limit, raw, smooth))


def _stretch(usual: Floats, held_out: Floats, values: Floats) -> Floats:
    """Busy hours scatter more than quiet ones.

    A line through the errors against the usual reading says how much.
    """
    errors = np.abs(values - held_out)
    mean_error, mean_usual = np.nanmean(errors, axis=0), held_out.mean(axis=0)
    offsets = held_out - mean_usual
    slopes = np.nan_to_num(np.nanmean(offsets * errors, axis=0) / ((offsets**2).mean(axis=0) * mean_error))
    stretch = np.maximum(1 + np.maximum(slopes, 0) * (usual - mean_usual), _LEAST_STRETCH)
    # A slight stretch would only blur the relations between columns.
    return np.where(stretch.max(axis=0) > 2 * stretch.min(axis=0), stretch, 1.0)
