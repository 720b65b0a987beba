"""The time between two columns of timestamps, such as a trip's start and end."""

from collections.abc import Sequence

import numpy as np

from immuno_cli.columns.rows import DAY, HOUR
from immuno_cli.columns.schema import Column
from immuno_cli.columns.table import Table, column_text, find_columns
from immuno_cli.columns.times import DATELESS, is_month_first, one_clock, parse_times
from immuno_cli.numeric.arrays import Floats

_MOST_COLUMNS = 12
# A time and its local twin differ by two amounts, summer and winter.
_LEAST_DISTINCT = 3
# Real records have a few ends before their starts.
_NEARLY_ALL = 0.9


def find_durations(table: Table, clock: int | None, others: Sequence[int]) -> tuple[dict[int, Column], bool]:
    """The `others` that pair with the clock or an earlier one, and whether months come first."""
    places = [*([] if clock is None else [clock]), *others[:_MOST_COLUMNS]]
    if len(places) < 2:
        return {}, False
    readings = [parse_times(column_text(table, place)) for place in places]
    month_first = is_month_first(np.stack(readings, axis=1).reshape(-1, 2))
    times, found = [one_clock(own, month_first) for own in readings], {}
    for index in range(1, len(places)):
        pairs = (pair for earlier in reversed(range(index)) for pair in ((earlier, index), (index, earlier)))
        if pair := next((pair for pair in pairs if _are_ends(times[pair[0]], times[pair[1]])), None):
            seldom = bool(np.isnan(times[pair[1]] - times[pair[0]]).mean() > 0.5)
            span = tuple(table.names[places[end]] for end in pair)
            found[places[index]] = Column(
                table.names[places[index]], "duration", mostly_missing=seldom, span=span
            )
    return found, month_first


def _are_ends(starts: Floats, ends: Floats) -> bool:
    known = ~np.isnan(ends - starts)
    starts, ends, lengths = starts[known], ends[known], (ends - starts)[known]
    if len(np.unique(lengths)) < _LEAST_DISTINCT or (lengths >= 0).mean() < _NEARLY_ALL:
        return False
    dateless = (starts // DAY == DATELESS // DAY).all()
    # A day or an hour beside a finer time is the same moment, rounded.
    rounded = any((starts == ends // unit * unit).mean() > _NEARLY_ALL for unit in (60, HOUR, DAY))
    # The time since a birthday or a sign-up is longer than the file's own span, and grows without any fault.
    return not dateless and not rounded and bool(np.median(lengths) < np.ptp(ends))


def seconds_of(table: Table, column: Column, month_first: bool) -> Floats:
    start, end = (
        one_clock(parse_times(column_text(table, place)), month_first)
        for place in find_columns(column.span, table.names)
    )
    # Seconds since 1970 keep no finer digits.
    return (end - start).round(6)
