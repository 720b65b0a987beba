"""Whether a table holds many series, and which columns tell them apart."""

import re
from itertools import combinations

import numpy as np
import polars as pl

from immuno_cli import limits
from immuno_cli.columns.groups import groups_of
from immuno_cli.columns.infer import survey
from immuno_cli.columns.long_tables import before_pivot
from immuno_cli.columns.schema import column_key
from immuno_cli.columns.table import Table, find_columns, spread_cells, time_text
from immuno_cli.columns.times import is_month_first, one_clock, times_and_clocks
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.numeric.arrays import Floats, Ints
from immuno_cli.settings import Settings

# Numbers are names only in a column that is called like one.
_NAME = re.compile(
    r"(.*[_ .])?"
    r"(id|host|node|server|instance|device|sensor|machine|unit|station|site|store|meter|channel|tag)"
    r"([_ ]?(id|no|nr|number))?"
)
_MOST_CANDIDATES = 6
_LEAST_ROWS_EACH = 3
# Loggers and clock changes repeat a few rows.
_ONCE_SHARE = 0.97
# A step within this share of its series' usual one is even, and a series that keeps a pace has mostly such.
_JITTER, _EVEN_SHARE = 0.2, 0.8


def find_group_columns(table: Table, settings: Settings) -> tuple[str, ...]:
    """Those given, or else one or two with which each time comes once. Under --pivot, once for each tag."""
    if settings.group_by == ("none",):
        return ()
    _, looks, timing = survey(table, before_pivot(table, settings) if settings.pivot else settings)
    if settings.group_by != ("auto",):
        given = tuple(table.names[place] for place in find_columns(settings.group_by, table.names))
        if timing.time_column in given:
            raise ImmunoError(
                f"--group-by {timing.time_column}: that is the time; name a column such as the host"
            )
        return given
    tag = find_columns([settings.pivot] if settings.pivot else [], table.names)
    candidates = [
        place for place, (kind, _) in looks.items() if place not in tag and _holds_names(table, place, kind)
    ]
    # Something must be left to watch.
    if not candidates or len(looks) < 2 + len(tag) or (written := time_text(table, timing)) is None:
        return ()
    readings, clocks = times_and_clocks(written)
    times = one_clock(readings, is_month_first(clocks))

    def codes(places: list[int]) -> Ints:
        return (
            groups_of(table, [table.names[place] for place in places]).codes
            if places
            else np.zeros(len(table), int)
        )

    if tag and _each_time_once(times, codes(tag)):
        return ()
    highest = {place: codes([place]).max() for place in candidates}
    recurring = (place for place in highest if 1 <= highest[place] < len(table) / _LEAST_ROWS_EACH)
    varying = sorted(recurring, key=lambda place: highest[place])[:_MOST_CANDIDATES]
    for places in [*combinations(varying, 1), *combinations(varying, 2)]:
        if len(places) + len(tag) < len(looks) and _are_series(times, codes([*places, *tag])):
            return tuple(table.names[place] for place in sorted(places))
    return ()


def check_groups(count: int, rows: int, columns: tuple[str, ...]) -> None:
    flag = f"--group-by {listing(columns)}"
    if count > rows / 2:
        raise ImmunoError(f"{flag} makes {count:,} groups of {rows:,} rows; name a column whose values recur")
    if count > limits.GROUPS:
        raise ImmunoError(f"{flag} makes more groups than the limit of {limits.GROUPS:,}")


def _holds_names(table: Table, place: int, kind: str) -> bool:
    if kind == "numeric" and _NAME.fullmatch(column_key(table.names[place])):
        return bool(spread_cells(table, place).str.contains(r"^\s*\d+(\.0)?\s*$").all())
    return kind == "categorical"


def _each_time_once(times: Floats, codes: Ints) -> bool:
    return pl.DataFrame([times, codes]).n_unique() > _ONCE_SHARE * len(times)


def _are_series(times: Floats, codes: Ints) -> bool:
    """Records with a category may also be alone at their time.

    But they do not come at most times, or evenly.
    """
    known = ~np.isnan(times)
    times, codes = times[known], codes[known]
    if not _each_time_once(times, codes):
        return False
    distinct, ranks = np.unique(times, return_inverse=True)
    step, rank = pl.col("time").sort().diff().drop_nulls(), pl.col("rank")
    each = (
        pl.DataFrame({"time": times, "rank": ranks, "group": codes})
        .group_by("group")
        .agg(
            span=rank.max() - rank.min() + 1,
            even=((step / step.median() - 1).abs() < _JITTER).mean(),
        )
    )
    spans = each["span"].to_numpy().sum()
    if len(times) < _LEAST_ROWS_EACH * len(each):
        return False
    # Series that overlap only for a while must each have a row at nearly all of their times.
    if spans < 1.5 * len(distinct):
        return not _each_time_once(times, 0 * codes) and bool(len(times) > 0.9 * spans)
    if len(distinct) < 0.75 * len(times) and len(times) > 0.3 * spans:
        return True
    # Hosts may each report at a second of their own. A mode that takes turns has even steps between all rows.
    steps = np.diff(distinct)
    return bool(
        each["even"].fill_null(0).to_numpy().mean() > _EVEN_SHARE and steps.std() > 0.3 * steps.mean()
    )
