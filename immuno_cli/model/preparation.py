"""Training rows made ready to learn from: counters become rates, and rhythms and past faults go."""

from dataclasses import dataclass, replace

import numpy as np

from immuno_cli.columns.rows import LARGEST_NUMBER, WEEK, Rows
from immuno_cli.columns.schema import Schema
from immuno_cli.errors import ImmunoError
from immuno_cli.model.gaps import find_breaks, gap_limit, outage_limit, steps_before, usual_step
from immuno_cli.model.rates import Rates
from immuno_cli.model.recipe import Recipe
from immuno_cli.model.rhythm import Rhythm
from immuno_cli.model.rhythm_search import find_rhythm
from immuno_cli.model.screening import far_cells
from immuno_cli.numeric.arrays import Floats, Mask
from immuno_cli.settings import written


@dataclass(frozen=True, eq=False)
class Prepared:
    # With their gaps marked, and the values that are judged; NaN in the rows of past faults.
    rows: Rows
    readings: Floats
    # The values with those of past faults.
    all_values: Floats
    # The cells that show a past fault.
    far: Mask
    # In seconds; None without timestamps.
    step: float | None
    gap_limit: float | None
    outage_limit: float | None
    rates: Rates | None
    rhythm: Rhythm | None


def prepare(rows: Rows, schema: Schema, recipe: Recipe) -> Prepared:
    step, limit, outage = usual_step(rows), gap_limit(rows), outage_limit(rows)
    rows = replace(rows, breaks=find_breaks(rows, limit))
    rates = Rates.fit(rows, step or 1.0) if len(schema.counters) else None
    readings = rates.apply(rows, schema.counters, steps_before(rows)) if rates else rows.values
    far = np.abs(readings) > LARGEST_NUMBER
    readings = np.where(far, np.nan, readings)
    if recipe.period:
        _check_span(rows, recipe.period, step)

    def take_rhythm_out() -> tuple[Rhythm | None, Floats]:
        if not recipe.finds_rhythm or not step or rows.clock is None or not rows.clocked:
            return None, readings
        learned = np.where(far.any(axis=1, keepdims=True) | schema.categorical, np.nan, readings)
        return find_rhythm(readings, learned, rows.clock, step, recipe.period) or (None, readings)

    # The rhythm comes first, or a daily job or a weekend would pass for a fault.
    rhythm, values = take_rhythm_out()
    if recipe.cleans:
        series = schema.time_column is not None or recipe.window_rows > 1
        far[:, ~schema.categorical] |= far_cells(values[:, ~schema.categorical], series)
        if far.any():
            rhythm, values = take_rhythm_out()
    faulty = np.asarray(far.any(axis=1))
    breaks = rows.breaks | faulty | np.append(False, faulty[:-1])
    rows = replace(rows, values=np.where(faulty[:, None], np.nan, values), breaks=breaks)
    return Prepared(rows, readings, values, far, step if rows.clocked else None, limit, outage, rates, rhythm)


def _check_span(rows: Rows, period: float, step: float | None) -> None:
    season = "week" if period == WEEK else written(period)
    if rows.clock is None or not rows.clocked or not step:
        raise ImmunoError(f"--season {season} needs a time column of timestamps; name it with --time-column")
    span = float(np.nanmax(rows.clock) - np.nanmin(rows.clock) + step)
    if span < 2 * period:
        raise ImmunoError(
            f"--season {season} needs at least {written(2 * period)} of rows, and these span {written(span)}"
        )
    if period < 2 * step:
        raise ImmunoError(f"--season {season} cannot show in rows that are {written(step)} apart")
