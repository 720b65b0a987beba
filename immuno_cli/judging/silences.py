"""Incidents about rows that did not come: from a series, from one group of a fleet, or from all of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from immuno_cli.judging.events import Account, Announcements, Incident, Watch
from immuno_cli.judging.roll_call import Passing
from immuno_cli.model.model import Model
from immuno_cli.numeric.arrays import Ints
from immuno_cli.settings import written


def longest_silence(model: Model) -> float:
    return max(model.outage_limit or 0, model.gap_limit or np.inf)


def span(length: float, model: Model) -> str:
    return written(length) if model.norms and model.norms.step else f"{length:g} in the time column's unit"


def fall_silent(watch: Watch, group: str | None, row: int, reason: str, events: Announcements) -> None:
    if not watch.silence:
        last, time, account = watch.last_row, watch.last_time, Account(reason, problem="gap")
        watch.silence = Incident(
            last, time, end_row=last, end_time=time, level=1, at_peak=account, group=group
        )
        events.tell(row, watch.silence, account)


def left_behind(model: Model) -> str:
    return f"no rows for more than {span(longest_silence(model), model)}, while other groups go on"


@dataclass(frozen=True)
class Silences:
    """Of one block. Places count its rows, of which `rows_before` came earlier."""

    rows_before: int
    time_of: Callable[[int], str | None]
    events: Announcements

    def end(self, watch: Watch, place: int) -> None:
        if watch.silence:
            row = self.rows_before + place + 1
            ended = replace(watch.silence, end_row=row, end_time=self.time_of(place))
            self.events.close(row, ended, ended.at_peak, "recovered")
            watch.silence = None

    def gap(self, watch: Watch, group: str | None, last: int | None, place: int, reason: str) -> None:
        """The times show one between these two rows. The first is None if it came before the block."""
        self._begin(watch, group, last, place, reason)
        self.end(watch, place)

    def behind_others(self, watch: Watch, group: str, model: Model, places: Ints, passing: Passing) -> None:
        """For a group with rows at these places, which may be none."""
        due = passing.overdue(np.append(watch.seen_at, passing.ticks[places]), longest_silence(model))
        for index in np.flatnonzero(due < np.append(places, len(passing.ticks))).tolist():
            self._begin(
                watch, group, int(places[index - 1]) if index else None, int(due[index]), left_behind(model)
            )
            if index < len(places):
                self.end(watch, int(places[index]))

    def _begin(self, watch: Watch, group: str | None, last: int | None, place: int, reason: str) -> None:
        # One that has never reported is missing from the moment that this is noticed.
        last = place if last is None and not watch.last_row else last
        if last is not None:
            watch.last_row, watch.last_time = self.rows_before + last + 1, self.time_of(last)
        fall_silent(watch, group, self.rows_before + place + 1, reason, self.events)
