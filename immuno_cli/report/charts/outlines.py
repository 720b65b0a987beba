"""Each algorithm's detectors as curves on a plane."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from contourpy import contour_generator

from immuno_cli.algorithms.matrix import Rings
from immuno_cli.algorithms.shaped import Spheres
from immuno_cli.algorithms.vdetector import NonSelfSpheres
from immuno_cli.model.cuts import FixedCut
from immuno_cli.model.model import Model
from immuno_cli.numeric.arrays import Floats, squared_norms
from immuno_cli.numeric.covariance import Covariance
from immuno_cli.numeric.distances import relative

_MOST_CORNERS = 60


@dataclass(frozen=True, eq=False)
class Outlines:
    # self, non-self or rings.
    kind: str
    # In whitened space, if there is a metric.
    centres: Floats
    # One line a detector: its radius, a ring's two, or those of the levels.
    radii: Floats
    metric: Covariance | None = None
    relative_columns: int = 0

    def distances(self, points: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For each detector: its distance from each point, and its radii."""
        points = self.metric.whiten(points) if self.metric else points
        for centre, radii in zip(self.centres, self.radii, strict=True):
            if self.relative_columns:
                yield relative(points, centre[None], self.relative_columns)[:, 0], radii
            else:
                yield np.sqrt(squared_norms(points - centre)), radii


def outlines_of(model: Model, most: int) -> Outlines | None:
    """Of at most so many, evenly chosen. None for detectors that have no one radius."""
    detectors, some = model.detectors, slice(None, None, -(-len(model.detectors) // most))
    if isinstance(detectors, Rings):
        radii = np.column_stack([detectors.inner, detectors.outer])[some]
        return Outlines("rings", detectors.centres[some], radii, detectors.metric, detectors.relative_columns)
    if isinstance(detectors, NonSelfSpheres):
        return Outlines("non-self", detectors.centres[some], detectors.radii[some, None], detectors.metric)
    if not isinstance(detectors, Spheres) or model.features.summarised:
        return None
    # A sphere's score is the distance from it, so its radius is where that passes the threshold.
    radii = np.array([model.threshold, *(isinstance(model.cut, FixedCut) and model.cut.levels or ())])
    if model.blend:
        radii = (radii + model.blend.offset) / model.blend.weights[0]
    centres = detectors.centres[some]
    return Outlines("self", centres, np.tile(radii, (len(centres), 1)))


@dataclass(frozen=True, eq=False)
class Traced:
    """One detector on a grid."""

    # Where the grid is nearest to it; None if that is on the grid's edge.
    centre: tuple[float, float] | None
    # For each radius, the pieces of its outline.
    curves: list[list[Floats]]
    # The grid's points within its first radius.
    area: int


def trace(outlines: Outlines, points: Floats, xs: Floats, ys: Floats) -> list[Traced]:
    """`points` are the grid's, as the detectors see them.

    Scaling and the paper's distance bend a circle, so each is traced where the distance equals its radius.
    """
    found = []
    for distances, radii in outlines.distances(points):
        tracer = contour_generator(xs, ys, distances.reshape(len(ys), len(xs)))
        curves = [[_thinned(np.asarray(curve)) for curve in tracer.lines(radius)] for radius in radii]
        row, column = divmod(int(distances.argmin()), len(xs))
        inside = 0 < row < len(ys) - 1 and 0 < column < len(xs) - 1
        found.append(
            Traced((xs[column], ys[row]) if inside else None, curves, int((distances < radii[0]).sum()))
        )
    return found


def _thinned(curve: Floats) -> Floats:
    return curve[np.linspace(0, len(curve) - 1, min(len(curve), _MOST_CORNERS)).astype(int)]
