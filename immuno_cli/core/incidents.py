"""Alarms grouped into incidents, each announced once when it opens and once when it closes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from immuno_cli.core.arrays import Ints
from immuno_cli.core.judging import Results
from immuno_cli.core.model import LEVELS, Status

Event = dict[str, Any]
_COLUMNS_NAMED = 3


@dataclass(frozen=True)
class _Alarms:
    """The alarms of one block of rows."""

    rows: list[int]
    times: list[str | None]
    scores: list[float]
    levels: list[int]
    # The column that each reason names first.
    columns: list[str | None]


@dataclass
class Incident:
    start_row: int
    start_time: str | None
    peak: float
    end_row: int = 0
    end_time: str | None = None
    alarms: int = 0
    level: int = 0
    # How often each column was named first.
    blamed: dict[str, int] = field(default_factory=dict)
    announced: bool = False

    def add(self, alarms: _Alarms, start: int, stop: int) -> None:
        self.end_row, self.end_time = alarms.rows[stop - 1], alarms.times[stop - 1]
        self.alarms += stop - start
        self.peak = max(self.peak, *alarms.scores[start:stop])
        self.level = max(self.level, *alarms.levels[start:stop])
        self.blamed = dict(Counter(self.blamed) + Counter(filter(None, alarms.columns[start:stop])))


@dataclass
class Incidents:
    """Rows count from 1, across all runs that share a state."""

    gap: int = 10
    least_alarms: int = 1
    rows: int = 0
    announced: int = 0
    current: Incident | None = None

    def observe(self, results: Results, times_of: Callable[[Ints], list[str | None]]) -> list[Event]:
        """The events of the next rows. They do not depend on how the series is cut into blocks."""
        places = np.flatnonzero(results.status == Status.ANOMALY)
        alarms = _Alarms(
            (places + self.rows + 1).tolist(),
            times_of(places),
            results.scores[places].tolist(),
            results.levels[places].tolist(),
            _leading_columns(results, places),
        )
        starts = np.flatnonzero(np.diff(places, prepend=-np.inf) - 1 > self.gap).tolist()
        events = []
        for start, stop in pairwise([*starts, len(places)]):
            events += self._close_before(alarms.rows[start]) + self._add(alarms, start, stop)
        self.rows += len(results.status)
        return events + self._close_before(self.rows + 1)

    def close(self) -> list[Event]:
        incident, self.current = self.current, None
        return [self._event("close", incident)] if incident and incident.announced else []

    def _close_before(self, row: int) -> list[Event]:
        return self.close() if self.current and row - self.current.end_row - 1 > self.gap else []

    def _add(self, alarms: _Alarms, start: int, stop: int) -> list[Event]:
        """Take in alarms that belong together."""
        if self.current is None:
            self.current = Incident(alarms.rows[start], alarms.times[start], alarms.scores[start])
        incident, events = self.current, []
        # The opening tells only of the alarms up to the one that caused it.
        opening = start + max(self.least_alarms - incident.alarms, 1)
        if not incident.announced and opening <= stop:
            incident.add(alarms, start, opening)
            incident.announced, start = True, opening
            self.announced += 1
            events.append(self._event("open", incident))
        if start < stop:
            incident.add(alarms, start, stop)
        return events

    def _event(self, name: str, incident: Incident) -> Event:
        closed = name == "close"
        return {
            "event": name,
            "incident": self.announced,
            "start": incident.start_time or incident.start_row,
            "end": (incident.end_time or incident.end_row) if closed else None,
            "start_row": incident.start_row,
            "end_row": incident.end_row if closed else None,
            "alarms": incident.alarms,
            "peak": float(f"{incident.peak:.7g}"),
            "level": LEVELS[incident.level],
            "columns": [column for column, _ in Counter(incident.blamed).most_common(_COLUMNS_NAMED)],
        }


def _leading_columns(results: Results, places: Ints) -> list[str | None]:
    first = results.findings.unique("row", keep="first")
    column_of = dict(zip(first["row"].to_list(), first["column"].to_list(), strict=True))
    return list(map(column_of.get, places.tolist()))
