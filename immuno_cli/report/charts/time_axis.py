"""The horizontal axis of a series: what it covers, where it has gaps, and its ticks."""

import math
from datetime import datetime, timedelta

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from immuno_cli.columns.rows import DAY, HOUR, MONDAY, WEEK
from immuno_cli.numeric.arrays import Floats, Mask
from immuno_cli.report.gathering.clock import Clock

_MOST_TICKS = 10
_STEPS = (
    *(0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(HOUR * hours for hours in (1, 2, 3, 6, 12)),
    *(DAY, 2 * DAY, WEEK, 2 * WEEK),
)
_MONTH, _MONTH_STEPS = 30.44 * DAY, (1, 2, 3, 6, 12, 24, 60, 120, 600, 1_200, 12_000)
_EPOCH = datetime(1970, 1, 1)
# The years 100 and 9900 or so. A calendar ends not far beyond them.
_EARLIEST, _LATEST = -5.9e10, 2.5e11


def usual_space(firsts: Floats, lasts: Floats) -> float:
    """From one bucket's last row to the next one's first, which is a step of the series."""
    return float(np.median(firsts[1:] - lasts[:-1])) if len(firsts) > 1 else 1.0


def gaps_after(firsts: Floats, lasts: Floats) -> Mask:
    """For each bucket but the last: whether the time until the next is unusually long."""
    spaces = firsts[1:] - lasts[:-1]
    if not len(spaces):
        return np.zeros(0, bool)
    # Rows that come at random often take five times as long as usual. A gap narrower than a bucket shows
    # only where it happens to fall between two.
    return spaces > max(4 * np.median(spaces), 3 * np.quantile(spaces, 0.75), np.median(lasts - firsts))


def without_strays(firsts: Floats, lasts: Floats) -> tuple[float, float]:
    """From the first row to the last, but for a few far ones. A wrong date must not squeeze all others."""
    strays = math.ceil(len(firsts) / 100) if len(firsts) > 10 else 0
    low, high = firsts[strays], lasts[-1 - strays]
    near = (firsts >= low - 3 * (high - low)) & (lasts <= high + 3 * (high - low))
    return float(firsts[near][0]), float(lasts[near][-1])


def padded(low: float, high: float) -> tuple[float, float]:
    margin = max(0.006 * (high - low), 1e-14 * abs(high)) if high > low else max(1, 1e-14 * abs(high))
    return low - margin, high + margin


def label_axis(axes: Axes, clock: Clock, time_name: str) -> None:
    low, high = axes.get_xlim()
    if clock.dated and low > _EARLIEST and high < _LATEST:
        axes.set_xticks(*_calendar_ticks(low, high, clock))
        return
    axes.set_xlabel(time_name if clock.timed else "row", labelpad=1)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=not clock.timed, min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:,.12g}")


def _calendar_ticks(low: float, high: float, clock: Clock) -> tuple[Floats, list[str]]:
    """Each label has the part that changes, and under it the larger part wherever that is new."""
    least, year = (high - low) / _MOST_TICKS, "%Y" * clock.knows_year
    day = "%a %d %b" if clock.knows_year else "%d %b"
    if step := next((step for step in _STEPS if step >= least), 0):
        ticks = MONDAY + step * np.arange(math.ceil((low - MONDAY) / step), (high - MONDAY) // step + 1)
        time = "%H:%M" if step >= 60 else "%H:%M:%S" if step >= 1 else "%M:%S.%f"
        small, large = (day, year) if step >= DAY else (time, day * clock.knows_date)
    else:
        months = next(months for months in _MONTH_STEPS if months * _MONTH >= least)
        numbers = months * np.arange(low // (months * _MONTH), high // (months * _MONTH) + 2).astype(int)
        ticks = numbers.astype("datetime64[M]").astype("datetime64[s]").astype(float)
        ticks, (small, large) = ticks[(low <= ticks) & (ticks <= high)], ("%b", year)
    moments = [_EPOCH + timedelta(milliseconds=round(1_000 * tick)) for tick in ticks.tolist()]
    above = [moment.strftime(small).removesuffix("000") for moment in moments]
    below = [moment.strftime(large) for moment in moments]
    return ticks, [
        f"{own}\n{shared}" if shared != before else own
        for own, shared, before in zip(above, below, ["", *below], strict=False)
    ]
