"""The whole run on one axis: the score, and the columns that are most to blame."""

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from immuno_cli.errors import counted
from immuno_cli.report.charts.drawing import AMBER, PURPLE, chart_style, inline_svg
from immuno_cli.report.charts.panels import (
    Drawn,
    draw_column,
    draw_scores,
    entitle,
    number_incidents,
    shade,
    stacked,
)
from immuno_cli.report.charts.time_axis import without_strays
from immuno_cli.report.digest import Digest
from immuno_cli.report.gathering.traces import Line

_MOST_COLUMNS = 5


def view_of(digest: Digest) -> tuple[float, float]:
    return without_strays(digest.overview.lows[0], digest.overview.highs[0])


@chart_style()
def timeline_chart(digest: Digest) -> Markup:
    model, view = digest.model, view_of(digest)
    # Where nothing is to blame, the first columns stand in. A fleet's groups do not share a scale.
    columns = [] if model.fleet else (digest.alarms.blamed or range(len(model.schema.names)))[:_MOST_COLUMNS]
    heights = [1.4, *[0.15] * bool(digest.labels), *[1.6 if len(columns) == 1 else 0.85] * len(columns)]
    figure, (scores, *traces) = stacked(heights, view, digest.clock, model)
    drawn = Drawn(digest.overview, view)
    draw_scores(scores, drawn, model)
    if digest.labels:
        _draw_labels(traces.pop(0), drawn)
    for axes, column in zip(traces, columns, strict=True):
        named = digest.alarms.named[column]
        draw_column(
            axes, drawn, column, model, column, f"named first in {counted(named, 'alarm')}" * bool(named)
        )
    _mark_incidents([scores, *traces], digest)
    return inline_svg(figure, "The anomaly score and the responsible columns, over the whole input")


def _draw_labels(axes: Axes, drawn: Drawn) -> None:
    edges = np.flatnonzero(np.diff(drawn.highs[Line.LABELLED] == 1, prepend=False, append=False))
    shade(axes, np.column_stack([drawn.lows[0, edges[::2]], drawn.highs[0, edges[1::2] - 1]]), PURPLE)
    entitle(axes, "Labelled as anomalous")
    axes.set_yticks([])


def _mark_incidents(panels: list[Axes], digest: Digest) -> None:
    incidents = [one.incident for one in digest.close_ups.listed]
    spans, (low, high) = digest.clock.spans(incidents), panels[0].get_xlim()
    for axes in panels:
        shade(axes, spans, AMBER)
    if incidents:
        panels[0].set_ymargin(0.3)
        panels[0].set_ylim(bottom=panels[0].dataLim.y0 - 0.1 * abs(panels[0].dataLim.y0))
    number_incidents(
        panels[0], incidents, spans.clip(low, high).mean(axis=1), [[0.93, 0.82]] * len(incidents)
    )
