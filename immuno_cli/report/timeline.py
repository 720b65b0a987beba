"""The score and the responsible columns, row by row on one axis."""

import re

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from immuno_cli.columns.schema import UNSEEN
from immuno_cli.errors import counted
from immuno_cli.numeric.arrays import Floats, Mask
from immuno_cli.report.digest import Digest
from immuno_cli.report.drawing import AMBER, BLUE, GREY, INK, PURPLE, RED, chart_style, inline_svg, short
from immuno_cli.report.envelope import Envelope

_MOST_TRACES = 5


@chart_style()
def timeline_chart(digest: Digest, labelled_anomalous: Mask | None = None) -> Markup:
    """`labelled_anomalous` has one entry for each row."""
    traced = _traced_columns(digest)
    heights = [2.3, *([] if labelled_anomalous is None else [0.2]), *[0.75] * len(traced)]
    figure = Figure((10.5, sum(heights) + 0.35 * len(heights) + 0.4))
    panels = list(figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0])
    traces = panels[len(panels) - len(traced) :]
    _draw_scores(panels[0], digest)
    if labelled_anomalous is not None:
        _draw_labels(panels[1], digest.scores, labelled_anomalous)
    for axes, (column, alarms) in zip(traces, traced, strict=True):
        _draw_trace(axes, digest, column, alarms)
    if digest.model.ordered:
        _shade_incidents([panels[0], *traces], digest)
    _label_rows(panels[-1], digest)
    return inline_svg(figure, "The anomaly score and the responsible columns, row by row")


def _traced_columns(digest: Digest) -> list[tuple[int, int]]:
    """Each with its number of alarms. Where nothing is to blame, the first columns stand in."""
    blamed = digest.alarms.blame.select("column", "alarms").rows()
    return (blamed or [(column, 0) for column in range(len(digest.model.schema.columns))])[:_MOST_TRACES]


def _middles(envelope: Envelope) -> Floats:
    """The middle of each bucket, in rows counted from 1."""
    return (envelope.starts + 1 + np.minimum(envelope.starts + envelope.bucket_rows, envelope.rows)) / 2


def _note(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="right", color=GREY, size=9, weight="normal")


def _draw_envelope(axes: Axes, envelope: Envelope, column: int) -> None:
    """A line through each bucket's low and high looks as a line through all of its rows would."""
    values = np.column_stack(envelope.of(column)).ravel()
    axes.plot(_middles(envelope).repeat(2), values, color=BLUE, linewidth=0.8)


def _draw_scores(axes: Axes, digest: Digest) -> None:
    threshold, (lows, highs) = digest.model.threshold, digest.scores.of(0)
    usual = max(abs(threshold), abs(digest.model.calibration.median)) or 1.0
    # On a linear axis, one wild score would press the threshold flat against the normal rows.
    wild = (np.fmax(highs, -lows) > 20 * usual).any()
    if wild:
        axes.set_yscale("symlog", linthresh=10 ** np.round(np.log10(usual)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_locator(NullLocator())
        axes.locator_params(axis="y", numticks=8)
    axes.set_title("Anomaly score")
    _note(axes, f"threshold {threshold:.3g}" + (", logarithmic axis" if wild else ""))
    _draw_envelope(axes, digest.scores, 0)
    axes.axhline(threshold, color=INK, linewidth=0.9, linestyle=(0, (4, 3)))
    # Scores have single precision, and are judged in it.
    above = highs > np.float32(threshold)
    axes.plot(_middles(digest.scores)[above], highs[above], "o", color=RED, markersize=3, markeredgewidth=0)
    axes.margins(y=0.12)


def _draw_labels(axes: Axes, envelope: Envelope, anomalous: Mask) -> None:
    marked = np.logical_or.reduceat(anomalous, envelope.starts)
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)) * envelope.bucket_rows
    spans = [(start + 0.5, min(end, envelope.rows) - start) for start, end in edges.reshape(-1, 2)]
    axes.broken_barh(spans, (0, 1), color=PURPLE, linewidth=0.3)
    axes.set(title="Labelled as anomalous", yticks=[], ylim=(0, 1))


def _draw_trace(axes: Axes, digest: Digest, index: int, alarms: int) -> None:
    column = digest.model.schema.columns[index]
    axes.set_title(short(column.name, 50))
    if alarms:
        _note(axes, f"named first in {counted(alarms, 'alarm')}")
    _draw_envelope(axes, digest.values, index)
    lows, highs = digest.blamed_values.of(index)
    rows = _middles(digest.values)
    for values in (highs, np.where(lows < highs, lows, np.nan)):
        axes.plot(rows, values, "o", color=RED, markersize=2.5, markeredgewidth=0)
    axes.margins(y=0.12)
    if column.categories:
        names = {float(code): name for code, name in enumerate(column.categories)} | {UNSEEN: "(unseen)"}
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_formatter(lambda code, _: short(names.get(code, ""), 14))
    else:
        axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter("{x:.10g}")


def _shade_incidents(panels: list[Axes], digest: Digest) -> None:
    numbered_at = -np.inf
    for event in digest.alarms.gravest:
        start, end = (
            max(row - digest.rows_before, 1) for row in (event.incident.start_row, event.incident.end_row)
        )
        for axes in panels:
            axes.axvspan(start - 0.5, end + 0.5, color=AMBER, alpha=0.28, linewidth=0.8, zorder=1)
        middle, label = (start + end) / 2, f"#{event.incident.number}"
        # A number that would overprint the one before is left to the table.
        if middle - numbered_at > 0.01 * len(label) * digest.rows:
            place = panels[0].get_xaxis_transform()
            panels[0].text(middle, 0.99, label, transform=place, ha="center", va="top", size=8)
            numbered_at = middle


def _label_rows(axes: Axes, digest: Digest) -> None:
    margin = 0.5 + 0.005 * digest.rows
    axes.set_xlim(1 - margin, digest.rows + margin)
    times = [(row, time) for row, time in digest.times.items() if time]
    if not times:
        axes.set_xlabel("row")
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        return
    # Of the even spacings that give five to eight ticks, take the one with the roundest times.
    choices = [times[::step] for step in range(len(times) // 8 + 1, len(times) // 5 + 2)]
    ticks = max(choices, key=lambda ticks: np.mean([len(t) - len(t.rstrip("0:Z")) for _, t in ticks]))
    labels = [re.sub(r"[T ](?=\d+:)", "\n", short(time, 32), count=1) for _, time in ticks]
    axes.set_xticks([row + 1 for row, _ in ticks], labels)
