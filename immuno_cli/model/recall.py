"""Memory detectors: they raise the scores of points that are like taught faults.

Three things speak for a fault: the usual score, lying nearer to examples than to normal points, and lying in
the direction of the examples. Their surprises are added, and the sum is put on the scale of the usual score.
Normal rows then score as they did, taken together, so thresholds, p-values and states all stay valid.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from immuno_cli.model.calibration import Calibration
from immuno_cli.model.normals import NormalSample
from immuno_cli.numeric.arrays import Floats, Ints, evenly, stretches_held_out
from immuno_cli.numeric.distances import nearest_distance, squared_distances, tiles
from immuno_cli.numeric.logistic import separating
from immuno_cli.numeric.scaling import Scaling
from immuno_cli.numeric.surprise import Surprise
from immuno_cli.stored import shaped, stored

_MOST_DETECTORS_EACH = 200
# Keeps a direction from resting on the chance features of a few examples.
_PENALTY = 0.03
# What a feature counts that tells no fault from normal, where the average one counts 1.
_LEAST_RELEVANCE = 0.2
_RANK_KNOTS = np.linspace(-3, 3, 25)
# The next three are frozen by the model format.
# A score falls at most as far as makes it this many times less rare, so untaught faults are still found.
_MOST_DOUBT = 4
# Past all normal rows surprises grow slowly, and a sure match would never pass for more than a mild anomaly.
_STRETCH = 4
# Keeps a point that is itself an example from dividing by zero.
_TINY = 1e-6


@stored("even-scale")
@dataclass(frozen=True, eq=False)
class EvenScale:
    """Draws far values in, and spreads crowded ones out by adding their rank as a normal quantile."""

    scaling: Scaling
    # No knots for window summaries, which come scaled and weighted.
    knots: Floats = shaped("FEATURES", "knots")
    ranks: Floats = shaped("FEATURES", "knots")

    @classmethod
    def fit(cls, normal: Floats, summarised: bool) -> "EvenScale":
        if summarised:
            return cls(Scaling.fit(normal, "none"), normal[:0].T, normal[:0].T)
        scaling, bell, count = Scaling.fit(normal), NormalDist(), len(normal)
        ranked = np.sort(scaling.apply(normal).T)
        knots = ranked[:, [int(bell.cdf(knot) * count) for knot in _RANK_KNOTS]]
        # Equal values share the rank in their middle.
        shares = [
            (column.searchsorted(own) + column.searchsorted(own, "right")) / (2 * count)
            for column, own in zip(ranked, knots, strict=True)
        ]
        return cls(scaling, knots, np.vectorize(bell.inv_cdf)(shares))

    def apply(self, points: Floats) -> Floats:
        # Normal points are stored in single precision, and equal values must stay equal.
        scaled = self.scaling.apply(points.astype(np.float32))
        even = np.arcsinh(scaled)
        if not self.knots.size:
            return even
        ranks = [np.interp(*column) for column in zip(scaled.T, self.knots, self.ranks, strict=True)]
        return (even + np.array(ranks).T) / 2


@stored("memory-detectors")
@dataclass(frozen=True, eq=False)
class Detectors:
    """All on the even scale."""

    relevance: Floats = shaped("FEATURES")
    # The examples, kind after kind, each times the relevance; and where each kind starts.
    centres: Floats = shaped("count", "FEATURES")
    starts: Ints = shaped("kinds", kind="i")
    # For each kind: how far a point lies towards it, in deviations of the normal points.
    directions: Floats = shaped("kinds", "FEATURES")
    offsets: Floats = shaped("kinds")

    @classmethod
    def fit(cls, normal: Floats, kinds: Sequence[Floats]) -> "Detectors":
        kinds = [examples[evenly(_MOST_DETECTORS_EACH, len(examples))] for examples in kinds]
        directions = np.array([separating(normal, examples, _PENALTY) for examples in kinds])
        sizes = np.abs(directions) + _TINY
        relevance = np.sqrt((sizes / sizes.mean(axis=1, keepdims=True)).mean(axis=0) + _LEAST_RELEVANCE)
        directions /= (normal @ directions.T).std(axis=0)[:, None] + _TINY
        centres = (np.vstack(kinds) * relevance).astype(np.float32)
        starts = np.cumsum([0, *map(len, kinds[:-1])])
        return cls(relevance, centres, starts, directions, directions @ normal.mean(axis=0))

    def views(self, points: Floats, normal: Floats) -> tuple[Floats, Floats]:
        """Each point's nearness, from 0 at a normal point to 1 at an example, and its direction."""
        weighted, pulls = points * self.relevance, np.empty(len(points))
        centres, counts = self.centres.astype(float), np.diff(self.starts, append=len(self.centres))
        for tile in tiles(len(points), *centres.shape):
            # Every example of a kind pulls, and the nearest most.
            each = 1 / (squared_distances(weighted[tile], centres) + _TINY)
            pulls[tile] = (np.add.reduceat(each, self.starts, axis=1) / counts).max(axis=1)
        to_normal = nearest_distance(weighted, normal * self.relevance) + np.sqrt(_TINY)
        towards = np.einsum("ij,kj->ik", points, self.directions) - self.offsets
        return to_normal / (to_normal + pulls**-0.5), towards.max(axis=1)


@stored("recall")
@dataclass(frozen=True, eq=False)
class Recall:
    scale: EvenScale
    detectors: Detectors
    # Of the usual score, of the two views, and of the sum of those three.
    usual: Surprise
    nearness: Surprise
    direction: Surprise
    together: Surprise
    normal: Floats = shaped("rows", "FEATURES")

    @classmethod
    def fit(
        cls,
        kinds: Sequence[Floats],
        sample: NormalSample,
        calibration: Calibration,
        window: int,
        summarised: bool,
    ) -> "Recall":
        """From the example points of each kind."""
        scale = EvenScale.fit(sample.points.astype(float), summarised)
        normal, kinds = scale.apply(sample.points), list(map(scale.apply, kinds))
        views = np.hstack(
            [
                Detectors.fit(normal[learned], kinds).views(normal[held], normal[learned])
                for learned, held in stretches_held_out(len(normal), min(window - 1, len(normal) // 5))
            ]
        )
        usual, nearness, direction = map(Surprise.fit, (calibration.held_out, *views))
        together = Surprise.fit(usual.of(sample.scores) + nearness.of(views[0]) + direction.of(views[1]))
        detectors = Detectors.fit(normal, kinds)
        return cls(scale, detectors, usual, nearness, direction, together, normal.astype(np.float32))

    def scores(self, points: Floats, usual: Floats) -> Floats:
        """In place of the usual scores of these points."""
        return self._joined(usual, *self.detectors.views(self.scale.apply(points), self._normal))

    def held_out_scores(self, examples: Floats, usual: Floats, window: int) -> Floats:
        """Of the examples of the one kind that was fitted, each by what the others teach."""
        scores, examples = usual.astype(float), self.scale.apply(examples)
        for learned, held in stretches_held_out(len(examples), window - 1):
            views = Detectors.fit(self._normal, [examples[learned]]).views(examples[held], self._normal)
            scores[held] = self._joined(usual[held], *views)
        return scores

    @cached_property
    def _normal(self) -> Floats:
        return self.normal.astype(float)

    def _joined(self, usual: Floats, nearness: Floats, direction: Floats) -> Floats:
        total = self.usual.of(usual) + self.nearness.of(nearness) + self.direction.of(direction)
        top = self.usual.figures[-1]
        least = self.usual.of(np.minimum(usual, top)) - np.log(_MOST_DOUBT)
        scores = self.usual.figure_at(np.maximum(self.together.of(total), least))
        # No threshold lies past all normal rows. There the usual score keeps its size, and is added to.
        return np.minimum(scores, top) + _STRETCH * np.maximum(scores - top, 0) + np.maximum(usual - top, 0)
