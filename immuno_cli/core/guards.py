"""Per-column checks for faults that a distance over many columns can miss.

Each guard reads 1 at the edge of what training makes plausible. They are calibrated with the detectors'
score, so they spend the same false alarm budget.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from immuno_cli import limits
from immuno_cli.core.arrays import Floats, Ints, Mask, shaped
from immuno_cli.core.scaling import FARTHEST, Scaling
from immuno_cli.core.track import Track
from immuno_cli.core.windows import trust

_SURE = 2.0


class Guard(IntEnum):
    RANGE = 0
    NOVELTY = 1
    JUMP = 2
    STUCK = 3
    MISSING = 4


@dataclass(frozen=True)
class Guards:
    low: Floats = shaped("COLUMNS")
    high: Floats = shaped("COLUMNS")
    # Each guard's reading per unit of excess, step or run; 0 where the column is not watched.
    range_weights: Floats = shaped("COLUMNS")
    novelty_weights: Floats = shaped("COLUMNS")
    jump_weights: Floats = shaped("COLUMNS")
    stuck_weights: Floats = shaped("COLUMNS")
    missing_weights: Floats = shaped("COLUMNS")
    categorical: Mask = shaped("COLUMNS", kind="b")
    known_categories: Floats = shaped("known")

    @classmethod
    def fit(cls, track: Track, categorical: Mask) -> "Guards":
        values = track.values
        low, high = np.nan_to_num(np.fmin.reduce(values)), np.nan_to_num(np.fmax.reduce(values))
        filled = np.where(np.isnan(values), np.nan_to_num(np.nanmean(values, axis=0)), values)
        scaling = Scaling.fit(filled)
        varying = ~categorical & (high > low)
        margin = 3 * scaling.spread
        jump: Floats = np.zeros(len(low))
        stuck = missing = jump
        if track.ordered:
            margin = margin / trust(scaling.apply(filled))
            jump, stuck, missing = _order_weights(track, scaling.spread, varying)
        known = np.unique(_category_keys(values, categorical))
        novelty = _novelty_weights(values, categorical, low, high)
        return cls(
            low,
            high,
            ~categorical / margin,
            novelty,
            jump,
            stuck,
            missing,
            categorical,
            known[~np.isnan(known)],
        )

    def knowing(self, values: Floats) -> "Guards":
        """These guards, with the categories in `values` counted as seen."""
        known = np.union1d(self.known_categories, _category_keys(values, self.categorical))
        return replace(self, known_categories=known[~np.isnan(known)])

    def by_column(self, guard: Guard, track: Track) -> Floats:
        """One guard's reading for each cell; NaN counts as nothing."""
        values = track.values
        with np.errstate(over="ignore", invalid="ignore"):
            if guard is Guard.RANGE:
                return np.maximum(values - self.high, self.low - values) * self.range_weights
            if guard is Guard.NOVELTY:
                novel = (values < self.low) | (values > self.high)
                keys = _category_keys(values, self.categorical)
                novel[:, self.categorical] = ~np.isin(keys, self.known_categories) & ~np.isnan(keys)
                return novel * self.novelty_weights
            if guard is Guard.JUMP:
                return np.abs(values - track.previous) * self.jump_weights
        return (
            track.repeats * self.stuck_weights
            if guard is Guard.STUCK
            else track.absences * self.missing_weights
        )

    def read(self, track: Track) -> Floats:
        """One row a guard: its highest reading in each row of the track."""
        readings = np.zeros((len(Guard), len(track)))
        weights = (
            self.range_weights,
            self.novelty_weights,
            self.jump_weights,
            self.stuck_weights,
            self.missing_weights,
        )
        for guard in Guard:
            if weights[guard].any():
                cells = self.by_column(guard, track)
                # Few cells come near a limit, and a search for them is quicker than a maximum along each row.
                notable = np.flatnonzero(cells > 0.5)
                np.maximum.at(readings[guard], notable // cells.shape[1], cells.ravel()[notable])
        return np.minimum(readings, FARTHEST)


def _category_keys(values: Floats, categorical: Mask) -> Floats:
    return values[:, categorical] + np.flatnonzero(categorical) * 10.0 * limits.CATEGORIES


def _novelty_weights(values: Floats, categorical: Mask, low: Floats, high: Floats) -> Floats:
    """New values alarm where they are rare. Values seen just once tell how rare (Good-Turing)."""
    at_low, at_high, present = (
        (values == low).sum(axis=0),
        (values == high).sum(axis=0),
        (values == values).sum(axis=0),
    )
    nearly_constant = ~categorical & (high > low) & (np.maximum(at_low, at_high) == present - 1)
    singles: Ints = np.full(len(low), nearly_constant.sum())
    for column in np.flatnonzero(categorical):
        counts = np.unique(values[:, column], return_counts=True, equal_nan=False)
        singles[column] = ((counts[1] == 1) & ~np.isnan(counts[0])).sum()
    weights = np.where(singles > 0, np.minimum(0.01 * len(values) / np.maximum(singles, 1), _SURE), _SURE)
    return weights * ((categorical | (low == high)) & (present > 0))


def _order_weights(track: Track, spread: Floats, varying: Mask) -> tuple[Floats, Floats, Floats]:
    steps = np.nan_to_num(np.abs(track.values - track.previous) / spread)
    usual = np.sqrt((np.minimum(steps, 30) ** 2).mean(axis=0))
    jump_limit = np.maximum(4.5 * usual, 1.2 * steps.max(axis=0)) * spread
    jump = np.divide(varying, jump_limit, out=np.zeros(len(spread)), where=jump_limit > 0)
    repeats, absences = track.repeats.max(axis=0), track.absences.max(axis=0)
    # A run that fills half of the longest stretch of training rows may be of any length.
    stuck = (varying & (2 * repeats < track.age.max())) / (3 * repeats + 20)
    return jump, stuck, (2 * absences < track.age.max()) / (3 * absences + 20)
