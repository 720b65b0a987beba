"""The causes of anomalies: which columns, what is wrong with each, and the figures that show it."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from immuno_cli.model.culprits import IMPOSSIBLE, NOBODY, beyond_range, blame_rows, blame_windows
from immuno_cli.model.guards import Guard
from immuno_cli.model.model import Model, Verdicts
from immuno_cli.model.relations import NO_CONTEXT
from immuno_cli.model.shifts import LENGTHS
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints, Mask

_GROSS = 20
# As units: a reading that is no rate, and a rate over time that has a unit of its own.
NO_RATE, PLAIN_RATE = 0, -1


class Cause(IntEnum):
    VALUE = 0
    WINDOW = 1
    NOVEL = 2
    JUMP = 3
    STUCK = 4
    ABSENT = 5
    SHIFT = 6


_CAUSE_OF_GUARD = np.array(
    [Cause.VALUE, Cause.NOVEL, Cause.JUMP, Cause.STUCK, Cause.ABSENT, Cause.SHIFT, Cause.VALUE]
)


@dataclass(frozen=True, eq=False)
class Causes:
    """One entry for each column named, by row and then by weight."""

    rows: Ints
    columns: Ints
    kinds: Ints
    observed: Floats
    expected: Floats
    # The length of a stuck or missing run; for a window, its reading farthest from the expected one;
    # for a shift, its mean.
    detail: Floats
    # The rows of the window, and for a rate the seconds that it is given for.
    windows: Ints
    units: Ints
    # The column of the category that the expected value is for, or NO_CONTEXT.
    contexts: Ints


def explain(model: Model, track: Track, verdicts: Verdicts, rows: Ints) -> Causes:
    """The causes of the anomalies at `rows`."""
    sources, inputs = model.schema.sources, verdicts.inputs[rows]
    usual = Cause.VALUE if model.window == 1 else Cause.WINDOW
    named, first_kinds = np.full(len(rows), NOBODY), np.full(len(rows), usual)
    tripped = _tripped(verdicts.guards[:, rows], model.threshold)
    these = tripped != NOBODY
    named[these] = sources.searchsorted(verdicts.readings.columns_of(tripped[these], rows[these]))
    first_kinds[these] = _CAUSE_OF_GUARD[tripped[these]]
    if model.window_expectation:
        surprises = model.window_expectation.surprises(verdicts.points[rows]) * model.features.weights**2
        blamed, expected = blame_windows(model.filler.expectation, inputs, surprises, named)
    else:
        blamed, expected = _blame_cells(model, track.values[rows], inputs, named, tripped == Guard.RELATION)

    columns = np.where(blamed == NOBODY, NOBODY, sources[blamed])
    for rank in range(1, columns.shape[1]):
        # A category has several inputs, and a missing cell's stand-in is at fault only through other cells.
        repeated = (columns[:, :rank] == columns[:, rank, None]).any(axis=1)
        columns[repeated | np.isnan(track.values[rows, columns[:, rank]]), rank] = NOBODY
    which, ranks = np.nonzero(columns != NOBODY)
    kinds = np.where(ranks == 0, first_kinds[which], usual)
    return _causes(model, track, rows[which], columns[which, ranks], kinds, expected[which, ranks])


def _blame_cells(
    model: Model, values: Floats, inputs: Floats, named: Ints, related: Mask
) -> tuple[Ints, Floats]:
    """At window 1. `related` are the rows whose input was named for a broken relation."""
    guards, schema, expectation = model.guards, model.schema, model.filler.expectation
    excess = beyond_range(expectation, guards.low[schema.sources], guards.high[schema.sources], inputs)
    excess[:, schema.categorical[schema.sources]] = 0
    overruled = related & (excess.max(axis=1) > IMPOSSIBLE)
    blamed, expected = blame_rows(expectation, excess, inputs, np.where(overruled, NOBODY, named))
    # The guard knows each category, where the expectation has inputs for the commonest only.
    if guards.relations and (alone := related & ~overruled & (blamed[:, 1] == NOBODY)).any():
        expected[alone, 0] = guards.relations.expected(values[alone], schema.sources[named[alone]], schema)
    return blamed, expected


def _tripped(scores: Floats, threshold: float) -> Ints:
    """For each row, the guard that gives the plainest account of it, if any is over the threshold."""
    over = scores > threshold
    guards = np.where(over.any(axis=0), scores.argmax(axis=0), NOBODY)
    # A shift is the last thing to speak of, as it says the least about this row.
    others = over[: Guard.SHIFT].any(axis=0)
    guards[others] = scores[: Guard.SHIFT, others].argmax(axis=0)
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
    these = kinds == Cause.WINDOW
    farthest = _farthest(track, rows[these], columns[these], expected[these], model.window)
    detail[these] = track.observed[farthest, columns[these]]
    if guards.shifts and (these := kinds == Cause.SHIFT).any():
        expected[these] = guards.shifts.centre[columns[these]]
        detail[these] = _mean(track, rows[these], columns[these], LENGTHS[0])
    # A jump is from the reading before, whatever was usual then.
    jumps, before = kinds == Cause.JUMP, track.earlier(rows, 1)
    expected, last = (
        track.as_readings(expected, np.where(jumps, before, rows), columns),
        track.observed[before, columns],
    )
    expected = np.where(jumps & (before < rows) & ~np.isnan(last), last, expected)
    return _as_written(model, track, rows, columns, kinds, expected, detail)


def _as_written(
    model: Model, track: Track, rows: Ints, columns: Ints, kinds: Ints, expected: Floats, detail: Floats
) -> Causes:
    """Figures that were worked out are rounded to about a tenth of their column's usual error."""
    deviations = model.filler.expectation.deviations(model.schema.sources.searchsorted(columns), expected)
    if model.rhythm:
        deviations *= model.rhythm.stretch[0, columns]
    factors = 10 ** np.clip(1 - np.floor(np.log10(deviations)), 0, 300)

    def rounded(figures: Floats, wanted: Mask) -> Floats:
        with np.errstate(over="ignore"):
            found = np.round(figures * factors) / factors + 0.0
        return np.where(wanted & np.isfinite(found), found, figures)

    rates, exact = (
        np.isin(columns, model.schema.counters) & (kinds != Cause.ABSENT),
        (kinds == Cause.NOVEL) | (kinds == Cause.JUMP),
    )
    contexts = np.full(len(rows), NO_CONTEXT)
    if relations := model.guards.relations:
        contexts = relations.context_of(columns, model.schema)
        contexts[(kinds != Cause.VALUE) | ~(track.values[rows, contexts] >= 0)] = NO_CONTEXT
    return Causes(
        rows,
        columns,
        kinds,
        rounded(track.observed[rows, columns], rates),
        rounded(expected, rates | ~exact),
        rounded(detail, rates | (kinds == Cause.SHIFT)),
        np.full(len(rows), model.window),
        np.where(rates, (model.rates and model.rates.unit) or PLAIN_RATE, NO_RATE),
        contexts,
    )


def _farthest(track: Track, rows: Ints, columns: Ints, expected: Floats, window: int) -> Ints:
    """The row of each window whose value is farthest from the expected one."""
    farthest, distances = rows.copy(), np.zeros(len(rows))
    for lag in range(window if len(rows) else 0):
        earlier = track.earlier(rows, lag)
        found = np.abs(track.values[earlier, columns] - expected)
        farther = found > distances
        farthest[farther], distances[farther] = earlier[farther], found[farther]
    return farthest


def _mean(track: Track, rows: Ints, columns: Ints, length: int) -> Floats:
    readings = np.ma.masked_invalid(
        [track.observed[track.earlier(rows, lag), columns] for lag in range(length)]
    )
    return readings.mean(axis=0).filled(np.nan)


def standing_out(model: Model, track: Track, rows: Ints, columns: Ints, lasting: Mask) -> Causes:
    """For cells that stand out from what their series has shown: at once, or by their mean if `lasting`."""
    assert model.norms
    usual = model.norms.median[model.norms.columns.searchsorted(columns)]
    kinds, means = np.where(lasting, Cause.SHIFT, Cause.VALUE), _mean(track, rows, columns, LENGTHS[0])
    return _as_written(model, track, rows, columns, kinds, track.as_readings(usual, rows, columns), means)
