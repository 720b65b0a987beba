"""What a run of detect is asked to do, and the counts that it ends with."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from immuno_cli.core.arrays import Ints
from immuno_cli.core.incidents import Incidents
from immuno_cli.core.model import Status
from immuno_cli.files.sources import STDIN
from immuno_cli.settings import Reading


@dataclass(frozen=True)
class Job:
    model_path: str
    paths: Sequence[str]
    reading: Reading
    rate: float | None
    form: str
    colour: bool
    threads: int
    output: str | None = None
    only_anomalies: bool = False
    state: str | None = None
    incidents: str | None = None
    incident_gap: int = Incidents.gap
    incident_min_alarms: int = Incidents.least_alarms
    metrics_file: str | None = None

    @property
    def live(self) -> bool:
        """Whether an input is a pipe, which may never end."""
        return any(
            path == STDIN or Path(path).is_fifo() or Path(path).is_char_device() for path in self.paths
        )


@dataclass(frozen=True)
class Totals:
    """How many rows had each status."""

    normal: int = 0
    anomalies: int = 0
    warm_up: int = 0
    invalid: int = 0

    @classmethod
    def of(cls, status: Ints) -> "Totals":
        return cls(*np.bincount(status, minlength=len(Status)).tolist())

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def rows(self) -> int:
        return sum(astuple(self))

    @property
    def judged(self) -> int:
        return self.normal + self.anomalies
