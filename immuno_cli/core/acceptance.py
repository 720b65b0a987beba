"""Make given rows normal, without the training data."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from immuno_cli import limits
from immuno_cli.core.arrays import Floats, Mask
from immuno_cli.core.encoding import Table, column_text, encode, with_categories_of
from immuno_cli.core.judging import Judge
from immuno_cli.core.model import Facts, Model, Status
from immuno_cli.core.schema import Schema
from immuno_cli.core.track import Track
from immuno_cli.errors import ImmunoError, counted

_ROWS_SHOWN, _COLUMNS_SHOWN = 20, 12


@dataclass(frozen=True)
class Acceptance:
    """The new model, and how many of the given rows fared how."""

    model: Model
    accepted: int
    normal_already: int
    without_window: int
    invalid: int
    still_alarming: int


def accept(model: Model, table: Table, rate: float | None = None) -> Acceptance:
    """Accept those of the rows that alarm at this false alarm rate."""
    threshold, track = model.threshold(rate), Judge(model).read(table)
    before = model.judge(track, threshold)
    invalid = before.status == Status.INVALID
    whole = (track.age >= model.window) & ~invalid & _in_own_window(model, table, before.scores)
    if not whole.any():
        raise ImmunoError(_why_none(model.window, invalid.all()))
    # Rows that are normal already add nothing, or each would push the boundary a little further out.
    alarms = whole & (before.status == Status.ANOMALY)
    if len(model.tolerance) + alarms.sum() > limits.ACCEPTED_ROWS:
        raise ImmunoError(f"a model holds at most {limits.ACCEPTED_ROWS:,} accepted rows; train a new one")

    if alarms.any():
        model = _knowing_values(model, table, alarms)
        track = Judge(model).read(table)
        model = _tolerating(model, track, alarms, threshold)
    still = alarms & (model.judge(track, threshold).status == Status.ANOMALY)
    groups = (alarms & ~still, whole & ~alarms, ~whole & ~invalid, invalid, still)
    return Acceptance(model, *(int(group.sum()) for group in groups))


def _in_own_window(model: Model, table: Table, scores: Floats) -> Mask:
    """False for rows that --only-anomalies took from their neighbours, which shows in a changed score."""
    names = list(table.names)
    judged = "anomaly_score" in names and "anomaly_status" in names
    filtered = judged and (column_text(table, names.index("anomaly_status")) == "anomaly").all()
    if model.window == 1 or not filtered:
        return np.ones(len(table), bool)
    written = column_text(table, names.index("anomaly_score")).cast(pl.Float64, strict=False)
    return np.isclose(written.to_numpy(), scores, rtol=1e-4)


def _why_none(window: int, unreadable: bool) -> str:
    if unreadable:
        return "none of the given rows has a value that can be read"
    before = counted(window - 1, "row")
    return (
        f"too few consecutive rows: this model judges windows of {window}, so give the {before} "
        "before each anomaly too, which --only-anomalies leaves out"
    )


def _knowing_values(model: Model, table: Table, alarms: Mask) -> Model:
    schema = with_categories_of(table, model.schema)
    guards = model.scorer.guards.knowing(encode(table, schema)[alarms])
    return replace(model, schema=schema, scorer=replace(model.scorer, guards=guards))


def _tolerating(model: Model, track: Track, alarms: Mask, threshold: float) -> Model:
    verdicts = model.judge(track, threshold)
    ceiling = min(model.calibration.median, threshold, model.threshold())
    tolerance = model.tolerance.adding(verdicts.points[alarms], verdicts.guards[:, alarms], ceiling)
    return replace(model, tolerance=tolerance, facts=_noting(model.facts, model.schema, track.values[alarms]))


def _noting(facts: Facts, schema: Schema, rows: Floats) -> Facts:
    """The facts, with the latest accepted rows written out for `inspect`."""
    shown = (*facts.accepted, *(_row_text(schema, row) for row in rows[-_ROWS_SHOWN:]))
    return replace(facts, accepted=shown[-_ROWS_SHOWN:], accepted_rows=facts.accepted_rows + len(rows))


def _row_text(schema: Schema, row: Floats) -> str:
    return ", ".join(
        f"{column.name}={column.categories[int(value)] if column.categories else format(value, '.10g')}"
        for column, value in zip(schema.columns[:_COLUMNS_SHOWN], row, strict=False)
        if not np.isnan(value)
    )
