"""A model of two columns on a plane: what it flags, its detectors, and some rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from immuno_cli.model.model import Model, Status
from immuno_cli.model.track import Track, follow
from immuno_cli.numeric.arrays import Floats
from immuno_cli.report.charts.drawing import BLUE, GREY, INK, PURPLE, RED, chart_style, inline_svg, short
from immuno_cli.report.charts.outlines import Outlines, outlines_of, trace
from immuno_cli.report.charts.panels import column_title

_GRID_STEPS = 200
_MOST_OUTLINED = 600
# About the training rows, in their extents. Negative selection puts its detectors there, but a wild row
# must not shrink the normal region to a dot.
_LEAST_MARGIN, _WIDEST_MARGIN = 0.25, 1.5
# The shares of held-out normal rows that score below each contour.
_CONTOURS = (0.25, 0.5, 0.75, 0.9)


@dataclass(frozen=True, eq=False)
class Plane:
    chart: Markup
    model: Model
    # What is drawn of the detectors, if anything.
    outlines: Outlines | None


def has_plane(model: Model) -> bool:
    return len(model.schema.columns) == 2 and not model.schema.categorical.any()


@chart_style()
def plane_of(model: Model, samples: Mapping[Status, Floats], detailed: bool, title: str = "") -> Plane:
    """Only a `detailed` one shows what is behind the verdict: the detectors, or else the score."""
    low, high = _view(model, samples)
    xs, ys = np.linspace(low, high, _GRID_STEPS).T
    figure = Figure((5.6, 5.4), layout="constrained")
    axes = figure.subplots()
    scores = grid_scores(model, xs, ys)
    # Clipped, so that the outline between two grid points is not dragged about by a huge score.
    axes.contourf(xs, ys, (scores - model.threshold).clip(-1, 1), levels=[1e-6, 2], colors=[RED], alpha=0.14)
    outlines = outlines_of(model, _MOST_OUTLINED) if detailed else None
    if outlines:
        _draw_detectors(axes, outlines, grid_points(model, xs, ys), xs, ys)
    elif detailed:
        _draw_contours(axes, model, scores, xs, ys)
    for status, points in samples.items():
        # Rows beyond the view are drawn on its edge.
        colour, (x, y) = RED if status is Status.ANOMALY else BLUE, points.clip(low, high).T
        axes.plot(x, y, "o", color=colour, markersize=2.4, markeredgewidth=0, alpha=0.75, clip_on=False)
    axes.set(xlabel=_axis_name(model, 0), ylabel=_axis_name(model, 1), title=short(title, 40))
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), box_aspect=1)
    axes.grid(False)
    chart = inline_svg(figure, "The region that the model flags")
    return Plane(chart, model, outlines)


def grid_scores(model: Model, xs: Floats, ys: Floats) -> Floats:
    """One line for each of `ys`."""
    if model.window == 1:
        scores = model.judge(_grid(model, xs, ys)).scores
    else:
        views = model.detectors.score(grid_points(model, xs, ys))
        scores = model.blend.score(views) if model.blend else views[:, 0]
    return scores.reshape(len(ys), len(xs))


def _grid(model: Model, xs: Floats, ys: Floats) -> Track:
    """Each point starts a series of its own, or the grid's steps would count as jumps and stuck readings."""
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    return follow(grid, np.ones(len(grid), bool), model.ordered)


def grid_points(model: Model, xs: Floats, ys: Floats) -> Floats:
    """As the detectors see them. A window has the same row throughout, or that mean and its usual scatter."""
    track = _grid(model, xs, ys)
    points = model.features.points(track.values, track)
    if model.features.summarised:
        points[:, 2:] = 0
    return points


def _draw_detectors(axes: Axes, outlines: Outlines, points: Floats, xs: Floats, ys: Floats) -> None:
    traced = trace(outlines, points, xs, ys)
    positive, count, radii = outlines.kind == "self", *outlines.radii.shape
    # Many outlines must let each other through.
    alpha = float(np.clip(9 / np.sqrt(count) / radii, 0.18, 0.9))
    # Rings overlap so much that one is picked out: the one whose hole shows best.
    picked = max(traced, key=lambda one: (one.centre is not None, one.area))
    for index, dashes in enumerate(("solid", "dashed", "dotted")[:radii]):
        curves, colour = (
            [curve for one in traced for curve in one.curves[index]],
            BLUE if positive else PURPLE,
        )
        axes.add_collection(
            LineCollection(curves, colors=colour, linewidths=0.7, linestyles=dashes, alpha=alpha)
        )
        if outlines.kind == "rings":
            axes.add_collection(LineCollection(picked.curves[index], colors=INK, linestyles=dashes, zorder=5))
    centres = np.reshape([one.centre for one in traced if one.centre], (-1, 2))
    size = 4 if count <= 100 else 2.5
    axes.plot(*centres.T, "^" if positive else "+", color=INK, markersize=size, markeredgewidth=0.6, zorder=4)


def _draw_contours(axes: Axes, model: Model, scores: Floats, xs: Floats, ys: Floats) -> None:
    """For detectors that have no one radius."""
    levels = np.unique(np.quantile(model.calibration.held_out, _CONTOURS))
    for level in levels[(levels < model.threshold) & (levels > np.nanmin(scores))]:
        axes.contourf(xs, ys, (level - scores).clip(-1, 1), levels=[0, 2], colors=[BLUE], alpha=0.13)
    if np.nanmin(scores) < model.threshold < np.nanmax(scores):
        axes.contour(
            xs, ys, scores, levels=[model.threshold], colors=[GREY], linewidths=0.8, linestyles="solid"
        )
    if not model.features.summarised:
        expectation = model.filler.expectation
        axes.plot(*expectation.unscaled(expectation.centres).T, "+", color=INK, markersize=6)


def _axis_name(model: Model, index: int) -> str:
    has_rhythm = model.rhythm and model.rhythm.periods[index]
    name = column_title(model, index) + ", less its rhythm" * bool(has_rhythm)
    return name + f", mean of {model.window} rows" * model.features.summarised


def _view(model: Model, samples: Mapping[Status, Floats]) -> tuple[Floats, Floats]:
    """The lower left and the upper right corner: about the training rows, and the samples that are near."""
    low, high = model.guards.low, model.guards.high
    extent = np.where(high > low, high - low, np.maximum(np.abs(high), 1))
    points = np.vstack([low - _LEAST_MARGIN * extent, high + _LEAST_MARGIN * extent, *samples.values()])
    near = ((points >= low - _WIDEST_MARGIN * extent) & (points <= high + _WIDEST_MARGIN * extent)).all(
        axis=1
    )
    return points[near].min(axis=0) - 0.02 * extent, points[near].max(axis=0) + 0.02 * extent
