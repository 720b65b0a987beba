"""Make given rows normal, without the training data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from immuno_cli import limits
from immuno_cli.columns.encode import encode, with_categories_of
from immuno_cli.columns.schema import Schema
from immuno_cli.columns.table import Table, column_text
from immuno_cli.errors import ImmunoError, counted
from immuno_cli.model.memory import advance
from immuno_cli.model.model import Model, Status
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Mask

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
    track = _track(model, table)
    before = model.at_rate(rate).judge(track)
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
        track = _track(model, table)
        model = _tolerating(model, track, alarms, rate)
    still = alarms & (model.at_rate(rate).judge(track).status == Status.ANOMALY)
    groups = (alarms & ~still, whole & ~alarms, ~whole & ~invalid, invalid, still)
    return Acceptance(model, *(int(group.sum()) for group in groups))


def _track(model: Model, table: Table) -> Track:
    return advance(model, encode(table, model.schema)).track


def _in_own_window(model: Model, table: Table, scores: Floats) -> Mask:
    """False for rows that --only-anomalies took from their neighbours, which shows in a changed score."""
    names = list(table.names)
    judged = "anomaly_score" in names and "anomaly_status" in names
    filtered = judged and (column_text(table, names.index("anomaly_status")) == "anomaly").all()
    if model.window == 1 or not filtered:
        return np.ones(len(table), bool)
    written = table.numbers([names.index("anomaly_score")])[:, 0]
    return np.isclose(written, scores, rtol=1e-4)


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
    guards = model.guards.knowing(encode(table, schema).values[alarms])
    return replace(model, schema=schema, guards=guards)


def _tolerating(model: Model, track: Track, alarms: Mask, rate: float | None) -> Model:
    verdicts = model.judge(track)
    ceiling = min(model.calibration.median, model.at_rate(rate).threshold, model.threshold)
    tolerance = model.tolerance.adding(verdicts.points[alarms], verdicts.guards[:, alarms], ceiling)
    return replace(model, tolerance=tolerance, facts=_noting(model.facts, model.schema, track.values[alarms]))


def _noting(facts: dict[str, Any], schema: Schema, rows: Floats) -> dict[str, Any]:
    """The facts, with the latest accepted rows written out for `inspect`."""
    shown = (*facts.get("accepted", ()), *(_row_text(schema, row) for row in rows[-_ROWS_SHOWN:]))
    return facts | {
        "accepted": shown[-_ROWS_SHOWN:],
        "accepted_rows": facts.get("accepted_rows", 0) + len(rows),
    }


def _row_text(schema: Schema, row: Floats) -> str:
    return ", ".join(
        f"{column.name}={column.categories[int(value)] if column.categories else format(value, '.10g')}"
        for column, value in zip(schema.columns[:_COLUMNS_SHOWN], row, strict=False)
        if not np.isnan(value)
    )
