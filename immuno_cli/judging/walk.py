"""One series' alarms in one block, grouped into incidents."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from immuno_cli.errors import listing, printable
from immuno_cli.judging.events import Account, Announcements, Incident, Watch
from immuno_cli.judging.notable import Notable
from immuno_cli.model.excursions import Alert
from immuno_cli.model.parts import Part
from immuno_cli.numeric.arrays import Ints

# So many alarms, on this share of the rows since the first, are an incident though none of them stands out.
# They also make any incident a level graver.
_LONG, _DENSE = 30, 0.9
# A series that drifts in and out of its range must stay out half as long as it has before, up to this.
_LONGEST = 300


@dataclass(frozen=True)
class IncidentRule:
    # The most quiet rows between two alarms of one incident.
    gap: int = 10
    # None: by what the series has shown.
    least_alarms: int | None = None


class Walk:
    """Places count the part's own rows. `rows` has the number of each in the whole input."""

    def __init__(
        self,
        watch: Watch,
        part: Part,
        rows: Ints,
        notable: Notable,
        rule: IncidentRule,
        time_of: Callable[[int], str | None],
        events: Announcements,
    ) -> None:
        self.watch, self.part, self.rows, self.notable = watch, part, rows, notable
        self.time_of, self.events, self.gap = time_of, events, rule.gap
        self.remembers = rule.least_alarms is None and bool(part.model.excursions)
        self.least_alarms = rule.least_alarms or (_LONG if self.remembers else 1)
        indexes = notable.indexes[part.places]
        self.places = np.flatnonzero(indexes >= 0)
        self.indexes = indexes[self.places]
        # How many of those are dealt with, and the last place at which anything was told.
        self._taken, self._told = 0, -1

    def through(self, alerts: Sequence[Alert]) -> None:
        changes = self.part.followed.changes
        if self.part.fresh:
            changes = changes | {0: np.flatnonzero(~self.part.model.schema.categorical).tolist()}
        # At one row, a change comes before an alert.
        for place, is_alert in sorted(
            [(place, False) for place in changes] + [(alert.row, True) for alert in alerts]
        ):
            self._take_until(place + is_alert)
            if not is_alert:
                self._change(place, changes[place])
            elif self.watch.current and self._told != place:
                self._announce(self.watch.current, self._taken - 1)
        self._take_until(len(self.rows))
        self.watch.rows += len(self.rows)

    def _take_until(self, place: int) -> None:
        """Take in the notable rows before this one, and close what has ended by then."""
        first = self._taken
        self._taken = stop = int(self.places.searchsorted(place))
        starts = first + np.flatnonzero(np.diff(self.places[first:stop], prepend=-np.inf) - 1 > self.gap)
        for start, end in pairwise([*starts.tolist(), stop]):
            self._close_before(self.places[start])
            # Most runs of alarms come and go unannounced.
            if self.watch.current or end == stop or end - start >= self.least_alarms:
                self._take(start, end)
        self._close_before(place)

    def _change(self, place: int, columns: list[int]) -> None:
        """Normal has changed. That ends the incident about it; without one, a `close` still says so."""
        names, row = [self.part.model.schema.names[column] for column in columns], int(self.rows[place])
        reason = f"a lasting change in {listing(map(printable, names))} is now normal"
        if self.part.fresh and not place:
            reason = "this group now has a normal of its own"
        incident = self.watch.current
        if incident and set(names) & set(incident.blamed):
            self._end(incident)
        else:
            time, blamed = self.time_of(int(self.part.places[place])), dict.fromkeys(names, 1)
            incident = Incident(row, time, end_row=row, end_time=time, blamed=blamed, group=self.part.group)
        self.events.close(
            row, incident, replace(incident.at_peak or Account(""), reason=reason), "new-normal"
        )

    def _close_before(self, place: int) -> None:
        watch = self.watch
        last_quiet = watch.last_alarm + self.gap - watch.rows
        if watch.current and place > last_quiet:
            if watch.current.number:
                row = int(self.rows[max(last_quiet, 0)])
                self.events.close(row, watch.current, watch.current.at_peak, "recovered")
            self._end(watch.current)

    def _end(self, incident: Incident) -> None:
        self.watch.current = None
        if incident.number:
            self.watch.longest = max(self.watch.longest, incident.alarms)

    def _take(self, start: int, stop: int) -> None:
        """Notable rows that belong together."""
        watch, places = self.watch, self.places[start:stop]
        if not watch.current:
            time = self.notable.times[self.indexes[start]]
            watch.current = Incident(int(self.rows[places[0]]), time, group=self.part.group)
            watch.first_alarm = watch.rows + int(places[0]) + 1
        incident = watch.current
        if not incident.number and incident.alarms + len(places) >= self.least_alarms:
            counts, spans = (
                incident.alarms + np.arange(1, len(places) + 1),
                watch.rows + places + 2 - watch.first_alarm,
            )
            shown = min(self.watch.longest // 2, _LONGEST) * self.notable.gradual[self.indexes[start:stop]]
            enough = np.flatnonzero(
                (counts >= self.least_alarms) & (counts >= np.maximum(_DENSE * spans, shown) * self.remembers)
            )
            # The opening tells only of the alarms up to the one that caused it.
            if len(enough):
                self._add(incident, start, opening := start + int(enough[0]) + 1)
                self._announce(incident, opening - 1)
                start = opening
        if start < stop:
            self._add(incident, start, stop)

    def _add(self, incident: Incident, start: int, stop: int) -> None:
        notable, indexes, last = self.notable, self.indexes[start:stop], int(self.places[stop - 1])
        scores = notable.scores[indexes].tolist()
        self.watch.last_alarm = self.watch.rows + last + 1
        incident.end_row, incident.end_time = int(self.rows[last]), notable.times[indexes[-1]]
        if incident.peak is None or max(scores) > incident.peak:
            highest = scores.index(max(scores))
            incident.peak, incident.at_peak = scores[highest], notable.account(indexes[highest])
            incident.peak_row = int(self.rows[self.places[start + highest]])
        incident.alarms += len(scores)
        incident.excess += sum(scores) - len(scores) * self.part.model.threshold
        incident.level = max(incident.level, *notable.levels[indexes].tolist())
        blamed = Counter(notable.leading_columns[index] for index in indexes.tolist())
        incident.blamed = dict(Counter(incident.blamed) + blamed)
        if notable.kinds:
            kinds = Counter(notable.kinds[index] for index in indexes.tolist())
            incident.kinds = dict(Counter(incident.kinds) + kinds)
        # A constant that has changed once is no worse for staying so.
        novel = incident.at_peak and incident.at_peak.problem == "novel"
        incident.long = self.remembers and incident.alarms >= _LONG and not novel

    def _announce(self, incident: Incident, taken: int) -> None:
        self._told = int(self.places[taken])
        self.events.tell(int(self.rows[self._told]), incident, self.notable.account(self.indexes[taken]))
