"""A trained model, and the one path on which rows are judged."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from immuno_cli.core.arrays import Floats, Ints
from immuno_cli.core.calibration import Blend, Calibration
from immuno_cli.core.expectation import Expectation
from immuno_cli.core.filling import Filler
from immuno_cli.core.schema import Schema
from immuno_cli.core.scorer import Scorer
from immuno_cli.core.tolerance import Tolerance
from immuno_cli.core.track import Track
from immuno_cli.settings import Settings

LEVELS = ("low", "medium", "high")
_LEVEL_CUTS = (2, 5)


class Status(IntEnum):
    NORMAL = 0
    ANOMALY = 1
    WARM_UP = 2
    INVALID = 3

    @property
    def word(self) -> str:
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True)
class Facts:
    """What training saw and did, for people to read."""

    rows: int
    rows_used: int
    stop: str
    coverage: float | None
    window_reason: str = ""
    held_out_rate: float | None = None
    latest_rate: float | None = None
    drifting: tuple[str, ...] = ()
    mode_rows: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    accepted: tuple[str, ...] = ()
    accepted_rows: int = 0


@dataclass(frozen=True)
class Verdicts:
    """One entry a row. Scores are NaN where a row was not judged."""

    scores: Floats
    status: Ints
    # What explanations need to know of how the score came about.
    inputs: Floats
    points: Floats
    guards: Floats


@dataclass(frozen=True)
class Model:
    settings: Settings
    schema: Schema
    facts: Facts
    filler: Filler
    scorer: Scorer
    blend: Blend
    calibration: Calibration
    tolerance: Tolerance
    # What windows usually look like; None at window 1, where the filler's expectation of rows serves.
    window_expectation: Expectation | None

    @property
    def window(self) -> int:
        return self.settings.window_rows

    @property
    def ordered(self) -> bool:
        return self.window > 1 or self.schema.time_column is not None

    def threshold(self, rate: float | None = None) -> float:
        """Scores above this are anomalies. A rate overrides the trained one, or the published verdict."""
        if rate is None and self.settings.self_radius is not None:
            return self.settings.self_radius if self.settings.algorithm == "clustered" else 0.0
        return self.calibration.threshold(rate or self.settings.false_alarm_rate)

    def level_cuts(self, threshold: float) -> Floats:
        if self.settings.radii and threshold == self.settings.radii[0]:
            return np.array(self.settings.radii[1:])
        median = self.calibration.median
        return median + np.array(_LEVEL_CUTS) * (threshold - median if threshold > median else 1)

    def judge(self, track: Track, threshold: float) -> Verdicts:
        """Judge each row of the track. Rows whose window starts before the track are not judged rightly."""
        inputs = self.filler.complete(track, self.schema)
        points = self.scorer.space.points(inputs, track)
        guards = self.scorer.guards.scores(track)
        scores = self.blend.score(self.scorer.repertoire.score(points))

        empty = np.isnan(track.values[:, 0])
        empty[empty] = np.isnan(track.values[empty]).all(axis=1)
        early = track.age < self.window
        # Without a full window or any reading, only a guard can speak.
        scores[early | empty] = -np.inf
        scores = np.maximum(scores, guards.max(axis=0))
        self.tolerance.apply(scores, points, guards)
        # Single precision drops the last digits, in which BLAS differs from one block size to another.
        scores = scores.astype(np.float32)

        status = (scores > np.float32(threshold)).astype(np.int8)
        unjudged = (early | empty) & (status == Status.NORMAL)
        status[unjudged] = np.where(empty[unjudged], Status.INVALID, Status.WARM_UP)
        scores[unjudged] = np.nan
        return Verdicts(scores, status, inputs, points, guards)
