"""Panels above each other on one time axis, and what goes into them: a column, or the score."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator, NullLocator

from immuno_cli.columns.schema import UNSEEN
from immuno_cli.judging.events import Incident
from immuno_cli.model.model import Model
from immuno_cli.model.rates import UNITS
from immuno_cli.numeric.arrays import Floats
from immuno_cli.report.charts.drawing import BAND, BLUE, GREY, GRID, HOLE, INK, RED, short
from immuno_cli.report.charts.time_axis import gaps_after, label_axis, padded
from immuno_cli.report.gathering.clock import Clock
from immuno_cli.report.gathering.envelope import Envelope
from immuno_cli.report.gathering.traces import ColumnLine, Line

# In inches. Fixed margins line the charts of a page up, and draw several times as fast as fitted ones.
WIDTH, _LEFT, _RIGHT, _TITLE, _TICKS = 10.5, 0.85, 0.4, 0.3, 0.42
# Of a chart's width, for one character of an incident's number.
_CHARACTER = 0.0085
# On a linear axis, a score of so many thresholds would press the threshold flat against the normal rows.
_WILD = 20


def stacked(
    heights: Sequence[float], view: tuple[float, float], clock: Clock, model: Model, left: float = _LEFT
) -> tuple[Figure, list[Axes]]:
    total = sum(heights) + _TITLE * len(heights) + _TICKS
    figure, panels, top = Figure((WIDTH, total)), [], total
    for height in heights:
        top -= _TITLE + height
        box = left / WIDTH, top / total, 1 - (left + _RIGHT) / WIDTH, height / total
        panels.append(figure.add_axes(box, xlim=padded(*view)))
    label_axis(panels[-1], clock, short(model.schema.time_column or ""))
    for axes in panels[:-1]:
        # Ticks are the slowest part of a chart, and lines are enough here.
        axes.set_xticks([])
        ticks, place = panels[-1].get_xticks(), axes.get_xaxis_transform()
        axes.vlines(ticks, 0, 1, transform=place, color=GRID, linewidth=0.8, zorder=0.5)
    return figure, panels


def entitle(axes: Axes, title: str, note: str = "") -> None:
    # With its height given, a title needs no measuring of all else.
    axes.set_title(title, y=1, pad=4, size=9.5)
    axes.set_title(note, y=1, pad=4, loc="right", color=GREY, size=9, weight="normal")


def shade(axes: Axes, spans: Floats, colour: str) -> None:
    """The outline keeps the shortest span in sight. A gap lies over the incident that it is part of."""
    if bars := [(start, end - start) for start, end in spans if not np.isnan(start)]:
        place = axes.get_xaxis_transform()
        width, layer = (0.3, 0.65) if colour == HOLE else (2, 0.6)
        axes.broken_barh(bars, (0, 1), transform=place, color=colour, linewidth=width, zorder=layer)


def number_incidents(
    axes: Axes, incidents: Sequence[Incident], xs: Floats, heights: Sequence[Sequence[float]]
) -> None:
    """Each number leads to its close-up, and takes the first of its heights at which it overprints none."""
    (low, high), place, taken = axes.get_xlim(), axes.get_xaxis_transform(), list[tuple[float, float]]()
    for incident, x, choices in zip(incidents, xs, heights, strict=True):
        label, link = f"#{incident.number}", f"#incident-{incident.number}"
        room = _CHARACTER * len(label) * (high - low)
        free = [
            y for y in choices if all(y != other_y or abs(x - other_x) > room for other_x, other_y in taken)
        ]
        if free and low < x < high:
            taken.append((x, free[0]))
            axes.text(x, free[0], label, transform=place, ha="center", va="center_baseline", size=8, url=link)


class Drawn:
    """An envelope's buckets within a view, with an empty one in each gap so that no line crosses it."""

    def __init__(self, envelope: Envelope, view: tuple[float, float]) -> None:
        seen = (envelope.highs[0] >= view[0]) & (envelope.lows[0] <= view[1])
        lows, highs = envelope.lows[:, seen], envelope.highs[:, seen]
        after = np.flatnonzero(gaps_after(lows[0], highs[0]))
        self.gaps = np.column_stack([highs[0, after], lows[0, after + 1]])
        self.lows, self.highs = (np.insert(edge, after + 1, np.nan, axis=1) for edge in (lows, highs))
        self.xs = (self.lows[0] + self.highs[0]) / 2

    def line(self, axes: Axes, line: int, colour: str = BLUE, width: float = 0.9) -> None:
        """A line through each bucket's low and high looks as a line through all of its rows would."""
        lows, highs = self.lows[line], self.highs[line]
        # Where the values fall, the high comes first.
        falling = np.append(lows[1:] + highs[1:] < lows[:-1] + highs[:-1], False)
        values = np.where(falling, [highs, lows], [lows, highs]).T.ravel()
        axes.plot(self.xs.repeat(2), values, color=colour, linewidth=width)
        missing = np.pad(np.isnan(lows), 1, constant_values=True)
        _strokes(axes, self.xs, np.where(missing[:-2] & missing[2:], highs, np.nan), colour, 2)

    def dots(self, axes: Axes, line: int) -> None:
        lows, highs = self.lows[line], self.highs[line]
        _strokes(axes, np.tile(self.xs, 2), np.append(highs, np.where(lows < highs, lows, np.nan)), RED, 3.2)

    def dashes(self, axes: Axes, line: int) -> None:
        reach = 0.002 * np.ptp(axes.get_xlim())
        _strokes(axes, self.xs, (self.lows[line] + self.highs[line]) / 2, INK, 1, reach)

    def band(self, axes: Axes, low: int, high: int) -> None:
        lows, highs = self.lows[low], self.highs[high]
        # Most bands are level, and need no corner for each bucket.
        level = np.pad((np.diff(lows) == 0) & (np.diff(highs) == 0), 1)
        corners = ~(level[:-1] & level[1:])
        axes.fill_between(
            self.xs[corners], lows[corners], highs[corners], color=BAND, linewidth=0.8, zorder=0.7
        )


def _strokes(axes: Axes, xs: Floats, ys: Floats, colour: str, width: float, reach: float = 0) -> None:
    """Dots, or dashes that reach to each side. As one path they take a quarter of the bytes of markers."""
    xs, ys = xs[~np.isnan(ys)], ys[~np.isnan(ys)]
    if len(xs):
        ends = np.column_stack([xs - reach, ys, xs + reach, ys]).reshape(-1, 2)
        path = Path(ends, [Path.MOVETO, Path.LINETO] * len(xs))
        path.should_simplify = False
        axes.add_artist(
            PathPatch(path, fill=False, color=colour, linewidth=width, capstyle="round", zorder=3)
        )
        axes.update_datalim(ends)


def draw_column(axes: Axes, drawn: Drawn, place: int, model: Model, index: int, note: str = "") -> None:
    """The column is the model's at `index`, and the envelope's at `place`."""
    column = model.schema.columns[index]
    entitle(axes, column_title(model, index), note)
    shade(axes, drawn.gaps, HOLE)
    drawn.band(axes, ColumnLine.LOW.of(place), ColumnLine.HIGH.of(place))
    drawn.line(axes, ColumnLine.READING.of(place))
    drawn.dots(axes, ColumnLine.BLAMED.of(place))
    axes.margins(y=0.1)
    if column.categories:
        names = {float(code): name for code, name in enumerate(column.categories)} | {UNSEEN: "(unseen)"}
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_formatter(lambda code, _: short(names.get(code, ""), 10))
    else:
        label_numbers(axes)


def label_numbers(axes: Axes) -> None:
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda value, _: min(f"{value:,.10g}", f"{value:.9g}", key=_beyond_margin))


def _beyond_margin(label: str) -> int:
    return max(len(label), 11)


def column_title(model: Model, index: int) -> str:
    column = model.schema.columns[index]
    if column.kind != "counter" or not model.rates:
        return short(column.title, 60) + ", in seconds" * bool(column.span)
    return short(column.name, 50) + (f"/{UNITS[model.rates.unit]}" if model.rates.unit else " rate")


def draw_scores(axes: Axes, drawn: Drawn, model: Model, ticks: int = 3) -> None:
    """With about so many `ticks` above 0."""
    usual = max(abs(model.threshold), abs(model.calibration.median)) or 1.0
    wild = (np.fmax(drawn.highs[Line.SCORE], -drawn.lows[Line.SCORE]) > _WILD * usual).any()
    if wild:
        axes.set_yscale("symlog", linthresh=10 ** np.round(np.log10(usual)))
        axes.yaxis.set_minor_locator(NullLocator())
        highest = np.nanmax(np.abs(drawn.highs[Line.SCORE]), initial=usual)
        powers = np.arange(np.floor(np.log10(highest)), np.round(np.log10(usual)), -1)
        axes.set_yticks([0, *10 ** powers[:: len(powers) // 3 + 1][:ticks]])
    else:
        axes.yaxis.set_major_locator(MaxNLocator(ticks + 1, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:g}")
    entitle(axes, "Anomaly score", "logarithmic axis" * bool(wild))
    shade(axes, drawn.gaps, HOLE)
    drawn.line(axes, Line.SCORE, GREY, 0.8)
    axes.plot(drawn.xs, drawn.lows[Line.THRESHOLD], color=INK, linewidth=0.9, linestyle=(0, (4, 3)))
    _strokes(axes, drawn.xs, drawn.highs[Line.ALARM], RED, 2.6)
    axes.margins(y=0.12)
