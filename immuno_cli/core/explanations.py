"""Which columns make a row an anomaly, and what they should have read."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from immuno_cli.core.arrays import Floats, Ints
from immuno_cli.core.guards import Guard
from immuno_cli.core.model import Model, Verdicts
from immuno_cli.core.track import Track
from immuno_cli.core.windows import Summaries

MOST_CAUSES = 3
# A further column is named when it is this many squared deviations off.
_CLEAR = 20.0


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


def explain(model: Model, track: Track, verdicts: Verdicts, rows: Ints, threshold: float) -> Causes:
    """The causes of the anomalies at `rows`."""
    sources = model.schema.sources
    suspects = np.full((len(rows), MOST_CAUSES), -1)
    kinds = np.full(suspects.shape, Cause.VALUE)

    guards = verdicts.guards[:, rows]
    # Stuck and missing readings also trip other guards, and are the plainer account.
    tripped = np.where(
        (guards[Guard.STUCK :] > threshold).any(axis=0),
        Guard.STUCK + guards[Guard.STUCK :].argmax(axis=0),
        guards.argmax(axis=0),
    )
    tripped[(guards[Guard.NOVELTY] > threshold) & (tripped == Guard.RANGE)] = Guard.NOVELTY
    tripped[(guards[Guard.RANGE] > threshold) & (tripped == Guard.JUMP)] = Guard.RANGE
    tripped[guards.max(axis=0) <= threshold] = -1
    for guard in map(Guard, np.unique(tripped[tripped >= 0])):
        these = tripped == guard
        readings = model.scorer.guards.by_column(guard, track[rows[these]])
        suspects[these, 0] = sources.searchsorted(np.fmax(readings, 0).argmax(axis=1))
        kinds[these, 0] = _CAUSE_OF_GUARD[guard]

    by_window = (tripped < 0) & (model.window > 1)
    if by_window.any():
        suspects[by_window] = _blame_window(model, verdicts.points[rows[by_window]])
        kinds[by_window] = Cause.WINDOW
    inputs = verdicts.inputs[rows]
    expected = np.empty((*suspects.shape, 1))[:, :, 0]
    _blame_row(model, inputs, suspects, expected)

    which, rank = np.nonzero(suspects >= 0)
    columns = sources[suspects[which, rank]]
    # A stand-in for a missing cell is at fault only through the other cells.
    read = (rank == 0) | ~np.isnan(track.values[rows[which], columns])
    which, rank, columns = which[read], rank[read], columns[read]
    _, first = np.unique(which * len(sources) + columns, return_index=True)
    which, rank, columns = (part[np.sort(first)] for part in (which, rank, columns))
    return _causes(model, track, rows[which], columns, kinds[which, rank], expected[which, rank])


def _blame_window(model: Model, points: Floats) -> Ints:
    assert model.window_expectation
    surprises = model.window_expectation.surprises(points)
    if isinstance(model.scorer.space.windows, Summaries):
        surprises *= model.scorer.space.windows.weights**2
    by_input = surprises.reshape(len(points), -1, len(model.schema.sources)).max(axis=1)
    suspects = np.full((len(points), MOST_CAUSES), -1)
    rows = np.arange(len(points))
    least = np.maximum(by_input.max(axis=1) / 3, _CLEAR / 2)
    for rank in range(MOST_CAUSES):
        worst = by_input.argmax(axis=1)
        suspects[:, rank] = np.where((by_input[rows, worst] >= least) | (rank == 0), worst, -1)
        by_input[rows, worst] = -np.inf
    return suspects


def _blame_row(model: Model, inputs: Floats, suspects: Ints, expected: Floats) -> None:
    """Fill the open ranks of `suspects` by mending one input after another, and `expected` for all ranks."""
    expectation = model.filler.expectation
    hidden = inputs.copy()
    partners = np.full(len(inputs), -1)
    active, mended = np.arange(len(inputs)), inputs
    for rank in range(min(MOST_CAUSES, inputs.shape[1])):
        open_ = suspects[active, rank] < 0
        if model.window == 1 and open_.any():
            rows = active[open_]
            surprises = expectation.surprises(mended[open_])
            if rank:
                surprises[np.isnan(hidden[rows])] = 0
            worst = surprises.argmax(axis=1)
            clear = (surprises[np.arange(len(rows)), worst] > _CLEAR) | (rank == 0)
            suspects[rows, rank] = np.where(clear, worst, -1)
            if rank == 0:
                partners[rows] = _partners(model, inputs[rows], surprises, worst)
        active = active[suspects[active, rank] >= 0]
        hidden[active, suspects[active, rank]] = np.nan
        mended = expectation.fill(hidden[active])
        expected[active, : rank + 1] = np.take_along_axis(mended, suspects[active, : rank + 1], axis=1)

    paired = np.flatnonzero((partners >= 0) & (suspects[:, 1] < 0))
    suspects[paired, 1] = partners[paired]
    expected[paired, 1] = expectation.without(inputs[paired], partners[paired])[
        np.arange(len(paired)), partners[paired]
    ]


def _partners(model: Model, inputs: Floats, surprises: Floats, worst: Ints) -> Ints:
    """The other side of a broken relation: where the worst input is in range, either could be at fault."""
    rows, column = np.arange(len(inputs)), model.schema.sources[worst]
    value, guards = inputs[rows, worst], model.scorer.guards
    in_range = (guards.low[column] <= value) & (value <= guards.high[column])
    greatest = surprises[rows, worst]
    surprises[rows, worst] = -np.inf
    second = surprises.argmax(axis=1)
    return np.where(in_range & (surprises[rows, second] > greatest / 2), second, -1)


def _causes(model: Model, track: Track, rows: Ints, columns: Ints, kinds: Ints, expected: Floats) -> Causes:
    detail = np.full(len(rows), np.nan)
    guards = model.scorer.guards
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
        reading = track.values[rows[these] - lag, columns[these]]
        farther = np.abs(reading - expected[these]) > np.abs(detail[these] - expected[these])
        detail[these[farther]] = reading[farther]
    return Causes(rows, columns, kinds, track.values[rows, columns], expected, detail)
