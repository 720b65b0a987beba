"""Where each row lies on the horizontal axis: at its time, or else at its number."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from immuno_cli.columns.rows import DAY, Rows
from immuno_cli.columns.schema import Schema
from immuno_cli.columns.table import Table, row_times
from immuno_cli.columns.times import one_clock, times_and_clocks
from immuno_cli.judging.events import Incident
from immuno_cli.numeric.arrays import Floats, Ints

# Times without a year are read as in 2000, and those without a date as on its first day.
_YEAR_2000 = 946_684_800


class Clock:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        # Whether positions are times, and whether those are seconds since 1970. The first rows decide.
        self.timed: bool | None = None
        self.dated = False
        # The earliest and the latest position, each with its time as written.
        self.ends: list[tuple[float, str]] = []
        self._last = np.nan
        # In a log of times without dates: the rows at which a new day began.
        self._midnights: list[int] = []

    @property
    def knows_year(self) -> bool:
        return all(
            "2000" in text or not 0 <= position - _YEAR_2000 < 366 * DAY for position, text in self.ends[:1]
        )

    @property
    def knows_date(self) -> bool:
        return not any(":" in text[:3] for _, text in self.ends)

    def positions(self, table: Table, rows: Rows, numbers: Ints) -> Floats:
        """Of the next rows. One whose time cannot be read lies with the row before; NaN if there is none."""
        if self.timed is None:
            self.timed = rows.times is not None
        if not self.timed:
            return numbers.astype(float)
        if rows.times is None or rows.clock is None:
            return np.full(len(rows), self._last + DAY * len(self._midnights))
        times = self._read(rows.times, rows.clock)
        known = ~np.isnan(times)
        if not known.any() and not self.ends:
            return times
        if not self.ends:
            self.dated = not np.isnan(rows.clock[known.argmax()])
        latest = np.maximum.accumulate(np.where(known, np.arange(1, len(times) + 1), 0))
        times = np.append(self._last, times)[np.append(0, latest)]
        self._last, dateless = times[-1], (times[1:] >= _YEAR_2000) & (times[:-1] < _YEAR_2000 + DAY)
        self._midnights.extend(numbers[dateless & (np.diff(times) < -DAY / 2)].tolist())
        positions = times[1:] + self._days_before(numbers)
        if known.any():
            self._note_ends(table, np.where(known, positions, np.nan))
        return positions

    def spans(self, incidents: Sequence[Incident]) -> Floats:
        """The start and the end of each; NaN where a time cannot be read."""
        numbers = np.array([(one.start_row, one.end_row) for one in incidents], int).reshape(-1, 2)
        if not self.timed or not incidents:
            return numbers.astype(float)
        written = [time or "" for one in incidents for time in (one.start_time, one.end_time)]
        times, clocks = times_and_clocks(pl.Series(written))
        ends = self._read(times, one_clock(clocks, self._schema.month_first)).reshape(-1, 2)
        ends += self._days_before(numbers)
        return np.column_stack([np.fmin(*ends.T), np.fmax(*ends.T)])

    def _read(self, times: Floats, clock: Floats) -> Floats:
        """The wall clock comes first, so that the axis agrees with the times as they are written."""
        return np.where(np.isnan(clock), one_clock(times, self._schema.month_first), clock)

    def _days_before(self, numbers: Ints) -> Ints:
        return DAY * np.searchsorted(self._midnights, numbers, "right")

    def _note_ends(self, table: Table, positions: Floats) -> None:
        places = np.array([np.nanargmin(positions), np.nanargmax(positions)])
        written = [time or "" for time in row_times(table, self._schema, places)]
        ends = [*self.ends, *zip(positions[places].tolist(), written, strict=True)]
        self.ends = [extreme(ends, key=lambda end: end[0]) for extreme in (min, max)]
