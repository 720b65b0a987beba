"""Matrix negative selection: each detector is a ring that holds self, and a point off any ring is strange."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from immuno_cli.algorithms.generation import Placement, draw_candidates, generate, whitened_self
from immuno_cli.algorithms.protocol import ROUNDING, Generation, SelfSet
from immuno_cli.numeric.arrays import Floats, Rng
from immuno_cli.numeric.covariance import Covariance
from immuno_cli.numeric.distances import euclidean, relative, tiles
from immuno_cli.stored import shaped, stored


@stored("rings")
@dataclass(frozen=True, eq=False)
class Rings:
    metric: Covariance
    # The number of data columns under the paper's distance; 0 under the Euclidean one.
    relative_columns: int
    # As published, the worst ring decides. Otherwise all outer edges vote, which one odd ring cannot sway.
    votes: bool
    centres: Floats = shaped("count", "FEATURES")
    inner: Floats = shaped("count")
    outer: Floats = shaped("count")

    def __len__(self) -> int:
        return len(self.centres)

    def score(self, points: Floats) -> Floats:
        """How far each point lies off the rings, in ring widths; negative within all of them."""
        points = self.metric.whiten(points)
        inner, widths = self.inner[:, None] - ROUNDING, (self.outer - self.inner)[:, None] + 2 * ROUNDING
        scores = np.empty(len(points))
        for tile in tiles(len(points), len(self)):
            # 0 on a ring's inner edge and 1 on its outer one.
            across = _distances(self.centres, points[tile], self.relative_columns)
            across -= inner
            across /= widths
            in_hole = -across.min(axis=0)
            if self.votes:
                scores[tile] = across.mean(axis=0) - 1 + np.maximum(in_hole, 0)
            else:
                scores[tile] = np.maximum(across.max(axis=0) - 1, in_hole)
        return scores[:, None]


def _distances(points: Floats, others: Floats, relative_columns: int) -> Floats:
    return relative(points, others, relative_columns) if relative_columns else euclidean(points, others)


@dataclass(frozen=True)
class RingPlacement(Placement):
    distance: str


def fit(self_set: SelfSet, options: RingPlacement, rng: Rng) -> tuple[Rings, Generation]:
    metric, points = whitened_self(self_set, rng)
    rings, generation = fit_published(replace(self_set, points=points), options, rng)
    return replace(rings, metric=metric, votes=True), generation


def fit_published(self_set: SelfSet, options: RingPlacement, rng: Rng) -> tuple[Rings, Generation]:
    points, metric = self_set.points, Covariance.identity(self_set.points.shape[1])
    relative_columns = self_set.columns if options.distance == "relative" else 0
    distances = partial(_distances, relative_columns=relative_columns)

    def edges(centres: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest distance from each centre to self."""
        inner, outer = np.full(len(centres), np.inf), np.zeros(len(centres))
        for tile in tiles(len(points), len(centres)):
            found = distances(points[tile], centres)
            inner, outer = np.minimum(inner, found.min(axis=0)), np.maximum(outer, found.max(axis=0))
        return inner, outer

    centres, _, generation = generate(
        lambda: draw_candidates(points, options, rng),
        lambda candidates: edges(candidates)[0] - (options.self_radius or 0.0),
        distances,
        options,
    )
    return Rings(metric, relative_columns, False, centres, *edges(centres)), generation
