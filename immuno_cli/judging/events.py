"""An incident, and the events that tell of it."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from immuno_cli.model.cuts import LEVELS
from immuno_cli.model.excursions import Excursions
from immuno_cli.model.hindsight import Hindsight
from immuno_cli.model.kinds import UNKNOWN
from immuno_cli.stored import stored

_COLUMNS_NAMED = 3
CAUSE_FIELDS = ("column", "problem", "observed", "expected", "text")


@stored("account")
@dataclass(frozen=True)
class Account:
    """Why, in words and in parts."""

    reason: str
    causes: tuple[dict[str, Any], ...] = ()
    problem: str | None = None
    kind: str | None = None


@stored("incident")
@dataclass
class Incident:
    start_row: int
    start_time: str | None
    # None for missing data, which has no score.
    peak: float | None = None
    end_row: int = 0
    end_time: str | None = None
    alarms: int = 0
    level: int = 0
    # How often each column was named first.
    blamed: dict[str, int] = field(default_factory=dict)
    # None until it is announced.
    number: int | None = None
    at_peak: Account | None = None
    # The sum of the scores above the threshold, by which a short spike and a long drift both outrank a blip.
    excess: float = 0.0
    # Whether it has lasted long enough to be a level graver than its rows.
    long: bool = False
    group: str | None = None
    peak_row: int = 0
    # How many of its rows resembled each taught fault, or none. None for an untaught model.
    kinds: dict[str, int] | None = None

    @property
    def kind(self) -> str | None:
        """That of most of its rows. A tie goes to a taught one."""
        counts = self.kinds or {}
        return max(sorted(counts), key=lambda kind: (counts[kind], kind != UNKNOWN), default=None)

    @property
    def gravity(self) -> tuple[int, float]:
        """What incidents are ranked by. The level comes first, as missing data has one but no score."""
        return self.level + self.long, self.excess

    @property
    def grade(self) -> str:
        return LEVELS[min(self.level + self.long, len(LEVELS) - 1)]


@stored("watch")
@dataclass
class Watch:
    """What incidents need to know of one series."""

    # Its own rows so far, and those of them that were the first and the last alarm of the current run.
    rows: int = 0
    first_alarm: int = 0
    last_alarm: int = 0
    current: Incident | None = None
    # The most alarms of an incident that has ended.
    longest: int = 0
    # While no rows come.
    silence: Incident | None = None
    # Of its last row: the number in the whole input, and the time as written.
    last_row: int = 0
    last_time: str | None = None
    last_score: float | None = None
    # In a fleet: the time of that row, and how much of the fleet's time had passed by then.
    last_seconds: float | None = None
    seen_at: int = 0
    # None until it has seen more than the model's own has.
    excursions: Excursions | Hindsight | None = None

    @property
    def open(self) -> list[Incident]:
        return [incident for incident in (self.current, self.silence) if incident and incident.number]


@dataclass(frozen=True)
class Event:
    name: str
    # The row whose arrival raised it.
    row: int
    # As it stood then.
    incident: Incident
    account: Account | None
    ended: str | None = None

    def turned(self) -> "Event":
        start, end = self.incident.start_time, self.incident.end_time
        return replace(self, incident=replace(self.incident, start_time=end, end_time=start))

    def fields(self) -> dict[str, Any]:
        incident, closed, account = self.incident, self.name == "close", self.account
        return {
            "event": self.name,
            "incident": incident.number,
            "start": incident.start_time or incident.start_row,
            "end": (incident.end_time or incident.end_row) if closed else None,
            "start_row": incident.start_row,
            "end_row": incident.end_row if closed else None,
            "alarms": incident.alarms,
            "peak": None if incident.peak is None else float(f"{incident.peak:.7g}"),
            "level": incident.grade,
            "columns": [column for column, _ in Counter(incident.blamed).most_common(_COLUMNS_NAMED)],
            "row": self.row,
            "reason": account and account.reason,
            "causes": list(account.causes) if account else [],
            "problem": account and account.problem,
            "group": incident.group,
            # An update tells of the row that made things worse, which may be another fault on top.
            "kind": (account and self.name == "update" and account.kind) or incident.kind,
            "ended": self.ended,
        }


class Announcements:
    """The events of a block.

    Series are dealt with one by one, yet incidents are numbered in the order of rows.
    """

    def __init__(self) -> None:
        self._events: list[Event] = []
        self._opened: list[Incident] = []

    def tell(self, row: int, incident: Incident, account: Account | None) -> None:
        """That it has opened, or else grown worse."""
        name = "update" if incident.number else "open"
        if not incident.number:
            self._opened.append(incident)
            incident.number = -len(self._opened)
        self._events.append(Event(name, row, replace(incident), account))

    def close(self, row: int, incident: Incident, account: Account | None, ended: str) -> None:
        self._events.append(Event("close", row, replace(incident), account, ended))

    def in_order(self, announced: int) -> list[Event]:
        """Numbered on from so many earlier incidents."""
        events = sorted(self._events, key=lambda event: (event.row, event.incident.group or ""))
        opened = [event.incident.number for event in events if event.name == "open"]
        numbers: dict[int | None, int] = {draft: announced + 1 + index for index, draft in enumerate(opened)}
        for incident in [*self._opened, *(event.incident for event in events)]:
            incident.number = numbers.get(incident.number, incident.number)
        return events
