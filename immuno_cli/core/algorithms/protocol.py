"""What every algorithm takes and gives."""

from dataclasses import dataclass
from typing import Protocol

from immuno_cli.core.arrays import Floats

# Published verdicts treat a point this close to a detector's edge as normal, so rounding raises no alarm.
ROUNDING = 1e-6


class Repertoire(Protocol):
    """A fitted set of detectors: a frozen dataclass of arrays, so that it can be stored as it is."""

    def __len__(self) -> int:
        """The number of detectors."""

    def score(self, points: Floats) -> Floats:
        """One row a point and one column a view of it; higher is stranger."""


@dataclass(frozen=True)
class Generation:
    """How placing detectors ended."""

    stop: str = "clustering finished"
    coverage: float | None = None


@dataclass(frozen=True)
class SelfSet:
    """The normal points to learn from."""

    points: Floats
    columns: int
    # Window summaries arrive whitened and weighted, and an algorithm must not scale them again.
    summarised: bool
