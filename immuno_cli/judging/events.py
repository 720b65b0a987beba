"""An incident, and the events that tell of it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from immuno_cli.model.cuts import LEVELS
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

    @property
    def grade(self) -> str:
        return LEVELS[min(self.level + self.long, len(LEVELS) - 1)]


@dataclass(frozen=True)
class Event:
    name: str
    # The row whose arrival raised it.
    row: int
    # As it stood then.
    incident: Incident
    account: Account | None
    ended: str | None = None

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
            "group": None,
            "kind": None,
            "ended": self.ended,
        }
