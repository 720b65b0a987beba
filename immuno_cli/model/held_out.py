"""Calibrating: the rows that the folds held out set the guards' limits, the blend and the scale of scores."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.model.calibration import Blend
from immuno_cli.model.fold_learning import Fold
from immuno_cli.model.guards import Readings, turning_down
from immuno_cli.model.screening import far_cells, lasting_highs
from immuno_cli.model.training_set import TrainingSet
from immuno_cli.numeric.arrays import Floats, Ints, Mask

# The share of held-out rows that may trip one guard. Among a scan's rows are its faults, which should.
_MAY_TRIP, _MAY_TRIP_IN_SCAN = 0.002, 0.02
# In a scan, a row with this score from a guard is a fault, and has no say in the threshold.
_GROSS = 4


@dataclass(frozen=True, eq=False)
class HeldOut:
    # The held-out rows fold by fold, their scores, and which of them count as normal.
    rows: Ints
    scores: Floats
    normal: Mask
    # What the guards are turned down by.
    factors: Floats | float = 1.0
    blend: Blend | None = None


def calibrate(training: TrainingSet, folds: list[Fold], final: Fold) -> HeldOut:
    """`final` has learned all rows, and scored those that the folds held out."""
    views = np.vstack([final.views[:0], *(fold.views for fold in folds)])
    all_normal = np.ones(len(views), bool)
    # A value that training holds many times must not alarm because the final detectors score it a shade
    # higher than the folds' did. So each row gets the higher of its two scores.
    if not training.recipe.calibrated:
        return HeldOut(final.held, np.maximum(views, final.views)[:, 0], all_normal)
    factors, by_guards = _turn_down_guards(folds, _MAY_TRIP)
    # Sums differ in their last digits with an array's order in memory, and each algorithm has its own.
    blend = Blend.fit(np.ascontiguousarray(views), np.ascontiguousarray(final.views))
    scores = np.maximum.reduce([blend.score(views), blend.score(final.views), by_guards])
    return HeldOut(final.held, scores, all_normal, factors, blend)


def calibrate_scan(training: TrainingSet, folds: list[Fold]) -> HeldOut:
    """Rows that are plainly faults are left out, or they would raise the threshold above the others."""
    rows, views = np.concatenate([fold.held for fold in folds]), np.vstack([fold.views for fold in folds])
    if not training.recipe.calibrated:
        return HeldOut(rows, views[:, 0], np.ones(len(rows), bool))
    factors, by_guards = _turn_down_guards(folds, _MAY_TRIP_IN_SCAN)
    rough = Blend.fit(views, views).score(views)
    if training.track.ordered:
        faults = lasting_highs(rough, training.recipe.window_rows)
    else:
        faults = far_cells(rough[:, None], series=False)[:, 0] & (rough > 0)
    normal = (by_guards < _GROSS) & ~faults
    blend = Blend.fit(views[normal], views[normal])
    return HeldOut(rows, np.maximum(blend.score(views), by_guards), normal, factors, blend)


def _turn_down_guards(folds: list[Fold], may_trip: float) -> tuple[Floats, Floats]:
    """The factors at which only that share of rows trips a guard, and then each row's highest guard score."""
    readings = Readings.joined([(fold.readings, len(fold.held)) for fold in folds])
    count, columns = sum(len(fold.held) for fold in folds), len(folds[0].guards.low)
    factors = turning_down(readings, count, columns, int(count * may_trip))
    return factors, readings.scaled(factors).scores(count).max(axis=0)
