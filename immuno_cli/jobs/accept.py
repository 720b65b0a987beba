"""Make given rows normal, without the training data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from immuno_cli import limits
from immuno_cli.columns.encode import encode, with_categories_of
from immuno_cli.columns.long_tables import widen_whole
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import Schema, column_key
from immuno_cli.columns.table import Table, column_text
from immuno_cli.errors import ImmunoError, counted
from immuno_cli.model.memory import advance
from immuno_cli.model.model import Model, Status
from immuno_cli.model.parts import recoded
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints, Mask
from immuno_cli.reading.sample import read_sample
from immuno_cli.settings import Reading, Settings

_ROWS_SHOWN, _COLUMNS_SHOWN = 20, 12
# How a row can fare, in the order of the counts below.
_ACCEPTED, _NORMAL, _WITHOUT_WINDOW, _INVALID, _STILL_ALARMING = range(5)


@dataclass(frozen=True)
class Acceptance:
    """The new model, and how many of the given rows fared how."""

    model: Model
    accepted: int
    normal_already: int
    without_window: int
    invalid: int
    still_alarming: int


def rows_to_accept(path: str, reading: Reading, schema: Schema) -> Table:
    """Under --pivot they may be long rows, or the wide ones that detect wrote."""
    if not schema.pivot:
        return read_sample([path], reading, Settings(), whole=True, schema=schema)
    table = read_sample([path], reading, Settings(group_by=("none",)), whole=True)
    is_long = column_key(schema.pivot.long.names[0]) in map(column_key, table.names)
    return widen_whole(table, schema.pivot) if is_long else table


def accept(model: Model, table: Table, rate: float | None = None) -> Acceptance:
    """Accept those of the rows that alarm at this false alarm rate. In a fleet, each for its own group."""
    model = replace(model, schema=with_categories_of(table, model.schema))
    rows, written = encode(table, model.schema), _scores_out_of_context(table)
    series = rows.groups.split() if rows.groups else {"": np.arange(len(rows))}
    members, counts = dict(model.fleet.members if model.fleet else {}), np.zeros(5, int)
    for group, places in series.items():
        if group in members:
            own = replace(members[group], schema=_with_all_categories(members[group].schema, model.schema))
            members[group], fates = _accept(
                own, recoded(rows[places], model.schema, own.schema), written[places], rate
            )
        else:
            model, fates = _accept(model, rows[places], written[places], rate)
        counts += np.bincount(fates, minlength=len(counts))
        accepted = rows.values[places[np.isin(fates, (_ACCEPTED, _STILL_ALARMING))]]
        model = replace(
            model, facts=_noting(model.facts, model.schema, accepted, group if rows.groups else None)
        )
    if counts[_WITHOUT_WINDOW] + counts[_INVALID] == len(rows):
        raise ImmunoError(
            _why_none(max(model.of(group).window for group in series), counts[_INVALID] == len(rows))
        )
    fleet = model.fleet and replace(model.fleet, members=members)
    return Acceptance(replace(model, fleet=fleet), *counts.tolist())


def _accept(model: Model, rows: Rows, written: Floats, rate: float | None) -> tuple[Model, Ints]:
    """For one series: the new model, and how each row fared."""
    track = advance(model, rows).track
    before = _at_rate(model, rate).judge(track)
    # A row that --only-anomalies took from its neighbours shows that in a changed score.
    in_context = np.isnan(written) | np.isclose(written, before.scores, rtol=1e-4) | (model.window == 1)
    fates = np.where((track.age >= model.window) & in_context, _NORMAL, _WITHOUT_WINDOW)
    fates[before.status == Status.INVALID] = _INVALID
    # Rows that are normal already add nothing, or each would push the boundary a little further out.
    alarms = (fates == _NORMAL) & (before.status == Status.ANOMALY)
    if len(model.tolerance) + alarms.sum() > limits.ACCEPTED_ROWS:
        raise ImmunoError(f"a model holds at most {limits.ACCEPTED_ROWS:,} accepted rows; train a new one")
    if alarms.any():
        model = _tolerating(
            replace(model, guards=model.guards.knowing(track.values[alarms])), track, alarms, rate
        )
        still = _at_rate(model, rate).judge(track).status[alarms] == Status.ANOMALY
        fates[alarms] = np.where(still, _STILL_ALARMING, _ACCEPTED)
    return model, fates


def _at_rate(model: Model, rate: float | None) -> Model:
    return replace(model, fleet=None).at_rate(rate)


def _with_all_categories(own: Schema, schema: Schema) -> Schema:
    columns = (
        replace(column, categories=tuple(dict.fromkeys(column.categories + other.categories)))
        for column, other in zip(own.columns, schema.columns, strict=True)
    )
    return replace(own, columns=tuple(columns))


def _scores_out_of_context(table: Table) -> Floats:
    """The scores that detect wrote, if these rows are its anomalies alone; else NaN."""
    names = list(table.names)
    judged = "anomaly_score" in names and "anomaly_status" in names
    if judged and (column_text(table, names.index("anomaly_status")) == "anomaly").all():
        return table.numbers([names.index("anomaly_score")])[:, 0]
    return np.full(len(table), np.nan)


def _why_none(window: int, unreadable: bool) -> str:
    if unreadable:
        return "none of the given rows has a value that can be read"
    before = counted(window - 1, "row")
    return (
        f"too few consecutive rows: this model judges windows of {window}, so give the {before} "
        "before each anomaly too, which --only-anomalies leaves out"
    )


def _tolerating(model: Model, track: Track, alarms: Mask, rate: float | None) -> Model:
    verdicts = model.judge(track)
    ceiling = min(model.calibration.median, _at_rate(model, rate).threshold, model.threshold)
    tolerance = model.tolerance.adding(verdicts.points[alarms], verdicts.guards[:, alarms], ceiling)
    return replace(model, tolerance=tolerance)


def _noting(facts: dict[str, Any], schema: Schema, rows: Floats, group: str | None) -> dict[str, Any]:
    """The facts, with the latest accepted rows written out for `inspect`."""
    start = "" if group is None else f"{group}: "
    shown = (*facts.get("accepted", ()), *(start + _row_text(schema, row) for row in rows[-_ROWS_SHOWN:]))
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
