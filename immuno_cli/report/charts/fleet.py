"""A fleet's groups against time."""

from collections.abc import Iterator, Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from immuno_cli.errors import counted
from immuno_cli.numeric.arrays import Floats, Ints
from immuno_cli.report.charts.drawing import RED, chart_style, inline_svg, short
from immuno_cli.report.charts.panels import entitle, number_incidents, stacked
from immuno_cli.report.charts.time_axis import gaps_after, usual_space
from immuno_cli.report.charts.timeline import view_of
from immuno_cli.report.digest import Digest
from immuno_cli.report.gathering.groups import Condition, GroupLog, Tally

# The page's legend has these too.
COLOURS = {
    Condition.QUIET: "#dbe6f1",
    Condition.ALARM: "#b3c7de",
    Condition.LOW: "#f5cf5b",
    Condition.MEDIUM: "#f08a35",
    Condition.HIGH: "#c42420",
}


@chart_style()
def fleet_chart(digest: Digest, log: GroupLog, shown: Sequence[Tally]) -> Markup:
    """One line for each of the groups shown. Where there are more, a count speaks for them all."""
    names, partial = [short(tally.name, 22) for tally in shown], len(shown) < len(log.tallies)
    heights, left = [*[0.7] * partial, 0.2 * len(shown) + 0.1], max(0.85, 0.2 + 0.085 * max(map(len, names)))
    figure, panels = stacked(heights, view_of(digest), digest.clock, digest.model, left)
    starts, size = log.buckets.starts, log.buckets.size
    if partial:
        troubled = (log.conditions >= Condition.LOW).sum(axis=0)
        lefts, rights = _cells(starts, size)
        panels[0].stairs(
            np.insert(troubled, np.arange(1, len(lefts)), 0),
            np.c_[lefts, rights].ravel(),
            fill=True,
            color=RED,
        )
        panels[0].set_ylim(0, max(troubled.max(), 1))
        panels[0].yaxis.set_major_locator(MaxNLocator(3, integer=True))
        entitle(panels[0], "Groups in an incident", f"of all {len(log.tallies):,}")

    boxes, colours = [], []
    for line, tally in enumerate(shown):
        for start, end, condition in _runs(log.conditions[tally.line], starts, size):
            boxes.append([(start, line - 0.4), (end, line - 0.4), (end, line + 0.4), (start, line + 0.4)])
            colours.append(COLOURS[condition])
    axes = panels[-1]
    axes.add_collection(PolyCollection(boxes, facecolors=colours, linewidths=0), autolim=False)
    axes.set_yticks(range(len(shown)), names)
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(False)
    axes.spines["left"].set_visible(False)
    _number(axes, digest, [tally.name for tally in shown], size)
    if partial:
        entitle(axes, f"The {counted(len(shown), 'group')} in most trouble")
    return inline_svg(figure, "Groups against time")


def _number(axes: Axes, digest: Digest, groups: list[str], bucket: float) -> None:
    """Each listed incident has its number just before its start, or after its end where that has no room."""
    incidents = [one.incident for one in digest.close_ups.listed if one.group in groups]
    (starts, ends), (low, high) = digest.clock.spans(incidents).T, axes.get_xlim()
    aside = bucket + (high - low) * np.array([0.01 + 0.004 * len(str(one.number)) for one in incidents])
    heights = [[1 - (groups.index(one.group or "") + 0.5) / len(groups)] for one in incidents]
    number_incidents(
        axes, incidents, np.where(starts > low + 2 * aside, starts - aside, ends + aside), heights
    )


def _cells(starts: Floats, size: float) -> tuple[Floats, Floats]:
    """Each bucket reaches to the next, but for a gap."""
    ends = starts + max(size, usual_space(starts, starts))
    ends[:-1] = np.where(gaps_after(starts, starts), ends[:-1], starts[1:])
    return starts, ends


def _runs(conditions: Ints, starts: Floats, size: float) -> Iterator[tuple[float, float, Condition]]:
    """The stretches in which a group has rows and one condition."""
    lefts, rights = _cells(starts[conditions > 0], size)
    conditions = conditions[conditions > 0]
    edges = 1 + np.flatnonzero((np.diff(conditions) != 0) | (lefts[1:] > rights[:-1]))
    for run in np.split(np.arange(len(conditions)), edges) if len(conditions) else ():
        yield lefts[run[0]], rights[run[-1]], Condition(conditions[run[0]])
