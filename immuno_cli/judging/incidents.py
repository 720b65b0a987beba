"""Alarms grouped into incidents, of which those are announced that someone should be woken for."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from immuno_cli.columns.table import Table, row_times
from immuno_cli.errors import listing, printable
from immuno_cli.judging.events import Account, Event, Incident
from immuno_cli.judging.notable import Notable
from immuno_cli.judging.results import Results
from immuno_cli.model.excursions import Alert, Excursions
from immuno_cli.model.model import Model, Status
from immuno_cli.model.signals import sources
from immuno_cli.numeric.arrays import Floats, Ints, Mask
from immuno_cli.settings import written
from immuno_cli.stored import stored

# So many alarms, on this share of the rows since the first, are an incident though none of them stands out.
# They also make any incident a level graver.
_LONG, _DENSE = 30, 0.9
# What can happen at a row, in the order in which it is dealt with.
_OUTAGE, _CHANGE, _ALERT = range(3)


@dataclass(frozen=True)
class IncidentRule:
    # The most quiet rows between two alarms of one incident.
    gap: int = 10
    # None: by what the series has shown.
    least_alarms: int | None = None


@stored("incidents")
@dataclass
class Incidents:
    """Rows count from 1, across all runs that share a state."""

    rows: int = 0
    announced: int = 0
    current: Incident | None = None
    # While no rows come.
    silence: Incident | None = None
    # Of the last row, as written.
    last_time: str | None = None
    # None until it has seen more than the model's own has.
    excursions: Excursions | None = None

    @property
    def open(self) -> list[Incident]:
        return [incident for incident in (self.current, self.silence) if incident and incident.number]

    def observe(self, model: Model, results: Results[Table], rule: IncidentRule) -> list[Event]:
        """The events of the next rows. They do not depend on how the series is cut into blocks."""
        automatic = rule.least_alarms is None
        alerts = self._alerts(model, results) if automatic else []
        least = rule.least_alarms or (_LONG if model.excursions else 1)
        block = _Block(self, model, results, Notable(model, results, alerts), rule.gap, least, automatic)
        outages = results.followed.outages if automatic else {}
        moments = [(row, _OUTAGE) for row in {*outages, *([0] if self.silence else [])}]
        moments += [(row, _CHANGE) for row in results.followed.changes] + [
            (alert.row, _ALERT) for alert in alerts
        ]
        for place, what in sorted(moments):
            if what == _ALERT:
                block.alert(place)
            elif what == _CHANGE:
                block.change(place)
            else:
                block.outage(place)
        block.take_until(len(results.status))
        self.rows += len(results.status)
        self.last_time = block.time(len(results.status) - 1)
        return block.events

    def fall_silent(self, seconds: float) -> list[Event]:
        """No row has come for so long, by the wall clock."""
        if self.silence:
            return []
        self.silence = self.numbered(
            _missing_data(self.rows, self.last_time, f"no new rows for {written(seconds)}")
        )
        return [Event("open", self.rows, replace(self.silence), self.silence.at_peak)]

    def closing(self) -> list[Event]:
        """What would be announced if the input ended here."""
        return [
            Event("close", self.rows, incident, incident.at_peak, "end-of-input") for incident in self.open
        ]

    def numbered(self, incident: Incident) -> Incident:
        self.announced += 1
        incident.number = self.announced
        return incident

    def _alerts(self, model: Model, results: Results[Table]) -> list[Alert]:
        if not model.norms or not (memory := self.excursions or model.excursions):
            return []
        readings = results.followed.track.observed[-len(results.status) :]
        judged = np.concatenate(results.judged)
        shown = sources(model.norms, judged, readings, results.scores)
        alerts, self.excursions = memory.observe(shown, _within_ranges(model, judged, results.alarms))
        return [alert for alert in alerts if results.status[alert.row] != Status.INVALID]


def _within_ranges(model: Model, judged: Floats, rows: Ints) -> Mask:
    """The alarms for which the score must speak. A number outside its range is its own column's signal."""
    values, alarms = judged[rows], np.zeros(len(judged), bool)
    outside = ((values < model.guards.low) | (values > model.guards.high)) & ~model.schema.categorical
    alarms[rows] = ~outside.any(axis=1)
    return alarms


def _missing_data(row: int, time: str | None, reason: str) -> Incident:
    return Incident(row, time, end_row=row, end_time=time, level=1, at_peak=Account(reason, problem="gap"))


class _Block:
    """One walk through a block. Places count from its first row."""

    def __init__(
        self,
        incidents: Incidents,
        model: Model,
        results: Results[Table],
        notable: Notable,
        gap: int,
        least_alarms: int,
        automatic: bool,
    ) -> None:
        self.incidents, self.model, self.results, self.notable = incidents, model, results, notable
        self.gap, self.least_alarms, self.remembers = gap, least_alarms, automatic and bool(model.excursions)
        self.events: list[Event] = []
        # The notable rows that are dealt with.
        self._taken = 0

    def row(self, place: int) -> int:
        return self.incidents.rows + int(place) + 1

    def time(self, place: int) -> str | None:
        if place < 0:
            return self.incidents.last_time
        return row_times(self.results.table, self.model.schema, np.array([place]))[0]

    def take_until(self, place: int) -> None:
        """Take in the notable rows before this one, and close what has ended by then."""
        places, first = self.notable.places, self._taken
        self._taken = stop = int(places.searchsorted(place))
        starts = first + np.flatnonzero(np.diff(places[first:stop], prepend=-np.inf) - 1 > self.gap)
        for start, end in pairwise([*starts.tolist(), stop]):
            self._close_before(places[start])
            # Most runs of alarms come and go unannounced.
            if self.incidents.current or end == stop or end - start >= self.least_alarms:
                self._take(start, end)
        self._close_before(place)

    def alert(self, place: int) -> None:
        self.take_until(place + 1)
        incident, told = self.incidents.current, self.events and self.events[-1].row == self.row(place)
        if incident and not (told and self.events[-1].incident.number == incident.number):
            self._announce(incident, self._taken - 1)

    def change(self, place: int) -> None:
        """Normal has changed. That ends the incident about it; without one, a `close` still says so."""
        self.take_until(place)
        names = [self.model.schema.names[column] for column in self.results.followed.changes[place]]
        account = Account(f"a lasting change in {listing(map(printable, names))} is now normal")
        incident, row = self.incidents.current, self.row(place)
        if incident and set(names) & set(incident.blamed):
            self.incidents.current = None
        else:
            time = self.time(place)
            incident = Incident(row, time, end_row=row, end_time=time, blamed=dict.fromkeys(names, 1))
        causes = incident.at_peak or account
        self.events.append(
            Event("close", row, incident, replace(causes, reason=account.reason), "new-normal")
        )

    def outage(self, place: int) -> None:
        """This row is the first after a silence, which the wall clock or the rows' own times have shown."""
        self.take_until(place)
        incidents, row = self.incidents, self.row(place)
        incident, incidents.silence = incidents.silence, None
        if not incident:
            length, clocked = self.results.followed.outages[place], self.model.norms and self.model.norms.step
            reason = (
                f"no rows for {written(length)}"
                if clocked
                else f"no rows while the time moved on by {length:g}"
            )
            incident = incidents.numbered(_missing_data(row - 1, self.time(place - 1), reason))
            self.events.append(Event("open", row, incident, incident.at_peak))
        ended = replace(incident, end_row=row, end_time=self.time(place))
        self.events.append(Event("close", row, ended, ended.at_peak, "recovered"))

    def _close_before(self, place: int) -> None:
        incident = self.incidents.current
        if incident and self.row(place) - incident.end_row - 1 > self.gap:
            self.incidents.current = None
            if incident.number:
                row = max(incident.end_row + self.gap + 1, self.row(0))
                self.events.append(Event("close", row, incident, incident.at_peak, "recovered"))

    def _take(self, start: int, stop: int) -> None:
        """Notable rows that belong together."""
        notable = self.notable
        incident = self.incidents.current or Incident(self.row(notable.places[start]), notable.times[start])
        self.incidents.current = incident
        if not incident.number:
            counts = incident.alarms + np.arange(1, stop - start + 1)
            spans = self.row(0) + notable.places[start:stop] - incident.start_row + 1
            enough = np.flatnonzero(
                (counts >= self.least_alarms) & (counts >= _DENSE * spans * self.remembers)
            )
            # The opening tells only of the alarms up to the one that caused it.
            if len(enough):
                self._add(incident, start, opening := start + int(enough[0]) + 1)
                self._announce(incident, opening - 1)
                start = opening
        if start < stop:
            self._add(incident, start, stop)

    def _add(self, incident: Incident, start: int, stop: int) -> None:
        notable, scores = self.notable, self.notable.scores[start:stop].tolist()
        incident.end_row, incident.end_time = self.row(notable.places[stop - 1]), notable.times[stop - 1]
        if incident.peak is None or max(scores) > incident.peak:
            incident.peak, incident.at_peak = max(scores), notable.account(start + scores.index(max(scores)))
        incident.alarms += len(scores)
        incident.excess += sum(scores) - len(scores) * self.model.threshold
        incident.level = max(incident.level, *notable.levels[start:stop].tolist())
        incident.blamed = dict(Counter(incident.blamed) + Counter(notable.leading_columns[start:stop]))
        # A constant that has changed once is no worse for staying so.
        novel = incident.at_peak and incident.at_peak.problem == "novel"
        incident.long = self.remembers and incident.alarms >= _LONG and not novel

    def _announce(self, incident: Incident, index: int) -> None:
        name = "update" if incident.number else "open"
        incident = incident if incident.number else self.incidents.numbered(incident)
        row = self.row(self.notable.places[index])
        self.events.append(Event(name, row, replace(incident), self.notable.account(index)))
