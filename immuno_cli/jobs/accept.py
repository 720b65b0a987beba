"""Make given rows normal, without the training data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from immuno_cli import limits
from immuno_cli.columns.schema import Schema
from immuno_cli.columns.table import Table
from immuno_cli.errors import ImmunoError
from immuno_cli.jobs.given import Given, nothing_usable, series_in, widened, with_categories
from immuno_cli.model.model import Model, Status
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints, Mask

_ROWS_SHOWN, _COLUMNS_SHOWN = 20, 12
# How a row can fare, in the order of the counts below.
_ACCEPTED, _NORMAL, _WITHOUT_WINDOW, _INVALID, _STILL_ALARMING = _FATES = range(5)


@dataclass(frozen=True, eq=False)
class Acceptance:
    """The new model, and how many of the given rows fared how."""

    model: Model
    accepted: int
    normal_already: int
    without_window: int
    invalid: int
    still_alarming: int


def accept(model: Model, table: Table, rate: float | None = None) -> Acceptance:
    """Accept those of the rows that alarm at this false alarm rate. In a fleet, each for its own group."""
    table = widened(table, model.schema)
    model = with_categories(model, table)
    series = list(series_in(table, model, rate))
    if not any(given.usable.any() for given in series):
        window = max(model.of(given.group).window for given in series)
        raise nothing_usable(window, all(given.invalid.all() for given in series))
    members, counts = dict(model.fleet.members if model.fleet else {}), np.zeros(len(_FATES), int)
    for given in series:
        if given.group is not None and given.group in members:
            members[given.group], fates = _accept(members[given.group], given, rate)
        else:
            model, fates = _accept(model, given, rate)
        counts += np.bincount(fates, minlength=len(counts))
        accepted = given.values[np.isin(fates, (_ACCEPTED, _STILL_ALARMING))]
        model = replace(model, facts=_noting(model.facts, model.schema, accepted, given.group))
    fleet = model.fleet and replace(model.fleet, members=members)
    return Acceptance(replace(model, fleet=fleet), *counts.tolist())


def _accept(model: Model, given: Given, rate: float | None) -> tuple[Model, Ints]:
    """For one series: the new model, and how each row fared."""
    track = given.track
    fates = np.where(given.usable, _NORMAL, np.where(given.invalid, _INVALID, _WITHOUT_WINDOW))
    # Rows that are normal already add nothing, or each would push the boundary a little further out.
    alarms = given.usable & (_at_rate(model, rate).judge(track).status == Status.ANOMALY)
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
