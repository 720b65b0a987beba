"""Alarms grouped into incidents, each announced once when it opens and once when it closes."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from immuno_cli.columns.table import Table, row_times
from immuno_cli.judging.results import Results
from immuno_cli.model.cuts import LEVELS
from immuno_cli.model.model import Model
from immuno_cli.stored import stored

_COLUMNS_NAMED = 3


@dataclass(frozen=True)
class IncidentRule:
    # The most quiet rows between two alarms of one incident.
    gap: int = 10
    least_alarms: int = 1


@dataclass(frozen=True)
class _Alarms:
    """The alarms of one block of rows."""

    rows: list[int]
    times: list[str | None]
    scores: list[float]
    levels: list[int]
    reasons: list[str]
    # The column that each reason names first.
    columns: list[str]
    threshold: float


@stored("incident")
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
    # At the peak.
    reason: str | None = None
    # The sum of the scores above the threshold, by which a short spike and a long drift both outrank a blip.
    excess: float = 0.0

    def add(self, alarms: _Alarms, start: int, stop: int) -> None:
        scores = alarms.scores[start:stop]
        self.end_row, self.end_time = alarms.rows[stop - 1], alarms.times[stop - 1]
        if max(scores) > self.peak or self.reason is None:
            self.reason = alarms.reasons[start + scores.index(max(scores))]
        self.alarms += len(scores)
        self.peak = max(self.peak, *scores)
        self.excess += sum(scores) - len(scores) * alarms.threshold
        self.level = max(self.level, *alarms.levels[start:stop])
        self.blamed = dict(Counter(self.blamed) + Counter(alarms.columns[start:stop]))


@dataclass(frozen=True)
class Event:
    name: str
    number: int
    # As it stood then.
    incident: Incident

    def fields(self) -> dict[str, Any]:
        incident, closed = self.incident, self.name == "close"
        return {
            "event": self.name,
            "incident": self.number,
            "start": incident.start_time or incident.start_row,
            "end": (incident.end_time or incident.end_row) if closed else None,
            "start_row": incident.start_row,
            "end_row": incident.end_row if closed else None,
            "alarms": incident.alarms,
            "peak": float(f"{incident.peak:.7g}"),
            "level": LEVELS[incident.level],
            "columns": [column for column, _ in Counter(incident.blamed).most_common(_COLUMNS_NAMED)],
        }


@stored("incidents")
@dataclass
class Incidents:
    """Rows count from 1, across all runs that share a state."""

    rows: int = 0
    announced: int = 0
    current: Incident | None = None

    def observe(self, model: Model, results: Results[Table], rule: IncidentRule) -> list[Event]:
        """The events of the next rows. They do not depend on how the series is cut into blocks."""
        places = results.alarms
        alarms = _Alarms(
            (places + self.rows + 1).tolist(),
            row_times(results.table, model.schema, places),
            results.scores[places].tolist(),
            results.levels[places].tolist(),
            results.reasons.gather(places).to_list(),
            results.leading_columns.to_list(),
            model.threshold,
        )
        starts = np.flatnonzero(np.diff(places, prepend=-np.inf) - 1 > rule.gap).tolist()
        events = []
        for start, stop in pairwise([*starts, len(places)]):
            events += self._close_before(alarms.rows[start], rule) + self._add(alarms, start, stop, rule)
        self.rows += len(results.status)
        return events + self._close_before(self.rows + 1, rule)

    def closing(self) -> list[Event]:
        """What would be announced if the input ended here."""
        return (
            [Event("close", self.announced, self.current)] if self.current and self.current.announced else []
        )

    def _close_before(self, row: int, rule: IncidentRule) -> list[Event]:
        if not self.current or row - self.current.end_row - 1 <= rule.gap:
            return []
        events, self.current = self.closing(), None
        return events

    def _add(self, alarms: _Alarms, start: int, stop: int, rule: IncidentRule) -> list[Event]:
        """Take in alarms that belong together."""
        if self.current is None:
            self.current = Incident(alarms.rows[start], alarms.times[start], alarms.scores[start])
        incident, events = self.current, []
        # The opening tells only of the alarms up to the one that caused it.
        opening = start + max(rule.least_alarms - incident.alarms, 1)
        if not incident.announced and opening <= stop:
            incident.add(alarms, start, opening)
            incident.announced, start = True, opening
            self.announced += 1
            events.append(Event("open", self.announced, replace(incident)))
        if start < stop:
            incident.add(alarms, start, stop)
        return events
