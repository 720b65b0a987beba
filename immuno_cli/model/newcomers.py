"""Under --adapt: the first readings of a group that has no model, and the level and spread that they show."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.model.rhythm import Rhythm
from immuno_cli.numeric.arrays import Floats, Mask, medians
from immuno_cli.numeric.scaling import Scaling
from immuno_cli.stored import shaped, stored

# Fewer rows show too little of a group, in training or after it.
LEAST_ROWS = 50
_SAMPLES = 256


@stored("newcomer")
@dataclass(frozen=True, eq=False)
class Newcomer:
    rows: int = 0
    samples: Floats | None = shaped("samples", "COLUMNS", finite=False, optional=True)
    # A rhythm of one slot: the same level and spread at all times.
    own: Rhythm | None = None

    def noting(self, readings: Floats, wanted: int) -> "Newcomer":
        stride = -(-wanted // _SAMPLES)
        new = readings[-self.rows % stride :: stride]
        return Newcomer(
            self.rows + len(readings), np.vstack([new[:0] if self.samples is None else self.samples, new])
        )

    def settled(self, categorical: Mask) -> "Newcomer":
        assert self.samples is not None
        own = level_and_spread(self.samples, categorical)
        return Newcomer(
            self.rows, own=Rhythm(0.0, 1.0, np.zeros(len(categorical)), own.centre[None], own.spread[None])
        )


def level_and_spread(readings: Floats, categorical: Mask) -> Scaling:
    """A few wild readings have no say."""
    readings = np.where(np.isfinite(readings), readings, np.nan)
    level = np.nan_to_num(medians(readings))
    filled = np.where(np.isnan(readings), level, readings)
    spread = Scaling.fit(np.clip(filled, *np.quantile(filled, [0.01, 0.99], axis=0, method="nearest"))).spread
    return Scaling(np.where(categorical, 0, level), np.where(categorical, 1, spread))
