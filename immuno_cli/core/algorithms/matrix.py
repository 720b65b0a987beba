"""Matrix negative selection: each detector is a ring that holds self, and a point off any ring is strange."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from immuno_cli.core.algorithms.distances import euclidean, relative, tiles
from immuno_cli.core.algorithms.generation import draw_candidates, generate, metric_for
from immuno_cli.core.algorithms.protocol import ROUNDING, Generation, SelfSet
from immuno_cli.core.arrays import Floats, Rng, at_most, shaped
from immuno_cli.core.covariance import Covariance
from immuno_cli.settings import Settings

_MOST_ROWS = 5_000


@dataclass(frozen=True)
class Rings:
    metric: Covariance
    centres: Floats = shaped("count", "FEATURES")
    inner: Floats = shaped("count")
    outer: Floats = shaped("count")
    # The number of data columns under the paper's distance; 0 under the Euclidean one.
    relative_columns: int

    def __len__(self) -> int:
        return len(self.centres)

    def score(self, points: Floats) -> Floats:
        """How far each point lies off its worst ring, in ring widths; negative within all of them."""
        points = self.metric.whiten(points)
        middles, widths = (
            (self.inner + self.outer)[:, None] / 2,
            (self.outer - self.inner)[:, None] + 2 * ROUNDING,
        )
        worst = np.empty(len(points))
        for tile in tiles(len(points), len(self)):
            off = _distances(self.centres, points[tile], self.relative_columns)
            off -= middles
            off /= widths
            worst[tile] = np.abs(off, out=off).max(axis=0)
        return worst[:, None] - 0.5


def _distances(points: Floats, others: Floats, relative_columns: int) -> Floats:
    return relative(points, others, relative_columns) if relative_columns else euclidean(points, others)


def fit(self_set: SelfSet, settings: Settings, rng: Rng) -> tuple[Rings, Generation]:
    metric = metric_for(self_set, settings)
    points = metric.whiten(
        self_set.points if settings.published else at_most(_MOST_ROWS, self_set.points, rng)
    )
    relative_columns = self_set.columns if settings.distance == "relative" else 0
    distances = partial(_distances, relative_columns=relative_columns)

    def radii_of(candidates: Floats) -> Floats:
        closest = [
            distances(candidates, points[tile]).min(axis=1) for tile in tiles(len(points), len(candidates))
        ]
        return np.min(closest, axis=0) - (settings.self_radius or 0.0)

    centres, _, generation = generate(
        lambda: draw_candidates(points, settings, rng), radii_of, distances, settings
    )
    # Outside the published form a ring may leave out 1% on each side, so no single row sets its edge.
    spare = 0.0 if settings.published else 0.01
    edges = [
        np.quantile(distances(centres[tile], points), [spare, 1 - spare], axis=1)
        for tile in tiles(len(centres), len(points))
    ]
    inner, outer = np.hstack(edges)
    return Rings(metric, centres, inner, outer, relative_columns), generation
