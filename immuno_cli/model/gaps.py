"""Steps in time so long that a window must start again."""

import numpy as np

from immuno_cli.columns.rows import DAY, HOUR, Rows, steps
from immuno_cli.numeric.arrays import Floats, Mask

NO_TIME = np.zeros((0, 2))
# A gap is so many times the longest usual step. The very longest steps are outages, and do not count.
_GAP_STEPS, _USUAL_SHARE = 10, 0.98
# An outage is this much longer than the gaps that recur, which vary a little.
_OUTAGE_MARGIN = 1.5
# Long steps within this factor of each other are one pace.
_SAME_PACE = 3
# Averages are close enough to tell the season.
_YEAR_DAYS, _MONTH_DAYS = 365.2425, 30.44


def usual_step(rows: Rows) -> float | None:
    lengths = _lengths(rows)
    return float(np.median(lengths)) if len(lengths) else None


def _lengths(rows: Rows) -> Floats:
    if rows.times is None:
        return np.zeros(0)
    lengths = np.abs(steps(rows.times)[~rows.breaks])
    return lengths[lengths > 0]


def gap_limit(rows: Rows) -> float | None:
    lengths = _lengths(rows)
    return _GAP_STEPS * float(np.quantile(lengths, _USUAL_SHARE, method="lower")) if len(lengths) else None


def steps_before(rows: Rows, last_time: Floats = NO_TIME) -> Floats:
    """The time from each row back to the one before; NaN where that is unknown."""
    if rows.times is None:
        return np.full(len(rows), np.nan)
    return steps(np.vstack([last_time, rows.times]))[len(last_time) :]


def outage_limit(rows: Rows) -> float | None:
    """Longer than the gaps that recur, such as the nights of a log that is kept in working hours."""
    lengths = np.sort(_lengths(rows))
    return _OUTAGE_MARGIN * float(lengths[-2]) if len(lengths) > 1 else None


def find_breaks(rows: Rows, limit: float | None, last_time: Floats = NO_TIME) -> Mask:
    """The rows' own breaks, and their gaps. `last_time` holds those of the two rows before them."""
    if rows.times is None or limit is None:
        return rows.breaks
    return rows.breaks | gaps(np.vstack([last_time, rows.times]), limit)[len(last_time) :]


def gaps(times: Floats, limit: float) -> Mask:
    """Rows that follow a step longer than the limit, other than a change of the clocks or of the day."""
    step = steps(times)
    found = np.abs(step) > limit
    # A long step after one like it is the logger's new pace, and windows must fill at that too.
    found[1:] &= ~(found[:-1] & (np.abs(step[1:]) < _SAME_PACE * np.abs(step[:-1])))
    rows = np.flatnonzero(found)
    step, after = step[rows], np.fmax(times[rows, 0], times[rows, 1])
    # Two usual steps.
    slack = limit / (_GAP_STEPS / 2)
    one_hour = np.abs(np.abs(step) - HOUR) <= slack
    clock_change = one_hour & ((step < 0) | _clocks_may_go_forward(after, limit))
    # Times without a date fall back by a day at midnight.
    midnight = np.abs(step + DAY) <= slack
    found[rows[clock_change | midnight]] = False
    return found


def _clocks_may_go_forward(times: Floats, slack: float) -> Mask:
    """They do so in the small hours, in the spring of either hemisphere."""
    month = (times / DAY % _YEAR_DAYS // _MONTH_DAYS).astype(int) + 1
    return (times % DAY < 4 * HOUR + slack) & np.isin(month, (3, 4, 9, 10))
