"""The one distance path: matrix products over tiles of rows, small enough to stay in the cache."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from immuno_cli.numeric.arrays import Floats, Ints, squared_norms

_TILE_CELLS = 2**17
# BLAS rounds the edge of a product differently. Whole groups keep a row's result apart from its place.
_ROW_GROUP = 64


def tiles(count: int, cells_per_row: int, width: int = 0) -> Iterator[slice]:
    """Rows of a great `width` come in larger tiles, since BLAS copies the other factor once for each."""
    step = max(max(_TILE_CELLS // max(cells_per_row, 1), width // 2) // _ROW_GROUP, 2) * _ROW_GROUP
    return (slice(start, start + step) for start in range(0, count, step))


def _lift_points(points: Floats, rows: int, dtype: type) -> Floats:
    """Rows [x, |x|², 1], whose product with lifted centres is the squared distance."""
    # Stored column by column where columns are few, which is several times quicker to fill.
    lifted: Floats = np.zeros(
        (rows, points.shape[1] + 2), dtype, "F" if points.shape[1] < _ROW_GROUP else "C"
    )
    lifted[: len(points), :-2] = points
    lifted[: len(points), -2] = squared_norms(points)
    lifted[:, -1] = 1
    return lifted


def _lift_centres(centres: Floats) -> Floats:
    lifted = np.empty((len(centres), centres.shape[1] + 2))
    lifted[:, :-2], lifted[:, -2], lifted[:, -1] = -2 * centres, 1, squared_norms(centres)
    return lifted.T


def squared_distances(points: Floats, centres: Floats) -> Floats:
    """All pairs, in double precision. Call it on a tile."""
    product = _lift_points(points, len(points), np.float64) @ _lift_centres(centres)
    return np.maximum(product, 0, out=product)


@dataclass(frozen=True, eq=False)
class Centres:
    """Made ready for a search in single precision, for the least (squared distance + offset) × factor."""

    places: Floats
    origin: Floats
    weights: Floats

    @classmethod
    def of(
        cls,
        places: Floats,
        offsets: Floats | float = 0.0,
        factors: Floats | float = 1.0,
        origin: Floats | None = None,
    ) -> "Centres":
        origin = places.mean(axis=0) if origin is None else origin
        weights = _lift_centres(places - origin)
        weights[-1] += offsets
        return cls(places, origin, (weights * factors).astype(np.float32))

    def nearest(self, points: Floats) -> tuple[Ints, Floats]:
        """Each point's winner, and the exact squared distance to it."""
        winners = self.winners(lifted_about(self.origin, points))[: len(points)]
        offsets = self.places.take(winners, axis=0).astype(float, copy=False)
        return winners, squared_norms(np.subtract(offsets, points, out=offsets))

    def winners(self, lifted: Floats) -> Ints:
        winners = np.empty(len(lifted), np.intp)
        for tile in tiles(len(winners), *self.places.shape):
            (lifted[tile] @ self.weights).argmin(axis=1, out=winners[tile])
        return winners


def lifted_about(origin: Floats, points: Floats) -> Floats:
    """For centres of this origin, and with a few more rows."""
    return _lift_points(points - origin, -(-len(points) // _ROW_GROUP) * _ROW_GROUP, np.float32)


def nearest(
    points: Floats, centres: Floats, offsets: Floats | float = 0.0, factors: Floats | float = 1.0
) -> tuple[Ints, Floats]:
    return Centres.of(centres, offsets, factors).nearest(points)


def nearest_distance(points: Floats, centres: Floats) -> Floats:
    return np.sqrt(nearest(points, centres)[1])


def euclidean(points: Floats, centres: Floats) -> Floats:
    squares = squared_distances(points, centres)
    return np.sqrt(squares, out=squares)


def relative(points: Floats, centres: Floats, columns: int) -> Floats:
    """Eqs. 1 and 2 of the matrix paper, on windows laid out row after row."""
    total = np.zeros((len(points), len(centres)))
    for column in range(columns):
        own, other = points[:, column::columns], centres[:, column::columns]
        size = squared_norms(own)[:, None] + squared_norms(other)
        total += squared_distances(own, other) / np.where(size > 0, size, 1)
    return np.sqrt(total, out=total)
