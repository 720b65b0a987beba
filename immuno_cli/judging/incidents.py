"""The incidents of a run: of its one series, or of each group of its fleet."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from immuno_cli.columns.table import Table, row_times
from immuno_cli.columns.times import one_clock
from immuno_cli.judging.events import Account, Announcements, Event, Incident, Watch
from immuno_cli.judging.notable import Notable
from immuno_cli.judging.results import Results
from immuno_cli.judging.roll_call import Passing, RollCall
from immuno_cli.judging.silences import Silences, fall_silent, left_behind, longest_silence, span
from immuno_cli.judging.walk import IncidentRule, Walk
from immuno_cli.model.excursions import Alert
from immuno_cli.model.model import Model, Status
from immuno_cli.model.parts import Part
from immuno_cli.model.signals import sources
from immuno_cli.numeric.arrays import Floats, Ints, Mask
from immuno_cli.settings import written
from immuno_cli.stored import stored

# For `Watch.seen_at`: so late that the group cannot be overdue.
_NEVER = 2**62
# Fewer rows may be out of order by chance.
_SHOW_ORDER = 10
# A log is newest first if its time falls so many times as often as it rises.
_FALLS_A_RISE = 4


@stored("incidents")
@dataclass
class Incidents:
    """Rows count from 1, across all runs that share a state."""

    rows: int = 0
    announced: int = 0
    # Of the one series, or of a fleet as a whole.
    whole: Watch = field(default_factory=Watch)
    groups: dict[str, Watch] = field(default_factory=dict)
    roll_call: RollCall = field(default_factory=RollCall)
    newest_first: bool = False

    @property
    def open(self) -> list[Incident]:
        found = [incident for watch in (self.whole, *self.groups.values()) for incident in watch.open]
        return sorted(found, key=lambda incident: incident.number or 0)

    @property
    def running(self) -> list[Incident]:
        """Also those that are not announced yet."""
        return [watch.current for watch in (self.whole, *self.groups.values()) if watch.current]

    def observe(self, model: Model, results: Results[Table], rule: IncidentRule) -> list[Event]:
        """The events of the next rows. They do not depend on how the input is cut into blocks."""

        def time_of(place: int) -> str | None:
            return row_times(results.table, model.schema, np.array([place]))[0]

        events, automatic = Announcements(), rule.least_alarms is None
        silences = Silences(self.rows, time_of, events)
        self._meet_groups(model, results.parts, silences)
        readings, groups = results.rows.times, results.rows.groups
        times = None if readings is None else one_clock(readings, model.schema.month_first)
        passing = None
        if groups and times is not None:
            passing = self.roll_call.observe(times, groups, longest_silence(model))
        # A silence that was told already ends with the next row, and is not told again as a gap.
        told = {int(part.places[0]) for part in results.parts if self._watch(part).silence}
        told |= {0} if self.whole.silence else set()
        silences.end(self.whole, 0)
        for part in results.parts:
            silences.end(self._watch(part), int(part.places[0]))
        if automatic:
            self._find_silences(model, results.parts, passing, silences, told)
        self._note_last_rows(model, results, times, passing)

        alerts = [
            _alerts(self._watch(part), part, judged, results, model) if automatic else []
            for part, judged in zip(results.parts, results.judged, strict=True)
        ]
        notable = Notable(model, results, alerts)
        for part, own in zip(results.parts, alerts, strict=True):
            rows = self.rows + 1 + part.places
            Walk(self._watch(part), part, rows, notable, rule, time_of, events).through(own)
        self.rows += len(results.status)
        if times is not None and len(times) > _SHOW_ORDER:
            steps = np.diff(times)
            self.newest_first = bool((steps < 0).sum() > _FALLS_A_RISE * (steps > 0).sum())
        return self._numbered(events)

    def grow_stale(self, seconds: float) -> list[Event]:
        """No row has come for so long, by the wall clock."""
        events = Announcements()
        fall_silent(self.whole, None, self.rows, f"no new rows for {written(seconds)}", events)
        return self._numbered(events)

    def end_input(self, model: Model) -> list[Event]:
        """Where groups come one after the other, only the end shows which of them have stopped early."""
        events, latest = Announcements(), self.roll_call.latest
        if not latest or self.roll_call.in_turns:
            return []
        for group, watch in self.groups.items():
            if watch.last_seconds and latest - watch.last_seconds > longest_silence(model.of(group)):
                fall_silent(watch, group, self.rows, left_behind(model.of(group)), events)
        return self._numbered(events)

    def closing(self) -> list[Event]:
        """What would be announced if no more input were to come."""
        return self._in_time_order(
            [Event("close", self.rows, incident, incident.at_peak, "end-of-input") for incident in self.open]
        )

    def _in_time_order(self, events: list[Event]) -> list[Event]:
        """In a log that is newest first, an incident's last row has the time at which it began."""
        return [event.turned() if self.newest_first and event.name == "close" else event for event in events]

    def _watch(self, part: Part) -> Watch:
        return self.whole if part.group is None else self.groups[part.group]

    def _numbered(self, announcements: Announcements) -> list[Event]:
        events = announcements.in_order(self.announced)
        self.announced += sum(event.name == "open" for event in events)
        return self._in_time_order(events)

    def _meet_groups(self, model: Model, parts: Sequence[Part], block: Silences) -> None:
        """Announce, once, each group that training did not know."""
        if not (fleet := model.fleet):
            return
        self.groups = self.groups or {group: Watch() for group in fleet.expected}
        for part in parts:
            if part.group is None or part.group in self.groups:
                continue
            # It cannot be missed before it has come.
            self.groups[part.group] = Watch(seen_at=_NEVER)
            if part.group not in fleet.members and part.group not in fleet.small:
                row, time = self.rows + int(part.places[0]) + 1, block.time_of(int(part.places[0]))
                account = Account("a new group, judged by what the fleet has in common", problem="new-group")
                incident = Incident(row, time, end_row=row, end_time=time, at_peak=account, group=part.group)
                block.events.tell(row, incident, account)
                block.events.close(row, incident, account, "new-normal")

    def _find_silences(
        self, model: Model, parts: Sequence[Part], passing: Passing | None, silences: Silences, told: set[int]
    ) -> None:
        for part in parts:
            for own, length in part.followed.outages.items():
                place, reason = int(part.places[own]), f"no rows for {span(length, part.model)}"
                if place in told:
                    continue
                if not passing or not passing.in_turns[place]:
                    silences.gap(
                        self._watch(part),
                        part.group,
                        int(part.places[own - 1]) if own else None,
                        place,
                        reason,
                    )
                elif passing.after_gap[place]:
                    silences.gap(self.whole, None, place - 1 if place else None, place, reason)
        if passing and passing.in_turns.any():
            places: dict[str | None, list[Ints]] = {}
            for part in parts:
                places.setdefault(part.group, []).append(part.places)
            for group, watch in self.groups.items():
                own_places = np.concatenate(places.get(group, [np.zeros(0, int)]))
                if len(own_places) and own_places[0] in told:
                    watch.seen_at = _NEVER
                silences.behind_others(watch, group, model.of(group), own_places, passing)

    def _note_last_rows(
        self, model: Model, results: Results[Table], times: Floats | None, passing: Passing | None
    ) -> None:
        series = [(self._watch(part), part.places) for part in results.parts]
        series.append((self.whole, np.arange(len(results.status))))
        lasts = np.array([places[-1] for _, places in series])
        for (watch, places), last, time in zip(
            series, lasts.tolist(), row_times(results.table, model.schema, lasts), strict=True
        ):
            watch.last_row, watch.last_time = self.rows + last + 1, time
            if len(judged := places[results.status[places] <= Status.ANOMALY]):
                watch.last_score = float(results.scores[judged[-1]])
            if passing and times is not None:
                watch.seen_at = int(passing.ticks[last])
                watch.last_seconds = None if np.isnan(times[last]) else float(times[last])


def _alerts(
    watch: Watch, part: Part, pieces: Sequence[tuple[Ints, Floats]], results: Results[Table], whole: Model
) -> list[Alert]:
    model, status = part.model, results.status[part.places]
    if not model.norms or not (memory := (None if part.fresh else watch.excursions) or model.excursions):
        return []
    readings = part.followed.track.observed[-len(status) :]
    judged = np.empty(readings.shape)
    for rows, values in pieces:
        judged[rows] = values
    shown = sources(model.norms, judged, readings, results.scores[part.places])
    alarms = _within_ranges(model, judged, np.flatnonzero(status == Status.ANOMALY))
    adapts = bool(part.followed.memory and part.followed.memory.adaptation)
    alerts, watch.excursions = memory.observe(shown, alarms, adapts)
    # What a fleet has in common knows too little of one group to overrule a row's verdict.
    borrowed = whole.fleet and (part.group not in whole.fleet.members or part.group in whole.fleet.small)
    counts = status == Status.ANOMALY if borrowed else status != Status.INVALID
    return [alert for alert in alerts if counts[alert.row]]


def _within_ranges(model: Model, judged: Floats, rows: Ints) -> Mask:
    """The alarms for which the score must speak. A number outside its range is its own column's signal."""
    values, alarms = judged[rows], np.zeros(len(judged), bool)
    outside = ((values < model.guards.low) | (values > model.guards.high)) & ~model.schema.categorical
    alarms[rows] = ~outside.any(axis=1)
    return alarms
