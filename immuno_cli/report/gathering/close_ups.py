"""The gravest incidents, each with the rows before, in and after it.

Which are the gravest shows only when they close. So each is recorded from the moment it opens, starting
with the latest rows of its series, and is let go once enough graver ones have closed.
"""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from immuno_cli.columns.schema import Schema
from immuno_cli.judging.events import Event, Incident
from immuno_cli.numeric.arrays import Floats, Ints
from immuno_cli.report.gathering.envelope import Envelope
from immuno_cli.report.gathering.traces import Traces, lines_of

MOST_LISTED = 20
# Rows on each side of an incident: for the first series to report, and for the rest of a large fleet.
CONTEXT, _SHORT_CONTEXT = 150, 20
# So many series, divided by the number of columns, get the long context, and can be recorded in full at once.
_ROOM = 1_000
_BUCKETS, _FEW_BUCKETS, _MOST_COLUMNS = 500, 32, 3
# A column that fewer than one in so many alarms of a fault name is no part of it.
_STRAY = 10


@dataclass
class CloseUp:
    group: str | None
    # The row that its context leads up to.
    since: int
    envelope: Envelope
    # Those that the envelope keeps; None for all, while it is not known which are to blame.
    columns: list[int] | None = None
    closing: Event | None = None
    has_begun: bool = False
    rows_after: int = 0

    @property
    def incident(self) -> Incident:
        assert self.closing
        return self.closing.incident

    def take(self, traces: Traces | None, recent: Floats | None, context: int) -> None:
        """`recent` has the lines of its series' last rows before the block."""
        numbers: Ints = np.zeros(0, int)
        if traces and self.group in traces.places:
            numbers = traces.numbers[traces.places[self.group]]
        start, stop = 0, len(numbers)
        if not self.has_begun:
            self.has_begun, start = True, int(numbers.searchsorted(self.since)) - context
            if start < 0 and recent is not None:
                self._add(recent[:, start:])
        if self.closing:
            after = int(numbers.searchsorted(self.closing.row, "right"))
            stop = min(stop, after + context - self.rows_after)
            self.rows_after += stop - after
        if traces and max(start, 0) < stop:
            self._add(traces.lines(self.group, slice(max(start, 0), stop)))

    def _add(self, lines: Floats) -> None:
        self.envelope.add(lines if self.columns is None else lines[lines_of(self.columns)])


class CloseUps:
    def __init__(self, schema: Schema) -> None:
        self._schema, self._room = schema, max(_ROOM // len(schema.columns), MOST_LISTED)
        self.count = 0
        # The gravest first.
        self.listed: list[CloseUp] = []
        self._open: dict[int, CloseUp] = {}
        self._recent: dict[str | None, Floats] = {}
        self._favoured: set[str | None] = set()

    def begin(self, incident: Incident, row: int) -> None:
        if not incident.number or incident.number in self._open:
            return
        if len(self._open) < self._room:
            self._open[incident.number] = CloseUp(incident.group, row, Envelope(_BUCKETS))
        else:
            columns = self._columns_of(incident)
            self._open[incident.number] = CloseUp(incident.group, row, Envelope(_FEW_BUCKETS), columns)

    def add(self, traces: Traces | None, events: Sequence[Event]) -> None:
        """Without traces, the run is over."""
        places = traces.places if traces else {}
        if len(self._favoured) < self._room:
            new = sorted(
                places.keys() - self._favoured, key=lambda group: (places[group][0], group is not None)
            )
            self._favoured.update(new[: self._room - len(self._favoured)])
        self._follow(events)
        for one in (*self._open.values(), *self.listed):
            one.take(traces, self._recent.get(one.group), self._context(one.group))
        if traces:
            for group in places:
                self._remember(group, traces)

    def _follow(self, events: Sequence[Event]) -> None:
        closed = []
        for event in events:
            # A silence that the wall clock or the end of the input shows is first heard of when it closes.
            self.begin(event.incident, event.row)
            if event.name == "close" and event.incident.number:
                closed.append(self._open.pop(event.incident.number))
                closed[-1].closing = event
        self.count += len(closed)
        self.listed = heapq.nlargest(MOST_LISTED, self.listed + closed, key=lambda one: one.incident.gravity)
        for one in self.listed:
            if one.columns is None:
                one.columns = self._columns_of(one.incident)
                one.envelope.keep(lines_of(one.columns))

    def _columns_of(self, incident: Incident) -> list[int]:
        """Those that its reason names, and then those most often to blame."""
        if self._schema.group_by and incident.group is None:
            return []
        named = [cause["column"] for cause in incident.at_peak.causes] if incident.at_peak else []
        blamed = Counter(incident.blamed).most_common()
        often = [name for name, count in blamed if _STRAY * count >= incident.alarms]
        names = list(dict.fromkeys(named + often)) or self._schema.names
        return [self._schema.names.index(name) for name in names[:_MOST_COLUMNS]]

    def _context(self, group: str | None) -> int:
        return CONTEXT if group in self._favoured else _SHORT_CONTEXT

    def _remember(self, group: str | None, traces: Traces) -> None:
        context = self._context(group)
        lines = traces.lines(group, slice(-context, None))
        self._recent[group] = np.hstack([self._recent.get(group, lines[:, :0]), lines])[:, -context:].copy()
