"""V-detector: spheres fill the space between the normal rows, and a point inside one is strange."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.algorithms.generation import Placement, draw_candidates, generate, whitened_self
from immuno_cli.algorithms.protocol import ROUNDING, Generation, SelfSet
from immuno_cli.numeric.arrays import Floats, Rng, squared_norms
from immuno_cli.numeric.covariance import Covariance
from immuno_cli.numeric.distances import euclidean, nearest, nearest_distance
from immuno_cli.stored import shaped, stored

# Frozen by the model format.
_DEPTH_WEIGHT = 3


@dataclass(frozen=True, eq=False)
class NonSelfSpheres:
    metric: Covariance
    centres: Floats = shaped("count", "FEATURES")
    radii: Floats = shaped("count")

    def __len__(self) -> int:
        return len(self.centres)

    def depth(self, whitened: Floats) -> Floats:
        """How deep each point lies in its detector; negative outside all of them."""
        # (d² - r²) / 2r is close to d - r near the edge, and one matrix product finds its least.
        widths = 2 * np.maximum(self.radii, ROUNDING)
        winners, squares = nearest(whitened, self.centres, -(self.radii**2), 1 / widths)
        return (self.radii[winners] ** 2 - squares) / widths[winners] - ROUNDING


@stored("non-self-spheres-in-cube")
@dataclass(frozen=True, eq=False)
class SpheresInCube(NonSelfSpheres):
    """The published form, which knows only the unit cube. All beyond a self radius of it is non-self."""

    low: Floats = shaped("FEATURES")
    high: Floats = shaped("FEATURES")

    def score(self, points: Floats) -> Floats:
        beyond = np.sqrt(squared_norms(points - np.clip(points, self.low, self.high)))
        depth = self.depth(points)
        return np.where(beyond > 0, np.maximum(depth, beyond), depth)[:, None]


@stored("non-self-spheres-with-horizon")
@dataclass(frozen=True, eq=False)
class SpheresWithHorizon(NonSelfSpheres):
    """A few hundred spheres cannot fill a space of many dimensions, so an inside-out one takes the rest."""

    middle: Floats = shaped("FEATURES")

    def score(self, points: Floats) -> Floats:
        points = self.metric.whiten(points)
        outwards = np.sqrt(squared_norms(points - self.middle))
        return (outwards + _DEPTH_WEIGHT * np.maximum(self.depth(points), 0))[:, None]


@dataclass(frozen=True)
class SpherePlacement(Placement):
    radius_rule: str
    detector_radius: float

    def idle(self) -> set[str]:
        return super().idle() | (set() if self.radius_rule == "fixed" else {"detector_radius"})


def fit(self_set: SelfSet, options: SpherePlacement, rng: Rng) -> tuple[SpheresWithHorizon, Generation]:
    metric, points = whitened_self(self_set, rng)
    centres, radii, generation = _place(points, options, rng)
    return SpheresWithHorizon(metric, centres, radii, points.mean(axis=0)), generation


def fit_published(self_set: SelfSet, options: SpherePlacement, rng: Rng) -> tuple[SpheresInCube, Generation]:
    points, margin = self_set.points, options.self_radius or 0.0
    centres, radii, generation = _place(points, options, rng)
    low, high = np.minimum(points.min(axis=0), 0) - margin, np.maximum(points.max(axis=0), 1) + margin
    return SpheresInCube(Covariance.identity(len(low)), centres, radii, low, high), generation


def _place(points: Floats, options: SpherePlacement, rng: Rng) -> tuple[Floats, Floats, Generation]:
    self_radius = options.self_radius or 0.0

    def radii_of(candidates: Floats) -> Floats:
        room = nearest_distance(candidates, points) - self_radius
        if options.radius_rule == "fixed":
            return np.where(room >= options.detector_radius, options.detector_radius, -1.0)
        if options.radius_rule == "boundary-aware":
            return np.where(room >= 0, room + self_radius, -1.0)
        return room

    return generate(lambda: draw_candidates(points, options, rng), radii_of, euclidean, options)
