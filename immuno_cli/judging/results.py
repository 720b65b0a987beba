"""What judging says of a block of rows."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import KIND_COLUMN
from immuno_cli.columns.table import Table, no_texts
from immuno_cli.model.cuts import LEVELS
from immuno_cli.model.kinds import UNKNOWN
from immuno_cli.model.model import Status
from immuno_cli.model.parts import AnyMemory, Part
from immuno_cli.numeric.arrays import Floats, Ints
from immuno_cli.stored import stored

Source = TypeVar("Source", bound=Table | None, covariant=True)


@dataclass(frozen=True, eq=False)
class Kinds:
    """The fault that each alarm resembles."""

    # The taught ones, and last the word for none of them.
    names: tuple[str, ...]
    # An index into the names; -1 for a row that is no alarm.
    codes: Ints

    @classmethod
    def none(cls, taught: tuple[str, ...], count: int) -> "Kinds | None":
        return cls((*taught, UNKNOWN), np.full(count, -1)) if taught else None


@dataclass(frozen=True, eq=False)
class Results(Generic[Source]):
    """One entry a row, but for the findings, which have one line for each column named."""

    table: Source
    scores: Floats
    p_values: Floats
    status: Ints
    levels: Ints
    findings: pl.DataFrame
    rows: Rows
    parts: Sequence[Part]
    # For each part, the values that count towards incidents, in pieces that each come with their rows.
    judged: Sequence[Sequence[tuple[Ints, Floats]]]
    # The series as they stand after these rows.
    memory: AnyMemory
    # None unless the model has been taught.
    kinds: Kinds | None = None

    @property
    def values(self) -> Floats:
        return self.rows.values

    @cached_property
    def reasons(self) -> pl.Series:
        reasons = no_texts(len(self.status))
        if len(joined := self.findings):
            if not (np.diff(joined["row"].to_numpy()) > 0).all():
                joined = (
                    joined.group_by("row", maintain_order=True)
                    .agg("phrase")
                    .with_columns(pl.col("phrase").list.join("; "))
                )
            reasons.scatter(joined["row"], joined["phrase"])
        flaws = None if self.table is None else self.table.flaws
        return reasons if flaws is None else flaws.zip_with(flaws.is_not_null(), reasons)

    @cached_property
    def alarms(self) -> Ints:
        return np.flatnonzero(self.status == Status.ANOMALY)

    @cached_property
    def leading_columns(self) -> pl.Series:
        """For each alarm, the column that its reason names first."""
        rows = self.findings["row"].to_numpy()
        named, first = np.unique(rows, return_index=True)
        return self.findings["column"].gather(first[named.searchsorted(self.alarms)])

    def columns(self) -> pl.DataFrame:
        """The five result columns, and the sixth of a taught model."""
        columns = pl.DataFrame(
            {
                "anomaly_score": self.scores,
                "anomaly_p": self.p_values,
                "anomaly_status": pl.Series([status.word for status in Status]).gather(self.status),
                "anomaly_level": pl.Series([None, *LEVELS]).gather(self.levels + 1),
                "anomaly_reason": self.reasons,
            },
            nan_to_null=True,
        )
        if not self.kinds:
            return columns
        codes = np.where(self.status == Status.ANOMALY, self.kinds.codes, -1)
        return columns.with_columns(pl.Series(KIND_COLUMN, [None, *self.kinds.names]).gather(codes + 1))


@stored("totals")
@dataclass(frozen=True)
class Totals:
    """How many rows had each status, and how many events opened or updated an incident."""

    normal: int = 0
    anomalies: int = 0
    warm_up: int = 0
    invalid: int = 0
    alerts: int = 0

    @classmethod
    def of(cls, status: Ints) -> "Totals":
        return cls(*np.bincount(status, minlength=len(Status)).tolist())

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def rows(self) -> int:
        return self.judged + self.warm_up + self.invalid

    @property
    def judged(self) -> int:
        return self.normal + self.anomalies
