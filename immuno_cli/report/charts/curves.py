"""ROC and precision-recall curves."""

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import PercentFormatter

from immuno_cli.jobs.evaluate import Evaluation
from immuno_cli.jobs.quality import counts_by_threshold
from immuno_cli.numeric.arrays import Floats
from immuno_cli.report.charts.drawing import BLUE, GREY, RED, chart_style, inline_svg, small_chart

_CELLS_ACROSS = 500


@chart_style()
def curve_charts(evaluation: Evaluation) -> list[Markup]:
    """No charts unless the labels have both classes."""
    figures, anomalous = evaluation.figures, evaluation.anomalous
    if figures["roc_auc"] is None:
        return []
    found, false = counts_by_threshold(anomalous, evaluation.scores)
    # Both curves start above the highest score, where nothing alarms.
    detections, false_alarms = np.append(0, found) / found[-1], np.append(0, false) / false[-1]
    precisions = np.append(1, found / (found + false))
    share = float(anomalous.mean())
    return [
        _curve_chart(
            "ROC curve",
            ("false alarm rate", "detection rate"),
            np.column_stack([false_alarms, detections]),
            chance=(0, 1),
            chosen=(figures["false_alarm_rate"], figures["detection_rate"]),
        ),
        _curve_chart(
            "Precision-recall curve",
            ("detection rate (recall)", "precision"),
            np.column_stack([detections, precisions])[::-1],
            chance=(share, share),
            chosen=(figures["detection_rate"], figures["precision"]),
            # Steps, because average precision is the area under those.
            drawstyle="steps-post",
        ),
    ]


def _curve_chart(
    title: str,
    labels: tuple[str, str],
    points: Floats,
    chance: tuple[float, float],
    chosen: tuple[float | None, float | None],
    drawstyle: str = "default",
) -> Markup:
    figure, axes = small_chart(title, height=3.4)
    axes.plot([0, 1], chance, color=GREY, linewidth=0.8, linestyle=":")
    axes.plot(*_thinned(points).T, color=BLUE, linewidth=1.6, drawstyle=drawstyle)
    axes.plot(*np.array(chosen, float), "o", color=RED, markeredgecolor="white", markersize=7)
    axes.set(xlabel=labels[0], ylabel=labels[1], xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return inline_svg(figure, title)


def _thinned(points: Floats) -> Floats:
    """Only the points at which the curve enters another cell of a grid too fine to see."""
    cells = np.floor(points * _CELLS_ACROSS)
    return points[np.diff(cells, axis=0, prepend=-1).any(axis=1)]
