"""What a report shows of a run, gathered block by block in memory that does not grow with the rows."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from immuno_cli.columns.table import Table, row_times
from immuno_cli.judging.events import Event
from immuno_cli.judging.results import Results, Totals
from immuno_cli.judging.sink import Sink
from immuno_cli.judging.walk import IncidentRule
from immuno_cli.model.cuts import LEVELS
from immuno_cli.model.model import Model, Status
from immuno_cli.numeric.arrays import Floats, Ints
from immuno_cli.report.alarms import ALARM, AlarmLog
from immuno_cli.report.envelope import Envelope

_MOST_POINTS = 1_500
# Beyond this, the arithmetic of an axis overflows.
_LARGEST_DRAWN = 1e300


class PointSample:
    """A uniform sample of a stream of points: those that drew the lowest lots."""

    def __init__(self) -> None:
        self.points, self._lots = np.zeros((0, 2)), np.zeros(0)
        self._rng = np.random.default_rng(0)

    def add(self, points: Floats) -> None:
        lots = np.concatenate([self._lots, self._rng.random(len(points))])
        kept = np.argsort(lots)[:_MOST_POINTS]
        self.points, self._lots = np.vstack([self.points, points])[kept], lots[kept]


class Digest(Sink):
    explains = True

    def __init__(self, model: Model, rule: IncidentRule) -> None:
        self.model, self.rule = model, rule
        self.rows_before = 0
        width = len(model.schema.columns)
        self.totals = Totals()
        self.scores, self.values = Envelope(1), Envelope(width)
        # Only the values that an anomaly's reason names first.
        self.blamed_values = Envelope(width)
        self.alarms = AlarmLog()
        # The time, as written, of each bucket's first row, and of the last row of all.
        self.times: dict[int, str | None] = {}
        self.last_time: str | None = None
        on_a_plane = width == 2 and model.window == 1 and not model.schema.categorical.any()
        self.samples = {Status.NORMAL: PointSample(), Status.ANOMALY: PointSample()} if on_a_plane else {}

    @property
    def rows(self) -> int:
        return self.scores.rows

    def start(self, rows_before: int) -> None:
        self.rows_before = rows_before

    def add(self, results: Results[Table], events: Sequence[Event]) -> None:
        block, first = results.table, self.rows
        self.alarms.add_events(events)
        values = np.where(
            np.isinf(results.values), np.nan, results.values.clip(-_LARGEST_DRAWN, _LARGEST_DRAWN)
        )
        blamed = np.full(values.shape, np.nan)
        rows = results.alarms
        if len(rows):
            alarms = self._alarms_at(rows, block, results)
            self.alarms.add(alarms)
            columns = alarms["column"].to_numpy()
            blamed[rows, columns] = values[rows, columns]
        self.totals += Totals.of(results.status)
        self.scores.add(results.scores[:, None])
        self.values.add(values)
        self.blamed_values.add(blamed)
        self._note_times(block, first)
        for status, sample in self.samples.items():
            sample.add(values[(results.status == status) & ~np.isnan(values).any(axis=1)])

    def close(self, events: Sequence[Event]) -> None:
        self.alarms.add_events(events)

    def _alarms_at(self, rows: Ints, block: Table, results: Results[Table]) -> pl.DataFrame:
        schema, scores = self.model.schema, results.scores[rows].astype(float)
        return pl.DataFrame(
            {
                "row": self.rows + rows + 1,
                "time": row_times(block, schema, rows),
                "score": scores,
                "excess": scores - self.model.threshold,
                "level": pl.Series(LEVELS).gather(results.levels[rows]),
                "column": results.leading_columns.cast(pl.Enum(schema.names)).to_physical(),
                "reason": results.reasons.gather(rows),
            },
            ALARM,
        )

    def _note_times(self, block: Table, first: int) -> None:
        if self.model.schema.time_column is None:
            return
        starts = self.scores.starts
        new = starts[starts >= first]
        *times, self.last_time = row_times(block, self.model.schema, np.append(new - first, len(block) - 1))
        self.times = {row: time for row, time in self.times.items() if row % self.scores.bucket_rows == 0}
        self.times.update(zip(new.tolist(), times, strict=True))
