"""The alarms of a run, cut down to the highest ones and the columns to blame."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from immuno_cli.columns.schema import Schema
from immuno_cli.columns.table import Table, find_columns, row_times
from immuno_cli.judging.phrases import plain
from immuno_cli.judging.results import Results
from immuno_cli.model.cuts import LEVELS
from immuno_cli.model.model import Status
from immuno_cli.numeric.arrays import Ints
from immuno_cli.report.gathering.traces import Traces

# More than are listed, since those that belong to a listed incident are left out.
_MOST_KEPT = 60
_MOST_CELLS = 10


@dataclass(frozen=True)
class Alarm:
    row: int
    time: str | None
    group: str | None
    score: float
    level: str
    reason: str
    # Of a table's row: the text of its cells by their columns, and the columns that the reason names.
    cells: dict[str, str]
    named: list[str]


def columns_to_show(alarms: Sequence[Alarm]) -> list[str]:
    """In their own order. Of a wide table, those that these alarms name most often."""
    names = list(alarms[0].cells) if alarms else []
    often = dict(Counter(name for alarm in alarms for name in alarm.named).most_common(_MOST_CELLS))
    return [name for name in names if len(names) <= _MOST_CELLS or name in often]


class AlarmLog:
    def __init__(self, schema: Schema, gap: int | None) -> None:
        """Alarms of one series that at most `gap` rows part are one burst. None: each stands alone."""
        self._schema, self._gap = schema, gap
        # The peak of each of the highest bursts, by the burst's first row.
        self._peaks: dict[int, Alarm] = {}
        # For each series that is in a burst: that row, and the quiet rows since its last alarm.
        self._bursts: dict[str | None, tuple[int, int]] = {}
        # For each column: the alarms that name it first, and by how much they pass the threshold in all.
        self.named, self._excess = np.zeros(len(schema.columns), int), np.zeros(len(schema.columns))

    @property
    def highest(self) -> list[Alarm]:
        return list(self._peaks.values())

    @property
    def blamed(self) -> list[int]:
        """Columns by their excess, so that both a short spike and a long drift come before a stray alarm."""
        return [column for column in np.argsort(-self._excess, kind="stable").tolist() if self.named[column]]

    def add(self, results: Results[Table], traces: Traces) -> None:
        places, bursts = results.alarms, self._bursts_of(results, traces)
        if not len(places):
            return
        columns = results.leading_columns.cast(pl.Enum(self._schema.names)).to_physical().to_numpy()
        np.add.at(self.named, columns, 1)
        np.add.at(self._excess, columns, results.scores[places] - traces.thresholds[places])

        places = places[np.argsort(-results.scores[places], kind="stable")]
        peaks = places[np.sort(np.unique(bursts[places], return_index=True)[1])[:_MOST_KEPT]]
        lowest = self.highest[-1].score if len(self._peaks) == _MOST_KEPT else -np.inf
        for place in peaks[results.scores[peaks] > lowest].tolist():
            earlier = self._peaks.get(int(bursts[place]))
            if not earlier or results.scores[place] > earlier.score:
                self._peaks[int(bursts[place])] = self._alarm(results, place, int(traces.numbers[place]))
        ranked = sorted(self._peaks.items(), key=lambda item: (-item[1].score, item[1].row))
        self._peaks = dict(ranked[:_MOST_KEPT])

    def _bursts_of(self, results: Results[Table], traces: Traces) -> Ints:
        """For each row that is an alarm, the first row of its burst."""
        bursts = traces.numbers.copy()
        if self._gap is None:
            return bursts
        for part in results.parts:
            first, quiet = self._bursts.pop(part.group, (0, self._gap + 1))
            own = np.flatnonzero(results.status[part.places] == Status.ANOMALY)
            if len(own):
                places, begins = part.places[own], np.diff(own, prepend=-1 - quiet) - 1 > self._gap
                bursts[places] = np.maximum.accumulate(np.where(begins, bursts[places], first))
                first, quiet = int(bursts[places[-1]]), -1 - int(own[-1])
            if quiet + len(part.places) <= self._gap:
                self._bursts[part.group] = first, quiet + len(part.places)
        return bursts

    def _alarm(self, results: Results[Table], place: int, row: int) -> Alarm:
        table, groups, cells = results.table, results.rows.groups, {}
        if self._gap is None:
            columns = np.array(find_columns(self._schema.names, table.names))
            text = plain(table.cells(np.full(len(columns), place), columns))
            cells = dict(zip(self._schema.names, text, strict=True))
        return Alarm(
            row,
            row_times(table, self._schema, np.array([place]))[0],
            groups.names[groups.codes[place]] if groups else None,
            float(results.scores[place]),
            LEVELS[results.levels[place]],
            results.reasons[place],
            cells,
            results.findings["column"].filter(results.findings["row"] == place).to_list(),
        )
