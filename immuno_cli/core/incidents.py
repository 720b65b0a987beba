"""Alarms grouped into incidents, each announced once when it opens and once when it closes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from immuno_cli.core.arrays import Ints
from immuno_cli.core.judging import Results
from immuno_cli.core.model import LEVELS, Status

Event = dict[str, Any]


@dataclass
class Incident:
    start_row: int
    start_time: str | None
    end_row: int = 0
    end_time: str | None = None
    alarms: int = 0
    peak: float = 0.0
    level: int = 0
    # How often each column was named first.
    blamed: dict[str, int] = field(default_factory=dict)


@dataclass
class Incidents:
    """Rows count from 1, across all runs that share a state."""

    gap: int = 10
    least_alarms: int = 1
    rows: int = 0
    announced: int = 0
    current: Incident | None = None

    def observe(self, results: Results, times_of: Callable[[Ints], list[str | None]]) -> list[Event]:
        events = []
        alarms = np.flatnonzero(results.status == Status.ANOMALY)
        leading = (
            results.findings.unique("row", keep="first")
            .filter(pl.col("row").is_in(alarms))
            .sort("row")["column"]
        )
        rows, peaks, levels = (
            (alarms + self.rows + 1).tolist(),
            results.scores[alarms].tolist(),
            results.levels[alarms].tolist(),
        )
        for row, time, score, level, column in zip(
            rows, times_of(alarms), peaks, levels, leading, strict=True
        ):
            events += self._close_before(row)
            incident = self.current = self.current or Incident(row, time, peak=score)
            incident.end_row, incident.end_time, incident.alarms = row, time, incident.alarms + 1
            incident.peak, incident.level = max(incident.peak, score), max(incident.level, level)
            incident.blamed[column] = incident.blamed.get(column, 0) + 1
            if incident.alarms == self.least_alarms:
                self.announced += 1
                events.append(self._event("open", incident))
        self.rows += len(results.status)
        return events + self._close_before(self.rows + 1)

    def close(self) -> list[Event]:
        incident, self.current = self.current, None
        return [self._event("close", incident)] if incident and incident.alarms >= self.least_alarms else []

    def _close_before(self, row: int) -> list[Event]:
        return self.close() if self.current and row - self.current.end_row - 1 > self.gap else []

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
            "columns": [column for column, _ in Counter(incident.blamed).most_common(3)],
        }
