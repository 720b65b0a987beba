"""Per-column checks for faults that a distance over many columns can miss.

Each guard reads 1 at the edge of what training makes plausible. They are calibrated with the detectors'
score, so they spend the same false alarm budget.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from immuno_cli.columns.schema import Schema
from immuno_cli.model.features import trust
from immuno_cli.model.relations import Relations
from immuno_cli.model.shifts import Shifts
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints, Mask, by_column, places_of
from immuno_cli.numeric.scaling import FARTHEST, WILD, Scaling
from immuno_cli.stored import shaped, stored

# Frozen by the model format, like the order of the guards and the 3x - 2 that makes a reading a score.
_NOTABLE = 0.5
_QUIET, _SURE = 0.85, 1.5
# Deviations beyond the training range.
_MARGIN = 2
_HUGE = 1e300
# A jump is so many usual steps, and this much more than the largest in training.
_JUMP_STEPS, _JUMP_BEYOND = 4.5, 1.2
# A run is too long at so many times the longest in training, plus so many rows.
_RUN_TIMES, _RUN_ROWS = 3, 20
# New values reach the guard's limit where this share of rows would have one.
_RARE = 0.01


class Guard(IntEnum):
    RANGE = 0
    NOVELTY = 1
    JUMP = 2
    STUCK = 3
    MISSING = 4
    SHIFT = 5
    RELATION = 6


@dataclass(frozen=True, eq=False)
class Readings:
    """The cells in which a guard is past half way to its limit. Others have no say in the score."""

    guards: Ints
    rows: Ints
    columns: Ints
    values: Floats

    @classmethod
    def joined(cls, parts: list[tuple["Readings", int]]) -> "Readings":
        """Each part comes with its number of rows."""
        starts = np.cumsum([0, *(count for _, count in parts)])
        moved = [
            (p.guards, p.rows + start, p.columns, p.values)
            for (p, _), start in zip(parts, starts, strict=False)
        ]
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    def highest(self, count: int) -> Floats:
        """One row a guard: its highest reading in each of `count` rows."""
        highest = np.zeros((len(Guard), count))
        np.maximum.at(highest, (self.guards, self.rows), self.values)
        return highest

    def columns_of(self, guards: Ints, rows: Ints) -> Ints:
        """For each pair of a guard and a row, the column that reads highest."""
        keys = self.rows * len(Guard) + self.guards
        order = np.lexsort((-self.values, keys))
        return self.columns[order[keys[order].searchsorted(rows * len(Guard) + guards)]]

    def scores(self, count: int) -> Floats:
        """One row a guard: its score for each of `count` rows."""
        scores, notable = np.full((len(Guard), count), -np.inf), self.values > _NOTABLE
        readings = np.minimum(self.values[notable], FARTHEST)
        np.maximum.at(scores, (self.guards[notable], self.rows[notable]), 3 * readings - 2)
        return scores

    def scaled(self, factors: Floats) -> "Readings":
        return replace(self, values=self.values * factors[self.guards, self.columns])


@stored("guards")
@dataclass(frozen=True, eq=False)
class Guards:
    low: Floats = shaped("COLUMNS")
    high: Floats = shaped("COLUMNS")
    # Each guard's reading per unit of excess, step or run; 0 where a column is not watched.
    weights: Floats = shaped("guards", "COLUMNS")
    categorical: Mask = shaped("COLUMNS", kind="b")
    # Pairs of a column and the number of a category in it.
    known_categories: Ints = shaped("known", "pair", kind="i")
    shifts: Shifts | None = None
    # Whether any step from outside the range into it is a return, or only a short one.
    excuses_returns: bool = False
    relations: Relations | None = None

    @classmethod
    def off(cls, track: Track, rows: Ints, categorical: Mask) -> "Guards":
        """Guards that know each column's range, and watch nothing."""
        values = by_column(track.values[rows])
        low, high = np.nan_to_num(np.fmin.reduce(values)), np.nan_to_num(np.fmax.reduce(values))
        return cls(low, high, np.zeros((len(Guard), len(low))), categorical, np.zeros((0, 2), int))

    @classmethod
    def fit(cls, series: Track, rows: Ints, categorical: Mask, relations: Relations | None) -> "Guards":
        guards, track = cls.off(series, rows, categorical), series[rows]
        values, low, high, weights = by_column(track.values), guards.low, guards.high, guards.weights
        filled = values
        if (missing := np.isnan(values)).any():
            filled = np.where(missing, np.nan_to_num(np.nanmean(values, axis=0)), values)
        scaling = Scaling.fit(filled)
        weights[Guard.RANGE] = ~categorical / (_MARGIN * scaling.spread)
        weights[Guard.NOVELTY] = _novelty_weights(values, categorical, low, high)
        weights[Guard.RELATION] = ~categorical & bool(relations)
        if track.ordered:
            weights[Guard.RANGE] *= trust(scaling.apply(filled))
            varying = ~categorical & (high > low)
            weights[Guard.JUMP : Guard.RELATION] = *_order_weights(track, scaling.spread, varying), varying
            # No event for a long time is no fault.
            weights[Guard.MISSING] *= ~categorical | (missing.mean(axis=0) < 0.5)
            guards = replace(
                guards, shifts=Shifts.fit(series, rows, low, high, varying), excuses_returns=True
            )
        return replace(guards, relations=relations).knowing(values)

    def knowing(self, values: Floats) -> "Guards":
        """These guards, with the categories in `values`, and their changed constants, counted as seen."""
        seen = [
            (column, int(code))
            for column in np.flatnonzero(self.categorical)
            for code in np.unique(values[:, column])
            if code >= 0
        ]
        known = np.unique(np.vstack([self.known_categories, np.array(seen, int).reshape(-1, 2)]), axis=0)
        low, high, watched = self.low.copy(), self.high.copy(), self.weights[Guard.NOVELTY] > 0
        constant = np.clip(values[:, watched], -_HUGE, _HUGE)
        low[watched] = np.fmin(low[watched], np.fmin.reduce(constant))
        high[watched] = np.fmax(high[watched], np.fmax.reduce(constant))
        return replace(self, low=low, high=high, known_categories=known)

    def turned_down(self, factors: Floats | float) -> "Guards":
        return replace(self, weights=self.weights * factors)

    def _measure(self, guard: Guard, track: Track, schema: Schema) -> Floats | Ints | Mask:
        values = track.values
        if guard is Guard.RELATION and self.relations:
            # No weight of this guard is above 1.
            return self.relations.measure(values, schema, _NOTABLE)
        if guard is Guard.RANGE:
            above = values - self.high
            return np.maximum(above, self.low - values, out=above)
        if guard is Guard.NOVELTY:
            novel = (values < self.low) | (values > self.high)
            novel[:, self.categorical] = self._unknown(values[:, self.categorical])
            return novel
        if guard is Guard.JUMP:
            # Coming back from a spike is no second fault.
            start = np.clip(track.previous, self.low, self.high)
            steps = np.minimum(np.abs(values - track.previous), np.abs(values - start))
            if self.excuses_returns:
                steps[(start != track.previous) & (values >= self.low) & (values <= self.high)] = 0
            return steps
        if guard is Guard.SHIFT and self.shifts:
            return self.shifts.measure(track)
        return track.repeats if guard is Guard.STUCK else track.absences

    def _unknown(self, codes: Floats) -> Mask:
        """Given the categorical columns alone, the cells whose category is not known."""
        columns, known = self.known_categories.T
        keys = codes * len(self.low) + np.flatnonzero(self.categorical)
        return ~np.isin(keys, known * len(self.low) + columns) & ~np.isnan(keys)

    def read(self, track: Track, schema: Schema, rows: Ints | slice = slice(None)) -> Readings:
        """Of these rows, which are numbered anew."""
        if not track.ordered:
            track, rows = track[rows], slice(None)
        none = np.zeros(0, int)
        found: list[tuple[Ints, Ints, Ints, Floats]] = [(none, none, none, np.zeros(0))]
        for guard in (guard for guard in Guard if self.weights[guard].any()):
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                cells, weights = self._measure(guard, track, schema)[rows], self.weights[guard]
                notable, columns = places_of(cells > _NOTABLE / weights)
                readings = np.minimum(cells[notable, columns] * weights[columns], _HUGE)
            found.append((np.full(len(columns), guard), notable, columns, readings))
        return Readings(*map(np.concatenate, zip(*found, strict=True)))


def turning_down(held_out: Readings, count: int, columns: int, spared: int) -> Floats:
    """A factor for each guard and column, such that few of the `count` held-out rows trip them.

    `spared` rows may trip a guard in one column, and twice as many in all. Columns come first, so that one
    that often trips a guard does not silence it for the others.
    """
    factors = np.ones((len(Guard), columns))
    pairs = held_out.guards * columns + held_out.columns
    for pair in np.flatnonzero(np.bincount(pairs) > spared):
        factors.flat[pair] = _QUIET / max(np.sort(held_out.values[pairs == pair])[-spared - 1], _QUIET)
    overall = np.sort(held_out.scaled(factors).highest(count), axis=1)[:, -1 - 2 * spared]
    return factors / np.maximum(overall, 1)[:, None]


def _novelty_weights(values: Floats, categorical: Mask, low: Floats, high: Floats) -> Floats:
    """New values alarm where they are rare. Values seen just once tell how rare (Good-Turing)."""
    at_low, at_high = (values == low).sum(axis=0), (values == high).sum(axis=0)
    present = (~np.isnan(values)).sum(axis=0)
    nearly_constant = ~categorical & (high > low) & (np.maximum(at_low, at_high) == present - 1)
    singles: Ints = np.full(len(low), nearly_constant.sum())
    for column in np.flatnonzero(categorical):
        counts = np.unique(values[:, column], return_counts=True, equal_nan=False)
        singles[column] = ((counts[1] == 1) & ~np.isnan(counts[0])).sum()
    weights = np.where(singles > 0, np.minimum(_RARE * len(values) / np.maximum(singles, 1), _SURE), _SURE)
    return weights * ((categorical | (low == high)) & (present > 0))


def _order_weights(track: Track, spread: Floats, varying: Mask) -> tuple[Floats, Floats, Floats]:
    steps = np.nan_to_num(np.abs(by_column(track.values - track.previous)) / spread)
    usual = np.sqrt((np.minimum(steps, WILD) ** 2).mean(axis=0))
    jump_limit = np.maximum(_JUMP_STEPS * usual, _JUMP_BEYOND * steps.max(axis=0)) * spread
    jump = np.divide(varying, jump_limit, out=np.zeros(len(spread)), where=jump_limit > 0)
    repeats, absences = by_column(track.repeats).max(axis=0), by_column(track.absences).max(axis=0)
    # A run that fills half of the longest stretch of training rows may be of any length.
    stuck = (varying & (2 * repeats < track.age.max())) / (_RUN_TIMES * repeats + _RUN_ROWS)
    return jump, stuck, (2 * absences < track.age.max()) / (_RUN_TIMES * absences + _RUN_ROWS)
