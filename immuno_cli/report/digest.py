"""What a report shows of a run, gathered block by block in memory that does not grow with the rows."""

from collections.abc import Sequence

import numpy as np

from immuno_cli.columns.labels import LabelSet
from immuno_cli.columns.table import Table
from immuno_cli.judging.events import Event, Incident
from immuno_cli.judging.results import Results, Totals
from immuno_cli.judging.sink import Sink
from immuno_cli.judging.walk import IncidentRule
from immuno_cli.model.model import Model, Status
from immuno_cli.report.gathering.alarms import Alarm, AlarmLog
from immuno_cli.report.gathering.clock import Clock
from immuno_cli.report.gathering.close_ups import MOST_LISTED, CloseUps
from immuno_cli.report.gathering.envelope import Envelope
from immuno_cli.report.gathering.groups import GroupLog
from immuno_cli.report.gathering.points import PointSample
from immuno_cli.report.gathering.traces import Traces, drawable

# About one for each pixel across a chart. Hundreds of columns make do with fewer.
_MOST_BUCKETS, _LEAST_BUCKETS, _BUCKETS_OF_ALL_COLUMNS = 1_024, 128, 200_000


class Digest(Sink):
    explains = True

    def __init__(
        self, model: Model, rule: IncidentRule, labels: LabelSet | None = None, series: bool = True
    ) -> None:
        self.model, self.rule, self.labels = model, rule, labels
        # Otherwise neighbouring alarms have nothing to do with each other.
        self.is_series = series and model.ordered
        schema, width = model.schema, len(model.schema.columns)
        self.rows_before, self.totals = 0, Totals()
        self.clock = Clock(schema)
        self.overview = Envelope(
            int(np.clip(_BUCKETS_OF_ALL_COLUMNS // width, _LEAST_BUCKETS, _MOST_BUCKETS))
        )
        # A spike alarms for as long as it is in the window.
        self.alarms = AlarmLog(schema, max(rule.gap, model.window) if self.is_series else None)
        self.close_ups = CloseUps(schema)
        self.groups = GroupLog(self.clock) if model.fleet else None
        # With a rhythm, what is flagged depends on the time as well.
        on_a_plane = width == 2 and model.window == 1 and not schema.categorical.any()
        on_a_plane &= not (model.fleet or model.rhythm or model.rates)
        self.samples = {Status.NORMAL: PointSample(), Status.ANOMALY: PointSample()} if on_a_plane else {}

    def start(self, rows_before: int, still_open: Sequence[Incident] = ()) -> None:
        self.rows_before = rows_before
        for incident in still_open:
            self.close_ups.begin(incident, rows_before + 1)

    def add(self, results: Results[Table], events: Sequence[Event]) -> None:
        numbers = self.rows_before + self.totals.rows + 1 + np.arange(len(results.status))
        self.totals += Totals.of(results.status)
        positions, labelled = self.clock.positions(results.table, results.rows, numbers), None
        if self.labels:
            normal, has_label = self.labels.read(results.table)
            labelled = has_label & ~normal
        traces = Traces(self.model, results, numbers, positions, labelled)
        self.overview.add(traces.lines(None))
        self.alarms.add(results, traces)
        if self.groups:
            self.groups.add(results, positions)
        self._add_events(traces, events)
        for status, sample in self.samples.items():
            points = drawable(results.values[results.status == status])
            sample.add(points[~np.isnan(points).any(axis=1)])

    def close(self, events: Sequence[Event]) -> None:
        self._add_events(None, events)

    def _add_events(self, traces: Traces | None, events: Sequence[Event]) -> None:
        if self.is_series:
            self.close_ups.add(traces, events)
            if self.groups:
                self.groups.add_events(events)

    def other_alarms(self) -> list[Alarm]:
        """The highest that are no part of a listed incident."""
        listed = [one.incident for one in self.close_ups.listed if one.incident.alarms]
        return [
            alarm
            for alarm in self.alarms.highest
            if not any(
                one.group == alarm.group and one.start_row <= alarm.row <= one.end_row for one in listed
            )
        ][:MOST_LISTED]
