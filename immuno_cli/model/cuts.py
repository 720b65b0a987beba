"""Where scores turn into anomalies, and anomalies into levels."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.model.calibration import Calibration
from immuno_cli.numeric.arrays import Floats
from immuno_cli.stored import stored

LEVELS = ("low", "medium", "high")
# Times the threshold's distance from the median normal score. Frozen by the model format.
_LEVEL_CUTS = (2, 5)


@stored("rate-cut")
@dataclass(frozen=True)
class RateCut:
    """At the score that this share of held-out normal rows pass."""

    rate: float

    def threshold(self, calibration: Calibration) -> float:
        return calibration.threshold(self.rate)

    def level_starts(self, calibration: Calibration) -> Floats:
        return _usual_starts(self.threshold(calibration), calibration.median)


@stored("fixed-cut")
@dataclass(frozen=True)
class FixedCut:
    """The published verdict."""

    score: float
    # Where medium and high start, if the user has said so.
    levels: tuple[float, ...] | None = None

    def threshold(self, calibration: Calibration) -> float:
        return self.score

    def level_starts(self, calibration: Calibration) -> Floats:
        return _usual_starts(self.score, calibration.median) if self.levels is None else np.array(self.levels)


def _usual_starts(threshold: float, median: float) -> Floats:
    return median + np.array(_LEVEL_CUTS) * (threshold - median if threshold > median else 1)
