"""The few rows that --top keeps of a run, in memory that does not grow with the rest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from immuno_cli.jobs.detect.formats import Formatter
from immuno_cli.judging.events import Event, Incident
from immuno_cli.judging.incidents import Incidents
from immuno_cli.judging.phrases import FINDING
from immuno_cli.judging.results import Results
from immuno_cli.model.model import Status
from immuno_cli.numeric.arrays import Ints
from immuno_cli.reading.blocks import Block

# No column of a user's is likely to have this name.
_ROW = " row of the run "


class Top:
    """The strangest rows; or `by_incident`, the peak row of each of the gravest incidents."""

    def __init__(self, count: int, by_incident: bool, explained_share: float) -> None:
        self.count, self.by_incident, self.explained_share = count, by_incident, explained_share
        self._ranked = pl.DataFrame(schema={_ROW: pl.Int64, "level": pl.Int64, "weight": pl.Float64})
        self._lines = pl.DataFrame(schema={_ROW: pl.Int64})

    def add(
        self, results: Results[Block], events: Sequence[Event], incidents: Incidents, formatter: Formatter
    ) -> None:
        """`incidents` have seen these rows."""
        first, running = incidents.rows - len(results.status) + 1, list[Incident]()
        if self.by_incident:
            self.rank(events)
            running = incidents.running
            results = _with_accounts(results, [*running, *(event.incident for event in events)], first)
        else:
            shown = (
                results.status == Status.ANOMALY if formatter.only_anomalies else ~np.isnan(results.scores)
            )
            places = np.flatnonzero(shown)
            self._rank(pl.DataFrame({_ROW: first + places, "level": 0, "weight": results.scores[places]}))
        wanted = np.union1d(self._ranked[_ROW].to_numpy(), np.array(list(map(_peak_row, running)), int))
        self._lines = self._lines.filter(np.isin(self._lines[_ROW].to_numpy(), wanted))
        if len(new := wanted[wanted >= first]):
            self._lines = pl.concat(
                [self._lines, _own_copy(formatter.frame(results), new, first)], how="diagonal"
            )

    def rank(self, events: Sequence[Event]) -> None:
        closed = [event.incident for event in events if event.name == "close" and self.by_incident]
        lines = [
            (_peak_row(one), *one.gravity)
            for one in closed
            if one.peak is not None or one.end_row > one.start_row
        ]
        self._rank(pl.DataFrame(lines, self._ranked.schema, orient="row"))

    def lines(self) -> pl.DataFrame:
        return self._ranked.select(_ROW).join(self._lines, _ROW, maintain_order="left").drop(_ROW)

    def _rank(self, new: pl.DataFrame) -> None:
        ranked = pl.concat([self._ranked, new.cast(self._ranked.schema)])
        ranked = ranked.sort("level", "weight", _ROW, descending=[True, True, False])
        self._ranked = ranked.unique(_ROW, keep="first", maintain_order=True).head(self.count)


def _peak_row(incident: Incident) -> int:
    """Of a gap, the row that ends it."""
    return incident.peak_row or incident.end_row


def _with_accounts(results: Results[Block], incidents: Sequence[Incident], first: int) -> Results[Block]:
    """A row that stands out or ends a gap may be no anomaly, and then only its incident has the reason."""
    lines = {
        place: {
            "row": place,
            "problem": account.problem,
            **next(iter(account.causes), {}),
            "phrase": account.reason,
        }
        for incident in incidents
        if (account := incident.at_peak)
        and (place := _peak_row(incident) - first) >= 0
        and results.status[place] != Status.ANOMALY
    }
    others = results.findings.filter(~pl.col("row").is_in(list(lines)))
    return replace(results, findings=others.vstack(pl.DataFrame(list(lines.values()), FINDING)))


def _own_copy(frame: pl.DataFrame, rows: Ints, first: int) -> pl.DataFrame:
    """Gathered text would keep all of its block alive."""
    return pl.read_ipc(frame[rows - first].with_columns(pl.Series(_ROW, rows)).write_ipc(None).getvalue())
