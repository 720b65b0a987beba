"""Self detectors: plain spheres, and the default blend of spheres and ellipsoids."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.algorithms.ellipsoids import Ellipsoids, best_fits
from immuno_cli.algorithms.protocol import SelfSet
from immuno_cli.algorithms.ranks import RankScale
from immuno_cli.numeric.arrays import Floats, Rng
from immuno_cli.numeric.clusters import k_means
from immuno_cli.numeric.distances import nearest, squared_distances, tiles
from immuno_cli.stored import shaped, stored

_REPERTOIRE_ROWS = 8
_OUTSIDE_CORE = 0.4
_MOST_ELLIPSOIDS = 24


@stored("self-spheres")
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


@stored("small-repertoires")
@dataclass(frozen=True)
class SmallRepertoires:
    """The mean distance to the nearest of a few rows.

    So few seldom hold a fault that could vouch for its like.
    """

    centres: Floats = shaped("each", "repertoires", "FEATURES")

    def __len__(self) -> int:
        return self.centres[..., 0].size

    def score(self, points: Floats) -> Floats:
        centres, scores = np.vstack(list(self.centres)), np.empty((len(points), 1))
        for tile in tiles(len(points), len(self)):
            squares = squared_distances(centres, points[tile]).reshape(*self.centres.shape[:2], -1)
            scores[tile, 0] = np.sqrt(squares.min(axis=0)).mean(axis=0)
        return scores


@stored("spheres-and-ellipsoids")
@dataclass(frozen=True)
class Shaped:
    """Views of a point. Spheres on ranks follow the detail, and ellipsoids the relations."""

    ranks: RankScale
    spheres: Spheres | SmallRepertoires
    strict: Ellipsoids
    # Of more rows, where it is open which are normal: in a scan, and in models of format 1.
    lenient: Ellipsoids | None = None

    @property
    def ellipsoids(self) -> list[Ellipsoids]:
        return [self.lenient, self.strict] if self.lenient else [self.strict]

    def __len__(self) -> int:
        return len(self.spheres) + sum(len(one.centres) for one in self.ellipsoids)

    def score(self, points: Floats) -> Floats:
        by_spheres = self.spheres.score(self.ranks.apply(points))
        return np.vstack([by_spheres.T, best_fits(self.ellipsoids, points)]).T


def fit_shaped(self_set: SelfSet, most: int, rng: Rng) -> Shaped:
    points, doubtful, each = self_set.points, self_set.doubtful(), min(_MOST_ELLIPSOIDS, most // 3)
    ranks, ellipsoids = RankScale.fit(points), Ellipsoids.fit(points[~doubtful], each, rng)
    if not self_set.vetted:
        return _around_core(self_set, ranks, ellipsoids, most, rng)
    centres, labels = k_means(ranks.apply(points), most - len(ellipsoids.centres), rng, rounds=5)
    doubtful_share = np.bincount(labels, doubtful) / np.bincount(labels)
    return Shaped(ranks, Spheres(centres, 2 * doubtful_share * _squared_gaps(centres)), ellipsoids)


def _around_core(self_set: SelfSet, ranks: RankScale, lenient: Ellipsoids, most: int, rng: Rng) -> Shaped:
    """Faults may be many and alike, so two of the three views are of the most ordinary rows alone."""
    core = self_set.points[~self_set.doubtful(_OUTSIDE_CORE)]
    strict = Ellipsoids.fit(core, len(lenient.centres), rng)
    if not np.all(self_set.categorical):
        # A few rows cannot stand for every mix of categories, so those are left to the ellipsoids.
        ranks = ranks.without(self_set.categorical)
    room = most - 2 * len(lenient.centres)
    each = min(_REPERTOIRE_ROWS, room)
    return Shaped(
        ranks, SmallRepertoires(rng.choice(ranks.apply(core), (each, room // each))), strict, lenient
    )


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
