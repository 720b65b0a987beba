"""What a column usually reads at each time of its period."""

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from immuno_cli.columns.rows import DAY, HOUR, MONDAY, WEEK
from immuno_cli.model.model import Model
from immuno_cli.report.charts.drawing import BAND, BLUE, chart_style, inline_svg, short
from immuno_cli.report.charts.panels import WIDTH, column_title, entitle, label_numbers
from immuno_cli.report.gathering.envelope import Envelope
from immuno_cli.report.gathering.traces import usual_range
from immuno_cli.settings import written

_BUCKETS = 700
_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


@chart_style()
def rhythm_chart(model: Model, column: int, group: str | None, wide: bool) -> Markup:
    assert model.rhythm
    rhythm, period = model.rhythm, float(model.rhythm.periods[column])
    # The middle of each slot, from before the period's start to after its end.
    times = rhythm.start + rhythm.slot * (np.arange(-1, round(period / rhythm.slot) + 2) + 0.5)
    usual, stretch = (part[:, column] for part in rhythm.at(MONDAY + times, np.zeros((0, 0))))
    low, high = (usual + stretch * edge[column] for edge in usual_range(model))
    envelope = Envelope(_BUCKETS)
    envelope.add(np.vstack([times, usual, low, high]))

    width = WIDTH if wide else 5.2
    figure = Figure((width, 2.1))
    axes = figure.add_axes((0.85 / width, 0.14, 1 - 1.1 / width, 0.72), xlim=(0, period))
    axes.fill_between(envelope.middles, envelope.lows[2], envelope.highs[3], color=BAND, linewidth=0)
    values = np.column_stack([envelope.lows[1], envelope.highs[1]]).ravel()
    axes.plot(envelope.middles.repeat(2), values, color=BLUE, linewidth=1.1)
    label_numbers(axes)
    if period == WEEK:
        axes.set_xticks(DAY * np.arange(8), [""] * 8)
        axes.set_xticks(DAY * (np.arange(7) + 0.5), _DAYS, minor=True)
        axes.tick_params(which="minor", length=0, pad=5)
    elif period == DAY:
        axes.set_xticks(HOUR * np.arange(0, 25, 4), [f"{hour:02}:00" for hour in range(0, 25, 4)])
    else:
        ticks = np.linspace(0, period, 5)
        axes.set_xticks(ticks, ["0", *map(written, ticks[1:])])
    name = short(column_title(model, column), 50 if wide else 24)
    every = {DAY: "daily", WEEK: "weekly"}.get(int(period), f"every {written(period)}")
    entitle(axes, name if group is None else f"{short(group, 20)}: {name}", every)
    return inline_svg(figure, f"The rhythm of {name}")
