"""How each group of a fleet fared: in all, and against time."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from immuno_cli.columns.table import Table
from immuno_cli.judging.events import Event, Incident
from immuno_cli.judging.results import Results
from immuno_cli.model.cuts import LEVELS
from immuno_cli.model.model import Status
from immuno_cli.numeric.arrays import Floats, Ints
from immuno_cli.report.gathering.clock import Clock
from immuno_cli.report.gathering.envelope import Buckets

_BUCKETS = 256


class Condition(IntEnum):
    """Of a group in a stretch of time. The worst counts."""

    NO_ROWS = 0
    QUIET = 1
    ALARM = 2
    # In an incident of this level.
    LOW = 3
    MEDIUM = 4
    HIGH = 5


@dataclass(slots=True)
class Tally:
    name: str
    # Its line among the conditions.
    line: int
    rows: int = 0
    alarms: int = 0
    incidents: int = 0
    excess: float = 0.0
    gravest: Incident | None = None

    @property
    def trouble(self) -> tuple[int, float, float]:
        level = self.gravest.gravity[0] if self.gravest else -1
        return level, self.excess, self.alarms / max(self.rows, 1)


class GroupLog:
    def __init__(self, clock: Clock) -> None:
        self._clock, self.buckets = clock, Buckets(_BUCKETS)
        self.tallies: dict[str, Tally] = {}
        # One line a group, and one column a bucket.
        self.conditions = np.zeros((0, 0), np.int8)

    def ranked(self) -> list[Tally]:
        """The most troubled first."""
        by_name = sorted(self.tallies.values(), key=lambda tally: tally.name)
        return sorted(by_name, key=lambda tally: tally.trouble, reverse=True)

    def add(self, results: Results[Table], positions: Floats) -> None:
        lines, alarms = np.full(len(positions), -1), results.status == Status.ANOMALY
        for part in results.parts:
            tally = self._tally(part.group or "")
            tally.rows += len(part.places)
            tally.alarms += int(alarms[part.places].sum())
            lines[part.places] = tally.line
        placed = (lines >= 0) & ~np.isnan(positions)
        moved, buckets = self.buckets.admit(positions[placed])
        self._make_room(moved)
        found = np.where(alarms[placed], Condition.ALARM, Condition.QUIET).astype(np.int8)
        np.maximum.at(self.conditions, (lines[placed], buckets), found)

    def add_events(self, events: Sequence[Event]) -> None:
        closed = [event.incident for event in events if event.name == "close" and event.incident.number]
        for incident, span in zip(closed, self._clock.spans(closed), strict=True):
            if incident.group is None:
                continue
            tally = self._tally(incident.group)
            tally.incidents += 1
            tally.excess += incident.excess
            tally.gravest = max(tally.gravest or incident, incident, key=lambda one: one.gravity)
            # Missing data has no alarms, and shows as a hole.
            if incident.alarms and not np.isnan(span).any():
                first, last = self.buckets.holding(span)
                cells = self.conditions[tally.line, max(first, 0) : last + 1]
                has_rows = cells > Condition.NO_ROWS
                cells[has_rows] = cells[has_rows].clip(Condition.LOW + LEVELS.index(incident.grade))
        self._make_room(np.arange(len(self.buckets.starts)))

    def _tally(self, group: str) -> Tally:
        if group not in self.tallies:
            self.tallies[group] = Tally(group, len(self.tallies))
        return self.tallies[group]

    def _make_room(self, moved: Ints) -> None:
        """For new groups and buckets. `moved` has the new place of each earlier bucket."""
        shape, earlier = (len(self.tallies), len(self.buckets.starts)), self.conditions
        if shape != earlier.shape or (moved != np.arange(len(moved))).any():
            self.conditions = np.zeros(shape, np.int8)
            if len(firsts := np.flatnonzero(np.diff(moved, prepend=-1))):
                self.conditions[: len(earlier), moved[firsts]] = np.maximum.reduceat(earlier, firsts, axis=1)
