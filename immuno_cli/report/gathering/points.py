"""For a model of two columns: some of the rows, to draw on a plane."""

import numpy as np

from immuno_cli.numeric.arrays import Floats

_MOST_POINTS = 1_500


class PointSample:
    """A uniform sample of a stream of points: those that drew the lowest lots."""

    def __init__(self) -> None:
        self.points, self._lots = np.zeros((0, 2)), np.zeros(0)
        self._rng = np.random.default_rng(0)

    def add(self, points: Floats) -> None:
        lots = np.concatenate([self._lots, self._rng.random(len(points))])
        kept = np.argsort(lots)[:_MOST_POINTS]
        self.points, self._lots = np.vstack([self.points, points])[kept], lots[kept]
