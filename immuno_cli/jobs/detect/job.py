"""What a run of detect is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from immuno_cli.columns.pivot import Labels
from immuno_cli.judging.walk import IncidentRule
from immuno_cli.reading.sources import STDIN
from immuno_cli.settings import Lasting, Reading


@dataclass(frozen=True)
class Job:
    model_path: str
    paths: Sequence[str]
    reading: Reading
    threads: int
    # How rows are written; None if they are not.
    form: str | None = None
    colour: bool = False
    output: str | None = None
    only_anomalies: bool = False
    state: str | None = None
    incidents: str | None = None
    incident_gap: int = IncidentRule.gap
    incident_min_alarms: int | None = IncidentRule.least_alarms
    metrics_file: str | None = None
    fail_on_incident: bool = False
    adapt: Lasting | None = None
    stale_after: float | None = None
    # Those that --pivot is to keep.
    labels: Labels | None = None
    # Whether an incident opens at its first alarm, which a scan can know.
    backdates: bool = False

    @property
    def incident_rule(self) -> IncidentRule:
        return IncidentRule(self.incident_gap, self.incident_min_alarms)

    @property
    def needs_incidents(self) -> bool:
        return bool(self.incidents or self.metrics_file or self.fail_on_incident)

    @property
    def live(self) -> bool:
        """Whether an input is a pipe, which may never end."""
        return any(
            path == STDIN or Path(path).is_fifo() or Path(path).is_char_device() for path in self.paths
        )
