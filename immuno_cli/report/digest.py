"""What a report shows of a run, gathered block by block in memory that does not grow with the rows."""

import numpy as np
import polars as pl

from immuno_cli.core.arrays import Floats, Ints
from immuno_cli.core.encoding import Table, row_times
from immuno_cli.core.judging import Results
from immuno_cli.core.model import Model, Status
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


class Digest:
    def __init__(
        self, model: Model, threshold: float, incident_gap: int = 10, incident_min_alarms: int = 1
    ) -> None:
        self.model, self.threshold = model, threshold
        width = len(model.schema.columns)
        self.counts = np.zeros(len(Status), int)
        self.scores, self.values = Envelope(1), Envelope(width)
        # Only the values that an anomaly's reason names first.
        self.blamed_values = Envelope(width)
        self.alarms = AlarmLog(incident_gap, incident_min_alarms)
        # The time, as written, of each bucket's first row, and of the last row of all.
        self.times: dict[int, str | None] = {}
        self.last_time: str | None = None
        on_a_plane = width == 2 and model.window == 1 and not model.schema.categorical.any()
        self.samples = {Status.NORMAL: PointSample(), Status.ANOMALY: PointSample()} if on_a_plane else {}

    @property
    def rows(self) -> int:
        return self.scores.rows

    def add(self, block: Table, results: Results) -> None:
        if not len(block):
            return
        first = self.rows
        values = np.where(
            np.isinf(results.values), np.nan, results.values.clip(-_LARGEST_DRAWN, _LARGEST_DRAWN)
        )
        blamed = np.full(values.shape, np.nan)
        rows = np.flatnonzero(results.status == Status.ANOMALY)
        if len(rows):
            alarms = self._alarms_at(rows, block, results)
            self.alarms.add(alarms)
            columns = alarms["column"].to_numpy()
            blamed[rows, columns] = values[rows, columns]
        self.counts += np.bincount(results.status, minlength=len(Status))
        self.scores.add(results.scores[:, None])
        self.values.add(values)
        self.blamed_values.add(blamed)
        self._note_times(block, first)
        for status, sample in self.samples.items():
            sample.add(values[(results.status == status) & ~np.isnan(values).any(axis=1)])

    def _alarms_at(self, rows: Ints, block: Table, results: Results) -> pl.DataFrame:
        schema = self.model.schema
        findings = results.findings.filter(pl.col("row").is_in(rows))
        leading = findings.unique("row", keep="first").sort("row")["column"]
        verdicts, scores = results.columns()[rows], results.scores[rows].astype(float)
        return pl.DataFrame(
            {
                "row": self.rows + rows + 1,
                "time": row_times(block, schema, rows),
                "score": scores,
                "excess": scores - self.threshold,
                "level": verdicts["anomaly_level"],
                "column": leading.cast(pl.Enum(schema.names)).to_physical(),
                "reason": verdicts["anomaly_reason"],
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
