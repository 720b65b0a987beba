"""A model applied to one block of rows after another, with what it must remember between them."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from immuno_cli.core.arrays import Floats, Ints, Mask, shaped
from immuno_cli.core.encoding import Table, encode, encode_times
from immuno_cli.core.explanations import Causes, explain
from immuno_cli.core.model import LEVELS, Model, Status
from immuno_cli.core.reasons import FINDING, findings_of
from immuno_cli.core.times import gaps
from immuno_cli.core.track import Track, follow

_SLICE_CELLS = 200_000
_LEAST_SLICE_ROWS = 768


@dataclass(frozen=True)
class History:
    """The end of the series so far."""

    track: Track
    last_time: Floats = shaped("times", "readings", finite=False)


@dataclass(frozen=True)
class Results:
    """One entry a row, but for the findings, which have one line for each column named."""

    values: Floats
    scores: Floats
    p_values: Floats
    status: Ints
    levels: Ints
    findings: pl.DataFrame

    def columns(self) -> pl.DataFrame:
        """The five result columns."""
        reasons = pl.Series([None], dtype=pl.String).new_from_index(0, len(self.status))
        if len(self.findings):
            joined = self.findings
            if not (np.diff(joined["row"].to_numpy()) > 0).all():
                joined = (
                    joined.group_by("row", maintain_order=True)
                    .agg("phrase")
                    .with_columns(pl.col("phrase").list.join("; "))
                )
            reasons.scatter(joined["row"], joined["phrase"])
        return pl.DataFrame(
            {
                "anomaly_score": self.scores,
                "anomaly_p": self.p_values,
                "anomaly_status": pl.Series([status.word for status in Status]).gather(self.status),
                "anomaly_level": pl.Series([None, *LEVELS]).gather(self.levels + 1),
                "anomaly_reason": reasons,
            },
            nan_to_null=True,
        )


class Judge:
    def __init__(
        self,
        model: Model,
        rate: float | None = None,
        history: History | None = None,
        pool: Executor | None = None,
        reasons: bool = True,
    ) -> None:
        self.model, self.history, self.reasons = model, history, reasons
        self.threshold = model.threshold(rate)
        self._map = pool.map if pool else map
        # Once glibc has freed an array this large, it reuses memory for smaller ones instead of mapping
        # fresh pages for each, which saves a tenth of the time.
        np.empty(2**22, np.uint8)

    def __call__(self, table: Table, broken: Mask | None = None) -> Results:
        """Judge the next rows of the series. Those marked as broken are invalid, whatever else holds."""
        return self.judge(table, self.read(table), broken)

    def read(self, table: Table) -> Track:
        """The first half of a call, and the only one that must see the tables in order."""
        return self._extend(encode(table, self.model.schema), encode_times(table, self.model.schema))

    def judge(self, table: Table, track: Track, broken: Mask | None = None) -> Results:
        model, first = self.model, len(track) - len(table)
        most = max(_SLICE_CELLS // len(model.schema.sources), _LEAST_SLICE_ROWS, 8 * model.window)
        step = math.ceil(len(table) / math.ceil(len(table) / most))
        parts = self._map(partial(self._judge_slice, track, first, step), range(0, len(table), step))
        *arrays, causes = zip(*parts, strict=True)
        scores, p_values, status = map(np.concatenate, arrays)
        if broken is not None:
            scores[broken], p_values[broken], status[broken] = np.nan, np.nan, Status.INVALID
        levels, alarms = np.full(len(table), -1), status == Status.ANOMALY
        levels[alarms] = model.level_cuts(self.threshold).searchsorted(scores[alarms])
        values = track.values[first:]
        found = [part for part in causes if part]
        findings = findings_of(model, table, values, found) if self.reasons else FINDING.to_frame()
        return Results(values, scores, p_values, status, levels, findings)

    def _extend(self, values: Floats, times: Floats | None) -> Track:
        """The track of these rows, after as many earlier ones as their windows need."""
        model, breaks = self.model, np.zeros(len(values), bool)
        if not model.ordered:
            return follow(values, breaks, ordered=False)
        past, last_time = (
            (self.history.track, self.history.last_time) if self.history else (None, np.zeros((0, 2)))
        )
        if times is not None and model.schema.gap_limit is not None:
            times = np.vstack([last_time, times])
            breaks = gaps(times, model.schema.gap_limit)[len(last_time) :]
            last_time = times[~np.isnan(times[:, 0]) | ~np.isnan(times[:, 1])][-1:].copy()
        track = follow(values, breaks, True, past)
        track = past.then(track) if past else track
        self.history = History(track[np.arange(len(track))[-model.window :]], last_time)
        return track

    def _judge_slice(
        self, track: Track, first: int, count: int, start: int
    ) -> tuple[Floats, Floats, Ints, Causes | None]:
        lead = min(self.model.window - 1, first + start)
        part = track[first + start - lead : first + start + count]
        verdicts = self.model.judge(part, self.threshold)
        scores, status = verdicts.scores[lead:], verdicts.status[lead:]
        p_values = np.where(np.isnan(scores), np.nan, self.model.calibration.p_values(scores))
        alarms = np.flatnonzero(status == Status.ANOMALY) + lead
        if not self.reasons or not len(alarms):
            return scores, p_values, status, None
        causes = explain(self.model, part, verdicts, alarms, self.threshold)
        return scores, p_values, status, replace(causes, rows=causes.rows - lead + start)
