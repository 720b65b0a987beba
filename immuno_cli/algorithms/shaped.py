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

_WORST_SHARE = 0.005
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


@stored("spheres-and-ellipsoids")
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


def fit_shaped(self_set: SelfSet, most: int, rng: Rng) -> Shaped:
    points = self_set.points
    ranks = RankScale.fit(points)
    ranked = ranks.apply(points)
    suspect, worst = self_set.doubtful(), self_set.doubtful(_WORST_SHARE)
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
