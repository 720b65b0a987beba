"""Self detectors: plain spheres, and the default blend of spheres and ellipsoids."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from immuno_cli.algorithms.ellipsoids import Ellipsoids, best_fits, metric_within_clusters
from immuno_cli.algorithms.protocol import SelfSet
from immuno_cli.algorithms.ranks import RankScale
from immuno_cli.numeric.arrays import Floats, Rng
from immuno_cli.numeric.clusters import k_means
from immuno_cli.numeric.distances import Centres, squared_distances, tiles
from immuno_cli.stored import shaped, stored

_REPERTOIRE_ROWS = 8
# The shares of rows that the lenient and the strict ellipsoids leave out, by whether the rows are vetted.
_LEFT_OUT = {True: (0.005, 0.03), False: (0.03, 0.4)}
_MOST_ELLIPSOIDS = 24
# Of k-means. With hundreds of centres each has few rows, and later rounds hardly move it.
_SPHERE_ROUNDS = 2


@stored("self-spheres")
@dataclass(frozen=True, eq=False)
class Spheres:
    centres: Floats = shaped("count", "FEATURES")
    # Added to the squared distance: a sphere made of suspect rows vouches less for its neighbours.
    handicaps: Floats = shaped("count")

    def __len__(self) -> int:
        return len(self.centres)

    def score(self, points: Floats) -> Floats:
        winners, squares = self._ready.nearest(points)
        return np.sqrt(squares + self.handicaps[winners])[:, None]

    @cached_property
    def _ready(self) -> Centres:
        return Centres.of(self.centres, self.handicaps)


@stored("small-repertoires")
@dataclass(frozen=True, eq=False)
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
@dataclass(frozen=True, eq=False)
class Shaped:
    """Three views of a point. Spheres on ranks follow the detail, and ellipsoids the relations."""

    ranks: RankScale
    spheres: Spheres | SmallRepertoires
    # Of nearly all rows, and of all but the suspects: those may be faults, or the rare end of what is normal.
    lenient: Ellipsoids
    strict: Ellipsoids

    def __len__(self) -> int:
        return len(self.spheres) + len(self.lenient.centres) + len(self.strict.centres)

    def score(self, points: Floats) -> Floats:
        by_spheres = self.spheres.score(self.ranks.apply(points))
        return np.vstack([by_spheres.T, best_fits([self.lenient, self.strict], points)]).T


def fit_shaped(self_set: SelfSet, most: int, rng: Rng) -> Shaped:
    points, ranks = self_set.points, RankScale.fit(self_set.points)
    worst, suspect = map(self_set.doubtful, _LEFT_OUT[self_set.vetted])
    each = min(_MOST_ELLIPSOIDS, most // 3)
    metric = metric_within_clusters(points[~suspect], each, rng)
    whitened = metric.whiten(points)
    strict, lenient = (
        Ellipsoids.fit(whitened[~left_out], metric, each, rng) for left_out in (suspect, worst)
    )
    room = most - len(lenient.centres) - len(strict.centres)
    if self_set.vetted:
        centres, labels = k_means(ranks.apply(points), room, rng, _SPHERE_ROUNDS)
        suspect_share = np.bincount(labels, suspect) / np.bincount(labels)
        return Shaped(ranks, Spheres(centres, 2 * suspect_share * _squared_gaps(centres)), lenient, strict)
    if not np.all(self_set.categorical):
        # A few rows cannot stand for every mix of categories, so those are left to the ellipsoids.
        ranks = ranks.without(self_set.categorical)
    rows = min(_REPERTOIRE_ROWS, room)
    drawn = ranks.apply(rng.choice(points[~suspect], room // rows * rows))
    return Shaped(ranks, SmallRepertoires(drawn.reshape(rows, room // rows, -1)), lenient, strict)


def _squared_gaps(centres: Floats) -> Floats:
    """From each centre to the next, or the usual gap if that is wider."""
    gaps = np.empty(len(centres))
    for tile in tiles(len(centres), *centres.shape):
        squares = squared_distances(centres[tile], centres)
        np.fill_diagonal(squares[:, tile], np.inf if len(centres) > 1 else 0)
        squares.min(axis=1, out=gaps[tile])
    return np.maximum(gaps, np.median(gaps))
