"""One scale for figures of any kind: −log of the share of normal rows that reach them."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.numeric.arrays import Floats
from immuno_cli.stored import shaped, stored

_KNOTS = 128
_TAIL_SHARE, _LEAST_TAIL = 0.05, 5


@stored("surprise")
@dataclass(frozen=True, eq=False)
class Surprise:
    # How much further a figure in the tail lies when it is e times as rare.
    tail: float
    # In rising order. A figure that many rows have comes several times.
    figures: Floats = shaped("knots")
    heights: Floats = shaped("knots")

    @classmethod
    def fit(cls, normal: Floats) -> "Surprise":
        ranked, count = np.sort(normal).astype(float), len(normal)
        # Ever closer towards the top, where verdicts are made.
        reaching = np.unique(np.geomspace(1, count, _KNOTS).round().astype(int))[::-1]
        top = ranked[-max(int(_TAIL_SHARE * count), _LEAST_TAIL) - 1 :]
        tail = max(np.median(top - top[0]) / np.log(2), 1e-3 * max(abs(top[0]), 1))
        return cls(float(tail), ranked[-reaching], np.log((count + 1) / reaching))

    def of(self, figures: Floats) -> Floats:
        """Past all normal rows it grows slowly, since they say little of what lies there."""
        beyond = np.maximum(figures - self.figures[-1], 0) / self.tail
        lowest = self.heights[self.figures.searchsorted(self.figures)]
        return np.interp(figures, self.figures, lowest) + np.log1p(beyond)

    def figure_at(self, heights: Floats) -> Floats:
        """The way back."""
        beyond = np.expm1(np.maximum(heights - self.heights[-1], 0)) * self.tail
        return np.interp(heights, self.heights, self.figures) + beyond
