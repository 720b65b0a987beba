"""Column scales."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.numeric.arrays import Floats, by_column, squared_norms
from immuno_cli.stored import shaped, stored

# Scaled values stop here, so that 1e300 and infinity leave every score finite.
FARTHEST = 1e9
# In deviations. Estimates of spread stop here, so that one wild reading cannot decide them.
WILD = 30
# A constant has no spread, so this share of its size stands in.
_CONSTANT_SPREAD = 0.1


@stored("scaling")
@dataclass(frozen=True, eq=False)
class Scaling:
    centre: Floats = shaped("width")
    spread: Floats = shaped("width")

    @classmethod
    def fit(cls, rows: Floats, method: str = "standard") -> "Scaling":
        if method == "none":
            return cls(np.zeros(rows.shape[1]), np.ones(rows.shape[1]))
        rows = by_column(rows)
        low, high = rows.min(axis=0), rows.max(axis=0)
        extent = np.where(high > low, high - low, 1)
        if method == "minmax":
            return cls(low, extent)
        unit, constant = rows - low, np.where(low == 0, 1, _CONSTANT_SPREAD * np.abs(low))
        unit /= extent
        unit -= (mean := unit.mean(axis=0))
        deviation = np.sqrt(squared_norms(unit.T) / len(unit))
        return cls(low + mean * extent, np.where(high > low, deviation * extent, constant))

    def apply(self, rows: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled = rows - self.centre
            scaled /= self.spread
        return np.clip(scaled, -FARTHEST, FARTHEST, out=scaled)

    def undo(self, scaled: Floats) -> Floats:
        return scaled * self.spread + self.centre


def standardised(values: Floats) -> Floats:
    """Z-scores, with missing cells at the median and no far ones."""
    numbers = np.ma.masked_invalid(values)
    filled = np.where(numbers.mask, np.ma.median(numbers, axis=0).filled(0), numbers.data)
    return np.clip(Scaling.fit(filled).apply(filled), -10, 10)
