"""For a model of two columns: the rows on a plane, over the region that the model flags."""

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from immuno_cli.columns.rows import Rows
from immuno_cli.judging.judge import Judge
from immuno_cli.model.model import Model, Status
from immuno_cli.numeric.arrays import Floats
from immuno_cli.report.digest import Digest
from immuno_cli.report.drawing import BLUE, RED, chart_style, inline_svg, short

_GRID_STEPS = 200
# In deviations of the training rows. A wild row must not shrink the normal region to a dot.
_LEAST_VIEW, _WIDEST_VIEW = 2, 12


@chart_style()
def region_chart(digest: Digest) -> Markup:
    low, high = _view(digest)
    xs, ys = np.linspace(low, high, _GRID_STEPS).T
    # Clipped, so that the outline between two grid points is not dragged about by a huge score.
    excess = (grid_scores(digest.model, xs, ys) - digest.model.threshold).clip(-1, 1)

    figure = Figure((5.4, 5.0))
    axes = figure.subplots()
    axes.contourf(xs, ys, excess, levels=[1e-6, 2], colors=[RED], alpha=0.14)
    for status, colour in ((Status.NORMAL, BLUE), (Status.ANOMALY, RED)):
        # Rows beyond the view are drawn on its edge.
        x, y = digest.samples[status].points.clip(low, high).T
        axes.plot(x, y, "o", color=colour, markersize=2.6, markeredgewidth=0, alpha=0.8, clip_on=False)
    x_name, y_name = (short(name, 40) for name in digest.model.schema.names)
    axes.set(xlabel=x_name, ylabel=y_name)
    axes.grid(False)
    return inline_svg(figure, "Normal rows and anomalies, over the region that the model flags")


def grid_scores(model: Model, xs: Floats, ys: Floats) -> Floats:
    """One line for each of `ys`."""
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    # Each point starts a series of its own, or the grid's steps would count as jumps and stuck readings.
    return Judge(model).rows(Rows.of(grid, np.ones(len(grid), bool))).scores.reshape(len(ys), len(xs))


def _view(digest: Digest) -> tuple[Floats, Floats]:
    """The chart's lower left and upper right corner."""
    scaling = digest.model.filler.expectation.scaling
    points = scaling.apply(np.vstack([sample.points for sample in digest.samples.values()]))
    near = points[(np.abs(points) <= _WIDEST_VIEW).all(axis=1)]
    low, high = near.min(axis=0, initial=-_LEAST_VIEW), near.max(axis=0, initial=_LEAST_VIEW)
    margin = 0.06 * (high - low)
    return scaling.undo(low - margin), scaling.undo(high + margin)
