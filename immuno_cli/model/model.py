"""A trained model, and the one path on which rows are judged."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from immuno_cli.algorithms import AnyRepertoire
from immuno_cli.columns.schema import Schema
from immuno_cli.model.calibration import Blend, Calibration
from immuno_cli.model.cuts import FixedCut, RateCut
from immuno_cli.model.excursions import Excursions
from immuno_cli.model.expectation import Expectation
from immuno_cli.model.features import Features
from immuno_cli.model.filling import Filler
from immuno_cli.model.folds import fold_by_content, fold_by_place
from immuno_cli.model.guards import Guards, Readings
from immuno_cli.model.hindsight import Hindsight
from immuno_cli.model.indifference import Indifference
from immuno_cli.model.kinds import nearest_kinds, signatures
from immuno_cli.model.normals import NormalSample
from immuno_cli.model.norms import Norms
from immuno_cli.model.rates import Rates
from immuno_cli.model.rhythm import Rhythm
from immuno_cli.model.shifts import LENGTHS
from immuno_cli.model.taught import Taught, symptoms_of
from immuno_cli.model.tolerance import Tolerance
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints
from immuno_cli.stored import stored


class Status(IntEnum):
    NORMAL = 0
    ANOMALY = 1
    WARM_UP = 2
    INVALID = 3

    @property
    def word(self) -> str:
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True, eq=False)
class Verdicts:
    """One entry a row. Scores are NaN where a row was not judged."""

    scores: Floats
    status: Ints
    # The values that count towards incidents: NaN where accepted, or of no concern.
    values: Floats
    # What explanations need to know of how the score came about.
    inputs: Floats
    points: Floats
    guards: Floats
    readings: Readings


@stored("fleet")
@dataclass(frozen=True, eq=False)
class Fleet:
    """The groups of a model. The model that holds them is what they have in common."""

    # Those that had rows enough for a model of their own.
    members: dict[str, "Model"]
    small: tuple[str, ...]
    # Those that were still reporting when training ended.
    expected: tuple[str, ...]
    # Of all groups, each about its own level and in its own spread.
    standard: "Model | None" = None


@dataclass(frozen=True, eq=False)
class Folds:
    """For a scan, and never stored: models that each judge the rows that they have not learned."""

    models: tuple["Model", ...]
    # How many rows the series has, and where those to be judged start among them. None for a table.
    rows: int | None
    first: int = 0

    def numbers(self, values: Floats, places: Ints) -> Ints:
        """The fold of each row."""
        return fold_by_place(self.first + places, self.rows) if self.rows else fold_by_content(values)


@stored("model")
@dataclass(frozen=True, eq=False)
class Model:
    # The same for a trained model and for those that `accept` and `teach` make of it: they share a state.
    id: str
    schema: Schema
    # Whether rows are a series, and the longest step in time that is no gap in it.
    ordered: bool
    gap_limit: float | None
    filler: Filler
    features: Features
    detectors: AnyRepertoire
    guards: Guards
    calibration: Calibration
    cut: RateCut | FixedCut
    tolerance: Tolerance
    # Without one, the detectors' only view is the score.
    blend: Blend | None = None
    # What windows usually look like. At window 1 the filler's expectation of rows serves.
    window_expectation: Expectation | None = None
    rates: Rates | None = None
    rhythm: Rhythm | None = None
    indifference: Indifference | None = None
    # A gap is an outage if it is longer than this too.
    outage_limit: float | None = None
    norms: Norms | None = None
    excursions: Excursions | Hindsight | None = None
    fleet: Fleet | None = None
    folds: Folds | None = None
    # What `teach` needs, and what it adds.
    normals: NormalSample | None = None
    taught: Taught | None = None
    # A record for people, which judging never reads.
    settings: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def window(self) -> int:
        return self.features.window.length

    @property
    def lookback(self) -> int:
        """How many rows a verdict can depend on, its own included."""
        return max(self.features.window.lookback, LENGTHS[-1] if self.guards.shifts else 1)

    @cached_property
    def threshold(self) -> float:
        """Scores above this are anomalies."""
        return self.cut.threshold(self.calibration)

    def at_rate(self, rate: float | None) -> "Model":
        """With this false alarm rate, if any, in place of the trained one or the published verdict."""
        return self.with_each(lambda _, own: replace(own, cut=RateCut(rate))) if rate else self

    def of(self, group: str | None) -> "Model":
        return self.fleet.members.get(group, self) if self.fleet and group is not None else self

    @property
    def all_models(self) -> list["Model"]:
        """This model and all that its fleet holds."""
        if not (fleet := self.fleet):
            return [self]
        return [self, *fleet.members.values(), *([fleet.standard] if fleet.standard else [])]

    def with_each(self, change: Callable[[str | None, "Model"], "Model"]) -> "Model":
        """With this model and all of its fleet changed. `change` gets None for those that are no group's."""
        if fleet := self.fleet:
            members = {group: change(group, own) for group, own in fleet.members.items()}
            fleet = replace(fleet, members=members, standard=fleet.standard and change(None, fleet.standard))
        return replace(change(None, self), fleet=fleet)

    def levels(self, scores: Floats) -> Ints:
        return self.cut.level_starts(self.calibration).searchsorted(scores)

    @property
    def kinds(self) -> tuple[str, ...]:
        """The names of the taught faults."""
        return self.taught.names if self.taught else ()

    def kinds_of(self, track: Track, verdicts: Verdicts, rows: Ints) -> Ints:
        """For each of the rows, the index of the fault that it resembles; one past the last for none."""
        assert self.taught
        found = self.signatures(verdicts.points[rows])
        return nearest_kinds(self.taught.kinds, found, self.symptoms(track, verdicts, rows))

    def signatures(self, points: Floats) -> Floats:
        assert self.normals
        return signatures(
            self.tolerance.metric.whiten(points - self.normals.centre), self.features.summarised
        )

    def symptoms(self, track: Track, verdicts: Verdicts, rows: Ints) -> Ints:
        over = verdicts.guards[:, rows] > self.threshold
        return symptoms_of(track, verdicts.readings, over, rows, self.schema.categorical)

    def judge(self, track: Track) -> Verdicts:
        """Judge each row of the track. Rows that look back to before the track are not judged rightly."""
        verdicts = self._verdicts(track)
        if not self.indifference:
            return verdicts
        # A row is an anomaly only if it is one still without the deviations that are of no concern.
        rest = self._verdicts(
            track.hiding(self.indifference.cells(track, self.schema, self.filler.expectation))
        )
        scores = np.minimum(verdicts.scores, rest.scores)
        status = np.where(rest.status == Status.ANOMALY, verdicts.status, rest.status)
        return replace(rest, scores=scores, status=status)

    def _verdicts(self, track: Track) -> Verdicts:
        inputs = self.filler.complete(track, self.schema)
        points, trust = self.features.to_judge(inputs, track, self.schema)
        readings = self.guards.read(track, self.schema)
        guards, views = readings.scores(len(track)), self.detectors.score(points)
        scores = (self.blend.score(views) if self.blend else views[:, 0]) * trust

        empty, early = track.empty, track.age < self.window
        # Without a full window or any reading, only a guard can speak.
        scores[early | empty] = -np.inf
        scores = np.maximum(scores, guards.max(axis=0))
        if self.taught:
            self.taught.rescore(scores, points, ~(early | empty) & (trust == 1))
        values = track.values
        if len(tolerated := self.tolerance.apply(scores, points, guards)):
            values = values.copy()
            values[tolerated] = np.nan
        # Single precision drops the last digits, in which BLAS differs from one block size to another.
        scores = scores.astype(np.float32)

        status = (scores > np.float32(self.threshold)).astype(np.int8)
        unjudged = (early | empty) & (status == Status.NORMAL)
        status[unjudged] = np.where(empty[unjudged], Status.INVALID, Status.WARM_UP)
        scores[unjudged] = np.nan
        return Verdicts(scores, status, values, inputs, points, guards, readings)
