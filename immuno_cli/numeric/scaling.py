"""Column scales that a few wild values cannot spoil."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.numeric.arrays import Floats, Mask
from immuno_cli.stored import shaped, stored

# Scaled values stop here, so that 1e300 and infinity leave every score finite.
FARTHEST = 1e9
_WILD_GAP = 10
_MOST_WILD = 20
_LEAST_ROWS = 10


@stored("scaling")
@dataclass(frozen=True)
class Scaling:
    centre: Floats = shaped("width")
    spread: Floats = shaped("width")

    @classmethod
    def fit(cls, rows: Floats, method: str = "standard") -> "Scaling":
        if method == "none":
            return cls(np.zeros(rows.shape[1]), np.ones(rows.shape[1]))
        low, high = (rows.min(axis=0), rows.max(axis=0)) if method == "minmax" else _bulk(rows)
        extent = np.where(high > low, high - low, 1)
        if method == "minmax":
            return cls(low, extent)
        unit = (np.clip(rows, low, high) - low) / extent
        return cls(low + unit.mean(axis=0) * extent, np.where(high > low, unit.std(axis=0) * extent, 1))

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


def _bulk(rows: Floats) -> tuple[Floats, Floats]:
    """Each column's range, without the values that a wide gap parts from its middle 90%."""
    ordered = np.sort(rows, axis=0)
    tail = len(rows) // 20
    middle = ordered[-1 - tail] - ordered[tail]
    limit = np.where(middle > 0, _WILD_GAP * middle, np.inf)

    def edge(outwards: Floats) -> Floats:
        reached = np.logical_and.accumulate(np.abs(np.diff(outwards, axis=0)) <= limit, axis=0)
        return outwards[reached.sum(axis=0), np.arange(rows.shape[1])]

    return edge(ordered[tail::-1]), edge(ordered[-1 - tail :])


def wild_cells(values: Floats) -> Mask:
    """The few values that lie many times the range of all others away from them, such as a -9999."""
    wild = np.zeros(values.shape, bool)
    if len(values) < _LEAST_ROWS:
        return wild
    most = int(np.clip(len(values) // 100, 1, _MOST_WILD))
    lowest, highest = np.sort(values, axis=0)[: most + 1], -np.sort(-values, axis=0)[: most + 1]
    others = highest[-1] - lowest[-1]
    for count in range(1, most + 1):
        # Several far values may be real bursts, so they must be farther out than a lone one.
        limit = _WILD_GAP * others if count == 1 else 10 * _WILD_GAP * others
        # Among equal values only a lone, gross one is wild: a 1 in a column of 0s is a rare event.
        flat = 100 * np.maximum(np.abs(lowest[-1]), 1) if count == 1 else np.inf
        limit = np.where(others > 0, limit, flat)
        wild |= (values < lowest[count]) & (lowest[count] - lowest[count - 1] > limit)
        wild |= (values > highest[count]) & (highest[count - 1] - highest[count] > limit)
    return wild & ((~np.isnan(values)).sum(axis=0) >= _LEAST_ROWS * most)
