"""One incident from near by: its columns against what was expected of them, and the score."""

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from immuno_cli.judging.events import Incident
from immuno_cli.report.charts.drawing import AMBER, HOLE, RED, chart_style, inline_svg
from immuno_cli.report.charts.panels import Drawn, draw_column, draw_scores, shade, stacked
from immuno_cli.report.charts.time_axis import usual_space, without_strays
from immuno_cli.report.charts.timeline import view_of
from immuno_cli.report.digest import Digest
from immuno_cli.report.gathering.close_ups import CONTEXT, CloseUp
from immuno_cli.report.gathering.traces import ColumnLine, Line, drawable


@chart_style()
def close_up_chart(close_up: CloseUp, digest: Digest) -> Markup | None:
    """None if its series has no row in this run."""
    envelope, incident, columns = close_up.envelope, close_up.incident, close_up.columns or []
    if not len(envelope):
        return None
    missing = bool(incident.at_peak and incident.at_peak.problem == "gap")
    start, end = _span(close_up, digest, missing)
    firsts, lasts = envelope.lows[Line.POSITION], envelope.highs[Line.POSITION]
    # Context beyond a long gap would leave no room for the incident.
    reach = max(3 * CONTEXT * usual_space(firsts, lasts), end - start)
    near = (lasts >= start - reach) & (firsts <= end + reach)
    # Under a state, all of this run's rows may have come long after it.
    near |= not near.any()
    view = firsts[near].min(initial=start if missing else end), lasts[near].max(initial=end)

    model = digest.model.of(incident.group)
    heights = [*[1.5 if len(columns) == 1 else 1.0] * len(columns), 0.5]
    figure, panels = stacked(heights, view, digest.clock, model)
    for axes in panels:
        shade(axes, np.array([[start, end]]), HOLE if missing else AMBER)
    drawn = Drawn(envelope, view)
    for place, (axes, column) in enumerate(zip(panels, columns, strict=False)):
        draw_column(axes, drawn, place, digest.model, column)
        drawn.dashes(axes, ColumnLine.EXPECTED.of(place))
        _ring_peak(axes, drawn, incident, model.schema.names[column])
    draw_scores(panels[-1], drawn, model, ticks=1)
    return inline_svg(figure, f"Close-up of incident {incident.number}")


def _span(close_up: CloseUp, digest: Digest, missing: bool) -> tuple[float, float]:
    start, end = digest.clock.spans([close_up.incident])[0]
    first, last = without_strays(
        close_up.envelope.lows[Line.POSITION], close_up.envelope.highs[Line.POSITION]
    )
    if np.isnan(start):
        return first, last
    # A group that is silent still has been so for as long as the others have reported.
    if missing and close_up.closing and close_up.closing.ended == "end-of-input":
        return start, max(end, view_of(digest)[1])
    # It may have begun in an earlier run, or at a wrong date.
    if not missing and start <= last and end >= first:
        return max(start, first), min(end, last)
    return start, end


def _ring_peak(axes: Axes, drawn: Drawn, incident: Incident, column: str) -> None:
    """The reading that the reason speaks of."""
    cause = next(iter(incident.at_peak.causes if incident.at_peak else ()), {})
    here = (drawn.lows[Line.ROW] <= incident.peak_row) & (incident.peak_row <= drawn.highs[Line.ROW])
    if here.any() and cause.get("column") == column and cause["observed"] is not None:
        reading = drawable(np.array(cause["observed"]))
        axes.plot(drawn.xs[here.argmax()], reading, "o", color=RED, markersize=9, fillstyle="none")
