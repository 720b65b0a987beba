"""What every algorithm takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from enum import Enum, auto
from typing import Any, Protocol

import numpy as np

from immuno_cli.numeric.arrays import Floats, Mask, Rng, at_most

# Published verdicts treat a point this close to a detector's edge as normal, so rounding raises no alarm.
# Frozen by the model format.
ROUNDING = 1e-6
_DOUBTFUL_SHARE = 0.03


class Repertoire(Protocol):
    """A fitted set of detectors: a frozen dataclass of arrays, so that it can be stored as it is."""

    def __len__(self) -> int:
        """The number of detectors."""

    def score(self, points: Floats) -> Floats:
        """One row a point and one column a view of it; higher is stranger."""


class Stop(Enum):
    CLUSTERED = auto()
    KEPT_ALL = auto()
    COVERED = auto()
    FULL = auto()
    NO_CANDIDATES = auto()


@dataclass(frozen=True)
class Generation:
    """How placing detectors ended."""

    stop: Stop = Stop.CLUSTERED
    coverage: float | None = None


@dataclass(frozen=True, eq=False)
class SelfSet:
    """The normal points to learn from."""

    points: Floats
    columns: int
    # Window summaries arrive whitened and weighted, and an algorithm must not scale them again.
    summarised: bool
    # How far each point lies from the bulk of the training rows; all 0 if they were not screened.
    strangeness: Floats
    # False if nobody has looked for faults among them.
    vetted: bool = True
    # The features that are categories.
    categorical: Mask | bool = False

    def doubtful(self, share: float = _DOUBTFUL_SHARE) -> Mask:
        """The points most likely to be faults."""
        return self.strangeness > np.quantile(self.strangeness, 1 - share, method="higher")

    def at_most(self, count: int, rng: Rng) -> "SelfSet":
        rows = at_most(count, np.arange(len(self.points)), rng)
        return replace(self, points=self.points[rows], strangeness=self.strangeness[rows])


@dataclass(frozen=True)
class Options:
    """The settings that an algorithm takes. Each field is filled from the setting of its name."""

    max_detectors: int

    def idle(self) -> set[str]:
        """The fields that the values of the others leave without effect."""
        return set()

    def read(self) -> set[str]:
        return {item.name for item in fields(self)} - self.idle()


Fit = Callable[[SelfSet, Any, Rng], tuple[Repertoire, Generation]]


@dataclass(frozen=True)
class Algorithm:
    options: type[Options]
    fit: Fit
    fit_published: Fit
    least_window: int = 1
    # As published, positive selection alarms beyond the self radius, and negative selection above 0.
    positive: bool = False
