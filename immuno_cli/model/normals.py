"""What a model keeps of its training rows, so that it can be taught faults without them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from immuno_cli.model.newcomers import level_and_spread
from immuno_cli.numeric.arrays import Floats, Ints, Mask, evenly
from immuno_cli.numeric.scaling import Scaling
from immuno_cli.stored import shaped, stored

# Enough to set a rate of 1% to within a quarter of itself. Wide tables and a fleet's groups keep fewer.
_MOST_ROWS, _MOST_CELLS, _LEAST_ROWS = 2_000, 500_000, 300
GROUP_ROWS = 500


@stored("normal-sample")
@dataclass(frozen=True, eq=False)
class NormalSample:
    # Each column's level and spread, by which a fault of one group is carried over to another.
    columns: Scaling
    # Held-out points in the order of their rows, and the scores that they got.
    points: Floats = shaped("rows", "FEATURES")
    scores: Floats = shaped("rows")

    @classmethod
    def of(
        cls, values: Floats, categorical: Mask, rows: Ints, points: Floats, scores: Floats
    ) -> "NormalSample":
        """`points` and `scores` are those of the held-out `rows`."""
        most = int(np.clip(_MOST_CELLS // points.shape[1], _LEAST_ROWS, _MOST_ROWS))
        kept = np.argsort(rows)[evenly(most, len(rows))]
        return cls(
            level_and_spread(values[rows[kept]], categorical),
            points[kept],
            scores[kept].astype(np.float32),
        )

    @cached_property
    def centre(self) -> Floats:
        return self.points.mean(axis=0, dtype=float)

    def thinned(self, most: int) -> "NormalSample":
        kept = evenly(most, len(self.scores))
        return replace(self, points=self.points[kept], scores=self.scores[kept])
