"""Clustered positive selection: detectors describe self, and a point far from all of them is strange."""

from dataclasses import dataclass

import numpy as np

from immuno_cli import limits
from immuno_cli.core.algorithms import representatives
from immuno_cli.core.algorithms.clusters import k_means, strangeness, suspects
from immuno_cli.core.algorithms.distances import nearest, squared_distances, tiles
from immuno_cli.core.algorithms.ellipsoids import Ellipsoids, best_fits
from immuno_cli.core.algorithms.protocol import Generation, SelfSet
from immuno_cli.core.algorithms.ranks import RankScale
from immuno_cli.core.arrays import Floats, Rng, at_most, shaped
from immuno_cli.errors import ImmunoError
from immuno_cli.settings import Settings

_WORST_SHARE = 0.005
_MOST_ROWS = 16_000
_MOST_ELLIPSOIDS = 24
_MOST_WINDOW_SPHERES = 128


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
    """Three views of a point. Small spheres on ranks follow the detail, and ellipsoids the relations."""

    ranks: RankScale
    spheres: Spheres
    # Of nearly all rows, and of all but the suspects: those may be faults, or the rare end of what is normal.
    lenient: Ellipsoids
    strict: Ellipsoids

    def __len__(self) -> int:
        return len(self.spheres) + len(self.lenient.centres) + len(self.strict.centres)

    def score(self, points: Floats) -> Floats:
        by_spheres = self.spheres.score(self.ranks.apply(points))
        return np.vstack([by_spheres.T, best_fits([self.lenient, self.strict], points)]).T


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
    elif self_set.summarised or most < 3:
        centres, _ = k_means(points, min(most, _MOST_WINDOW_SPHERES), rng)
    else:
        return _fit_shaped(points, most, rng), Generation()
    return Spheres(centres, np.zeros(len(centres))), Generation()


def _fit_shaped(points: Floats, most: int, rng: Rng) -> Shaped:
    ranks = RankScale.fit(points)
    ranked = ranks.apply(points)
    strange = strangeness(ranked, rng)
    suspect, worst = suspects(strange), suspects(strange, _WORST_SHARE)
    each = min(_MOST_ELLIPSOIDS, most // 3)
    lenient, strict = Ellipsoids.fit(points[~worst], each, rng), Ellipsoids.fit(points[~suspect], each, rng)
    centres, labels = k_means(ranked, most - len(lenient.centres) - len(strict.centres), rng, rounds=5)
    suspect_share = np.bincount(labels, suspect) / np.bincount(labels)
    return Shaped(ranks, Spheres(centres, 2 * suspect_share * _squared_gaps(centres)), lenient, strict)


def _squared_gaps(centres: Floats) -> Floats:
    """From each centre to the next, or the usual gap if that is wider."""
    second = min(1, len(centres) - 1)
    gaps = np.concatenate(
        [
            np.partition(squared_distances(centres[tile], centres), second, axis=1)[:, second]
            for tile in tiles(len(centres), len(centres))
        ]
    )
    return np.maximum(gaps, np.median(gaps))
