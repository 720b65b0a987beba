"""The causes of anomalies: which columns, what is wrong with each, and the figures that show it."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from immuno_cli.model.culprits import NOBODY, blame_rows, blame_windows
from immuno_cli.model.guards import Guard
from immuno_cli.model.model import Model, Verdicts
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints

_GROSS = 20


class Cause(IntEnum):
    VALUE = 0
    WINDOW = 1
    NOVEL = 2
    JUMP = 3
    STUCK = 4
    ABSENT = 5


_CAUSE_OF_GUARD = np.array([Cause.VALUE, Cause.NOVEL, Cause.JUMP, Cause.STUCK, Cause.ABSENT])


@dataclass(frozen=True)
class Causes:
    """One entry for each column named, by row and then by weight."""

    rows: Ints
    columns: Ints
    kinds: Ints
    observed: Floats
    expected: Floats
    # The length of a stuck or missing run; for a window, its reading farthest from the expected one.
    detail: Floats


def explain(model: Model, track: Track, verdicts: Verdicts, rows: Ints) -> Causes:
    """The causes of the anomalies at `rows`."""
    sources, inputs = model.schema.sources, verdicts.inputs[rows]
    usual = Cause.VALUE if model.window == 1 else Cause.WINDOW
    named, first_kinds = np.full(len(rows), NOBODY), np.full(len(rows), usual)
    tripped = _tripped(verdicts.guards[:, rows], model.threshold)
    for guard in map(Guard, np.unique(tripped[tripped != NOBODY])):
        these = tripped == guard
        readings = model.guards.by_column(guard, track[rows[these]])
        named[these] = sources.searchsorted(np.fmax(readings, 0).argmax(axis=1))
        first_kinds[these] = _CAUSE_OF_GUARD[guard]
    if model.window_expectation:
        surprises = model.window_expectation.surprises(verdicts.points[rows]) * model.features.weights**2
        blamed, expected = blame_windows(model.filler.expectation, inputs, surprises, named)
    else:
        in_range = (model.guards.low[sources] <= inputs) & (inputs <= model.guards.high[sources])
        blamed, expected = blame_rows(model.filler.expectation, in_range, inputs, named)

    columns = np.where(blamed == NOBODY, NOBODY, sources[blamed])
    for rank in range(1, columns.shape[1]):
        # A category has several inputs, and a missing cell's stand-in is at fault only through other cells.
        repeated = (columns[:, :rank] == columns[:, rank, None]).any(axis=1)
        columns[repeated | np.isnan(track.values[rows, columns[:, rank]]), rank] = NOBODY
    which, ranks = np.nonzero(columns != NOBODY)
    kinds = np.where(ranks == 0, first_kinds[which], usual)
    return _causes(model, track, rows[which], columns[which, ranks], kinds, expected[which, ranks])


def _tripped(scores: Floats, threshold: float) -> Ints:
    """For each row, the guard that gives the plainest account of it, if any is over the threshold."""
    over = scores > threshold
    guards = np.where(over.any(axis=0), scores.argmax(axis=0), NOBODY)
    # A value out of range jumps too, and a slightly changed constant is out of range too.
    guards[over[Guard.RANGE] & (guards == Guard.JUMP)] = Guard.RANGE
    guards[over[Guard.NOVELTY] & (guards == Guard.RANGE) & (scores[Guard.RANGE] < _GROSS)] = Guard.NOVELTY
    return guards


def _causes(model: Model, track: Track, rows: Ints, columns: Ints, kinds: Ints, expected: Floats) -> Causes:
    detail = np.full(len(rows), np.nan)
    guards = model.guards
    # A value outside the training range is no use as advice, however the other columns extrapolate.
    expected = np.clip(expected, guards.low[columns], guards.high[columns])
    for kind, source, target in (
        (Cause.JUMP, track.previous, expected),
        (Cause.STUCK, track.repeats, detail),
        (Cause.ABSENT, track.absences, detail),
    ):
        these = kinds == kind
        if these.any():
            target[these] = source[rows[these], columns[these]] + (kind is Cause.STUCK)
    these = np.flatnonzero(kinds == Cause.WINDOW)
    detail[these] = expected[these]
    for lag in range(model.window if len(these) else 0):
        reading = track.lagged(track.values, lag)[rows[these], columns[these]]
        farther = np.abs(reading - expected[these]) > np.abs(detail[these] - expected[these])
        detail[these[farther]] = reading[farther]
    return Causes(rows, columns, kinds, track.values[rows, columns], expected, detail)
