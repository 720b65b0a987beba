"""Make given rows normal, without the training data."""

from dataclasses import replace

import numpy as np

from immuno_cli import limits
from immuno_cli.core.arrays import Ints
from immuno_cli.core.encoding import Table, encode, encode_times, with_categories_of
from immuno_cli.core.judging import Judge
from immuno_cli.core.model import Model, Status
from immuno_cli.errors import ImmunoError, counted

_ROWS_SHOWN = 20


def accept(model: Model, table: Table) -> tuple[Model, Ints]:
    """The new model, and what the old one said of each row."""
    threshold, times = model.threshold(), encode_times(table, model.schema)
    before = model.judge(Judge(model).extend(encode(table, model.schema), times), threshold).status

    schema = with_categories_of(table, model.schema)
    values = encode(table, schema)
    model = replace(
        model, schema=schema, scorer=replace(model.scorer, guards=model.scorer.guards.knowing(values))
    )
    track = Judge(model).extend(values, times)
    verdicts = model.judge(track, threshold)
    whole = (track.age >= model.window) & (verdicts.status != Status.INVALID)
    if not whole.any():
        if model.window == 1:
            raise ImmunoError("none of the given rows has a value that can be read")
        raise ImmunoError(
            f"this model judges windows of {model.window} consecutive rows, and the longest unbroken stretch "
            f"given has {counted(int(track.age.max()), 'row')}; include the {model.window - 1} rows before each anomaly"
        )

    # Rows that are normal already add nothing, or each would push the boundary a little further out.
    alarms = whole & (before == Status.ANOMALY)
    if len(model.tolerance) + alarms.sum() > limits.ACCEPTED_ROWS:
        raise ImmunoError(f"a model holds at most {limits.ACCEPTED_ROWS:,} accepted rows; train a new one")
    ceiling = min(model.calibration.median, threshold)
    tolerance = model.tolerance.adding(
        verdicts.points[alarms], verdicts.guards[:, alarms], ceiling, model.reach / 4, model.reach
    )
    shown = [_row_text(model, row) for row in values[alarms][:_ROWS_SHOWN]]
    facts = replace(
        model.facts,
        accepted=(*model.facts.accepted, *shown)[-_ROWS_SHOWN:],
        accepted_rows=model.facts.accepted_rows + int(alarms.sum()),
    )
    return replace(model, tolerance=tolerance, facts=facts), np.where(
        whole | (before == Status.INVALID), before, Status.WARM_UP
    )


def _row_text(model: Model, row: np.ndarray) -> str:
    cells = [
        f"{column.name}={column.categories[int(value)] if column.categories else format(value, '.10g')}"
        for column, value in zip(model.schema.columns[:12], row, strict=False)
        if not np.isnan(value)
    ]
    return ", ".join(cells)
