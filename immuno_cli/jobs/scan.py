"""What a scan adds to train and detect: the rows that were learned in a sample are then judged in full."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from immuno_cli.columns.table import Table, time_text
from immuno_cli.columns.times import one_clock, parse_times
from immuno_cli.jobs.detect.top import Top
from immuno_cli.model.model import Model

_LOOKED_AT = 2_000


def for_whole_input(model: Model, counts: Mapping[str | None, int], sampled: int) -> Model:
    """The folds of a series are shares of its rows, of which the input may have more than the sample."""

    def stretched(own: Model, group: str | None) -> Model:
        if not own.folds or not own.folds.rows:
            return own
        rows = own.folds.rows * counts[None] // sampled if None in counts else counts.get(group)
        return replace(own, folds=replace(own.folds, rows=rows or own.folds.rows))

    if not (fleet := model.fleet):
        return stretched(model, None)
    large = {group: stretched(own, group) for group, own in fleet.members.items() if group not in fleet.small}
    # Judging starts again from the top, where a group that joins later is not missing yet.
    return replace(model, fleet=replace(fleet, members=fleet.members | large, expected=()))


def is_series(model: Model, table: Table) -> bool:
    """Records with a time, such as sales, come at uneven steps and are independent of each other."""
    written = time_text(table, model.schema, np.arange(min(len(table), _LOOKED_AT)))
    if model.fleet or written is None:
        return model.ordered and (written is not None or model.settings["window"] is not None)
    steps = np.abs(np.diff(one_clock(parse_times(written), model.schema.month_first)))
    even = np.abs(steps - np.nanmedian(steps)) < 0.2 * np.nanmedian(steps)
    return bool(even.mean() > 0.5) or model.features.summarised and model.window > 2


def top_of(count: int, model: Model, table: Table, rows: int) -> Top:
    """For an input of so many rows.

    Twice as many as are kept get a reason, since p-values are from a sample.
    """
    series = is_series(model, table)
    return Top(count, series, 0.0 if series else (2 * count + 10) / rows + model.calibration.least_rate)
