"""A model applied to one block of rows after another, with what it must remember between them."""

from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace

import numpy as np
import polars as pl

from immuno_cli.core.arrays import Floats, Ints, Mask, shaped
from immuno_cli.core.encoding import Table, encode, encode_times
from immuno_cli.core.explanations import Causes, explain
from immuno_cli.core.model import LEVELS, Model, Status
from immuno_cli.core.reasons import FINDING, findings_of_causes, findings_of_unread
from immuno_cli.core.times import gaps
from immuno_cli.core.track import Track, follow

_SLICE_CELLS = 80_000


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
            joined = self.findings.group_by("row", maintain_order=True).agg("phrase")
            reasons.scatter(joined["row"], joined["phrase"].list.join("; "))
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

    def __call__(self, table: Table, broken: Mask | None = None) -> Results:
        """Judge the next rows of the series. Those marked as broken are invalid, whatever else holds."""
        model, values = self.model, encode(table, self.model.schema)
        track = self.extend(values, encode_times(table, model.schema))
        first, step = (
            len(track) - len(values),
            max(_SLICE_CELLS // len(model.schema.sources), 8 * model.window),
        )
        parts = self._map(
            lambda start: self._judge_slice(track, first, start, step), range(0, len(values), step)
        )
        scores, p_values, status, causes = zip(*parts, strict=True)

        findings = [FINDING.to_frame()]
        if found := [part for part in causes if part]:
            joined = Causes(
                *(np.concatenate([getattr(part, f.name) for part in found]) for f in fields(Causes))
            )
            findings.append(findings_of_causes(model, table, joined))
        if self.reasons and np.isnan(values).any():
            unread = findings_of_unread(model, table, values)
            findings.append(
                unread.join(
                    findings[-1].filter(problem="absent"), ["row", "column"], "anti", maintain_order="left"
                )
            )
        all_scores, all_p, all_status = (
            np.concatenate(scores),
            np.concatenate(p_values),
            np.concatenate(status),
        )
        if broken is not None:
            all_scores[broken], all_p[broken], all_status[broken] = np.nan, np.nan, Status.INVALID
        levels = np.full(len(values), -1)
        alarms = all_status == Status.ANOMALY
        levels[alarms] = model.level_cuts(self.threshold).searchsorted(all_scores[alarms])
        return Results(values, all_scores, all_p, all_status, levels, pl.concat(findings))

    def extend(self, values: Floats, times: Floats | None) -> Track:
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
        self, track: Track, first: int, start: int, count: int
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
