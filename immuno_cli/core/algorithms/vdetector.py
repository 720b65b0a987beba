"""V-detector: spheres fill the space between the normal rows, and a point inside one is strange."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.core.algorithms.distances import euclidean, nearest, nearest_distance
from immuno_cli.core.algorithms.generation import draw_candidates, generate, metric_for
from immuno_cli.core.algorithms.protocol import ROUNDING, Generation, SelfSet
from immuno_cli.core.arrays import Floats, Rng, at_most, shaped
from immuno_cli.core.covariance import Covariance
from immuno_cli.settings import Settings

_MOST_ROWS = 10_000


@dataclass(frozen=True)
class NonSelfSpheres:
    metric: Covariance
    centres: Floats = shaped("count", "FEATURES")
    radii: Floats = shaped("count")
    # One inside-out detector, for all that lies beyond the others. The published form has none.
    horizon: Floats = shaped("horizons", "FEATURES")

    def __len__(self) -> int:
        return len(self.centres)

    def score(self, points: Floats) -> Floats:
        """How deep each point lies in its detector; negative outside all of them."""
        points = self.metric.whiten(points)
        # (d² - r²) / 2r is close to d - r near the edge, and one matrix product finds its least.
        widths = 2 * np.maximum(self.radii, ROUNDING)
        winners, squares = nearest(points, self.centres, -(self.radii**2), 1 / widths)
        depth = (self.radii[winners] ** 2 - squares) / widths[winners] - ROUNDING
        if not len(self.horizon):
            return depth[:, None]
        return np.column_stack(
            [
                np.maximum(depth, -0 * np.median(self.radii)),
                nearest_distance(points, self.horizon),
            ]
        )


def fit(self_set: SelfSet, settings: Settings, rng: Rng) -> tuple[NonSelfSpheres, Generation]:
    metric = metric_for(self_set, settings)
    points = metric.whiten(
        self_set.points if settings.published else at_most(_MOST_ROWS, self_set.points, rng)
    )
    self_radius = settings.self_radius or 0.0

    def radii_of(candidates: Floats) -> Floats:
        room = nearest_distance(candidates, points) - self_radius
        if settings.radius_rule == "fixed":
            return np.where(room >= settings.detector_radius, settings.detector_radius, -1.0)
        if settings.radius_rule == "boundary-aware":
            return np.where(room >= 0, room + self_radius, -1.0)
        return room

    centres, radii, generation = generate(
        lambda: draw_candidates(points, settings, rng), radii_of, euclidean, settings
    )
    horizon = points[:0] if settings.published else points.mean(axis=0, keepdims=True)
    return NonSelfSpheres(metric, centres, radii, horizon), generation
