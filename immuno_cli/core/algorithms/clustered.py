"""Clustered positive selection: detectors describe self, and a point far from all of them is strange."""

from dataclasses import dataclass

import numpy as np

from immuno_cli import limits
from immuno_cli.core.algorithms import representatives
from immuno_cli.core.algorithms.clusters import k_means, suspects
from immuno_cli.core.algorithms.distances import nearest, squared_distances
from immuno_cli.core.algorithms.ellipsoids import Ellipsoids
from immuno_cli.core.algorithms.protocol import Generation, SelfSet
from immuno_cli.core.algorithms.ranks import RankScale
from immuno_cli.core.arrays import Floats, Rng, at_most, shaped
from immuno_cli.errors import ImmunoError
from immuno_cli.settings import Settings

_MOST_ROWS = 16_000
_MOST_ELLIPSOIDS = 32
_MOST_WINDOW_SPHERES = 32


@dataclass(frozen=True)
class Spheres:
    centres: Floats = shaped("count", "FEATURES")
    # Added to the squared distance: a sphere made of suspect rows vouches less for its neighbours.
    handicaps: Floats = shaped("count")

    def __len__(self) -> int:
        return len(self.centres)

    def score(self, points: Floats) -> Floats:
        winners, squares = nearest(points, self.centres, self.handicaps)
        return np.sqrt(squares + self.handicaps[winners])[:, None]


@dataclass(frozen=True)
class Shaped:
    """Two views: small spheres on ranks follow the detail, and ellipsoids follow the relations."""

    ranks: RankScale
    spheres: Spheres
    ellipsoids: Ellipsoids

    def __len__(self) -> int:
        return len(self.spheres) + len(self.ellipsoids.centres)

    def score(self, points: Floats) -> Floats:
        return np.column_stack(
            [self.spheres.score(self.ranks.apply(points)), self.ellipsoids.distance(points)]
        )


def fit(self_set: SelfSet, settings: Settings, rng: Rng) -> tuple[Spheres | Shaped, Generation]:
    points, most = self_set.points, settings.max_detectors
    if settings.representatives == "all":
        if len(points) > limits.DETECTORS:
            raise ImmunoError(f"--representatives all keeps at most {limits.DETECTORS:,} rows")
        return Spheres(points, np.zeros(len(points))), Generation("every row kept")
    points = at_most(max(_MOST_ROWS, 4 * most), points, rng)
    if settings.representatives == "shells":
        centres = representatives.from_shells(points, most, settings.clusters, rng)
    elif settings.representatives == "centroids":
        centres = representatives.nearest_to_centroids(points, most, rng)
    elif self_set.summarised or most == 1:
        centres, _ = k_means(points, min(most, _MOST_WINDOW_SPHERES), rng)
    else:
        return _fit_shaped(points, most, rng), Generation()
    return Spheres(centres, np.zeros(len(centres))), Generation()


def _fit_shaped(points: Floats, most: int, rng: Rng) -> Shaped:
    ranks = RankScale.fit(points)
    ranked = ranks.apply(points)
    suspect = suspects(ranked, rng)
    ellipsoids = Ellipsoids.fit(points[~suspect], min(_MOST_ELLIPSOIDS, most // 2), rng)
    centres, labels = k_means(ranked, most - len(ellipsoids.centres), rng, rounds=5)
    suspect_share = np.bincount(labels, suspect) / np.bincount(labels)
    return Shaped(
        ranks,
        Spheres(centres, 2 * _usual_squared_gap(centres) * suspect_share),
        ellipsoids,
    )


def _usual_squared_gap(centres: Floats) -> float:
    squares = np.sort(squared_distances(centres[:256], centres), axis=1)
    return float(np.median(squares[:, min(1, len(centres) - 1)]))
