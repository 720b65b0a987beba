"""Times of day in a column of their own, and the column that holds their dates."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from immuno_cli.columns.table import Table, column_text
from immuno_cli.columns.times import in_order, joined_times, parse_timestamps

# Times are in order with so many steps one way for each step the other. What may be a measurement needs more.
ODDS, STRICT_ODDS = 4, 50
_WITH_COLONS = r"(?i)^\s*\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?\s*[a-z]{0,4}([+-][\d:]+)?\s*$"
_HOUR_AND_MINUTE = r"^\s*([01]?\d|2[0-3])\.[0-5]\d"
_NO_MONTH = r"^\s*\d+\.(00|1[3-9]|[2-5]\d)"


def are_dotted_times(cells: pl.Series) -> bool:
    """18.30.00 is a time of day, but 18.03.25 may be a date."""
    return _mostly(cells, rf"{_HOUR_AND_MINUTE}\.[0-5]\d([.,]\d+)?\s*$") and _mostly(cells, _NO_MONTH, 0.2)


def find_date_and_time(table: Table, clock: int, others: Sequence[int]) -> tuple[int, int] | None:
    """Where the date and the time of day are, if the clock is one of them and some other column the rest."""
    for other in sorted(others, key=lambda place: abs(place - clock)):
        # A time of day far from the dates is more likely that of something else.
        for date, time in [(other, clock), (clock, other)][: 1 + (abs(other - clock) == 1)]:
            if _belong_together(column_text(table, date), column_text(table, time)):
                return date, time
    return None


def _belong_together(dates: pl.Series, times: pl.Series) -> bool:
    # 18.30 may be a measurement, unless it orders the rows of each day.
    bare = _mostly(times, rf"{_HOUR_AND_MINUTE}\s*$") and 1.5 * dates.n_unique() < len(dates)
    if not (bare or _mostly(times, _WITH_COLONS) or are_dotted_times(times)):
        return False
    joined = parse_timestamps(joined_times(dates, times))
    return bool(np.isnan(joined).all(axis=1).mean() < 0.5) and in_order(joined, STRICT_ODDS if bare else ODDS)


def _mostly(cells: pl.Series, pattern: str, share: float = 0.9) -> bool:
    filled = cells.filter(cells != "")
    return filled.str.contains(pattern).sum() > share * len(filled)
