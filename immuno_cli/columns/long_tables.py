"""For --pivot: what a long table's columns are, and the whole of one as wide rows."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from immuno_cli import limits
from immuno_cli.columns.groups import Selection, groups_of
from immuno_cli.columns.infer import survey
from immuno_cli.columns.pivot import Labels, Wide, long_times, wide_names, widen
from immuno_cli.columns.schema import Column, Pivot, column_key
from immuno_cli.columns.table import Table, find_columns, time_text
from immuno_cli.columns.times import is_month_first, times_and_clocks
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.numeric.arrays import Floats, Ints
from immuno_cli.settings import Settings

_VALUE = re.compile(r"(.*[_ ])?(value|val|reading|measurement)")
# A tag keeps a reading for so many times its longest usual pause, which is this quantile of them all.
_HOLD, _USUAL_SHARE = 3, 0.99
# More late rows than one in so many, and than this count, are no stragglers: the table is in another order.
_ROWS_A_STRAGGLER, _FEW_STRAGGLERS = 5, 10


def before_pivot(table: Table, settings: Settings) -> Settings:
    """Without the names of tags, which are no columns until the table is wide."""
    ignored = [name for name in settings.ignore if column_key(name) in map(column_key, table.names)]
    return replace(settings, columns=(), categorical=(), ignore=tuple(ignored))


def find_pivot(table: Table, settings: Settings, group_by: tuple[str, ...]) -> Pivot:
    assert settings.pivot
    (tag,) = (table.names[place] for place in find_columns([settings.pivot], table.names))
    settings = before_pivot(table, settings)
    _, looks, timing = survey(table, replace(settings, ignore=(*settings.ignore, tag, *group_by)))
    if (written := time_text(table, timing)) is None:
        raise ImmunoError("--pivot needs a time column; name it with --time-column")
    named = [place for place in looks if _VALUE.fullmatch(column_key(table.names[place]))]
    values = named or [place for place, (kind, _) in looks.items() if kind == "numeric"] or list(looks)
    if len(values) != 1:
        found = listing(table.names[place] for place in values) or "none"
        raise ImmunoError(f"--pivot needs one column of values, and finds {found}; --ignore the others")
    long = replace(
        timing,
        columns=(Column(tag, "categorical"), Column(table.names[values[0]])),
        header=tuple(table.names),
        month_first=is_month_first(times_and_clocks(written)[1]),
        habits=table.habits,
        group_by=group_by,
    )
    tags = groups_of(table, [tag])
    if len(tags.names) > limits.COLUMNS:
        raise ImmunoError(f"--pivot {tag} makes {len(tags.names):,} columns; the limit is {limits.COLUMNS:,}")
    pivot = Pivot(long, tuple(tags.names), ())
    if len(set(map(column_key, wide_names(pivot)))) < len(wide_names(pivot)):
        raise ImmunoError(f"--pivot {tag}: two tags, or a tag and a column, have the same name")

    frame = pl.DataFrame(
        {
            "tag": tags.codes,
            "series": groups_of(table, (*group_by, tag)).codes,
            "time": long_times(table, pivot),
        },
        nan_to_null=True,
    )
    pauses = frame.sort("time").with_columns(pause=pl.col("time").diff().over("series"))
    longest = (
        pauses.group_by("tag").agg(pl.col("pause").quantile(_USUAL_SHARE, "higher")).sort("tag")["pause"]
    )
    # A tag that came once has kept its reading through all of training.
    whole = float(np.ptp(frame["time"].drop_nulls().to_numpy()))
    return replace(pivot, holds=tuple((_HOLD * longest.fill_null(whole)).to_list()))


def time_order(table: Table, times: Floats, pivot: Pivot) -> Ints | None:
    """None if the rows are in order already, but for some late ones.

    Exports often come one tag after another.
    """
    group_by, late = pivot.long.group_by, 0
    for rows in groups_of(table, group_by).split().values() if group_by else [np.arange(len(table))]:
        late += (np.fmax.accumulate(times[rows]) - times[rows] > max(min(pivot.holds), 0)).sum()
    in_order = late <= max(len(table) / _ROWS_A_STRAGGLER, _FEW_STRAGGLERS)
    return None if in_order else np.argsort(times, kind="stable")


def widen_whole(table: Table, pivot: Pivot, labels: Labels | None = None) -> Wide:
    times = long_times(table, pivot)
    if len(np.unique(times)) * len(pivot.tags) > limits.PIVOT_CELLS:
        raise ImmunoError(
            f"--pivot makes more than the limit of {limits.PIVOT_CELLS:,} cells; round the times"
        )
    if (order := time_order(table, times, pivot)) is None:
        return widen(table, times, pivot, {}, True, labels)[0]
    wide = widen(Selection(table, order), times[order], pivot, {}, True, labels)[0]
    return replace(wide, owners=wide.owners[np.argsort(order)])
