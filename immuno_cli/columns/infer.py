"""What each column of the training data is: a feature, the time, or something to pass through."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from immuno_cli.columns.durations import find_durations
from immuno_cli.columns.encode import category_text, check_category_count
from immuno_cli.columns.exclusions import (
    are_codes,
    calendar_parts,
    is_counter,
    reason_against_numbers,
    reason_against_words,
    repeats_the_time,
)
from immuno_cli.columns.fill_values import find_fill_values
from immuno_cli.columns.groups import Selection, groups_of
from immuno_cli.columns.quantities import unit_of
from immuno_cli.columns.rows import steps
from immuno_cli.columns.schema import (
    ALL_RESULT_COLUMNS,
    Column,
    Role,
    Schema,
    column_key,
    numbered_names,
    sharing_slots,
)
from immuno_cli.columns.split_times import ODDS, STRICT_ODDS, are_dotted_times, find_date_and_time
from immuno_cli.columns.table import (
    Table,
    column_text,
    find_columns,
    plainly_numeric,
    spread_cells,
    time_place,
    time_text,
)
from immuno_cli.columns.times import (
    is_month_first,
    nearly_in_order,
    one_clock,
    parse_times,
    parse_timestamps,
    times_and_clocks,
    with_colons,
)
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.numeric.arrays import Floats
from immuno_cli.settings import Settings

_TIME = re.compile(
    r"(.*[_ .])?(time|timestamp|date|datetime|ts|t|epoch|elapsed|seconds|secs?|millis|x_value)([_ (\[].*)?"
)
_LEAST_BATCHES = 6
# A number named like a time may be a duration, so it has more to prove: this many steps in one direction.
_LEAST_STEPS = 20


class Survey(NamedTuple):
    # Why each column that can be no feature was left out, and the kind and the unit of each other one.
    reasons: dict[int, Role]
    looks: dict[int, tuple[str, str]]
    # Says only where the time is.
    timing: Schema


def survey(table: Table, settings: Settings) -> Survey:
    names = list(table.names)
    only, categorical = _places(settings.columns, names), _places(settings.categorical, names)
    reasons = dict.fromkeys(_places(settings.ignore, names), Role.IGNORED)
    reasons |= dict.fromkeys(_places([settings.label_column], names), Role.LABEL)
    plain = plainly_numeric(table)
    looks = {
        place: ("categorical", "")
        if place in categorical
        else ("numeric", "")
        if plain[place]
        else _kind_and_unit(table, place)
        for place in range(len(names))
        if place not in reasons
    }
    # A number that the user asks for is a feature, whatever its name.
    clocks = {place: kind for place, (kind, _) in looks.items() if place not in only or kind == "timestamp"}
    clock = _given_clock(table, settings.time_column) if settings.time_column else _find_clock(table, clocks)
    timing = Schema(()) if clock is None else _timing(table, clock, clocks, bool(settings.time_column))
    reasons |= dict.fromkeys(_places([timing.date_column, timing.time_column], names), Role.TIME)
    return Survey(reasons, {place: look for place, look in looks.items() if place not in reasons}, timing)


def choose_schema(table: Table, settings: Settings, group_by: tuple[str, ...] = ()) -> Schema:
    names = list(table.names)
    only, categorical = _places(settings.columns, names), _places(settings.categorical, names)
    if group_by:
        # What a column is shows within each series.
        table = Selection(table, np.argsort(groups_of(table, group_by).codes, kind="stable"))
    reasons, looks, timing = survey(table, replace(settings, ignore=(*settings.ignore, *group_by)))
    kinds = {place: kind for place, (kind, _) in looks.items()}
    if only:
        reasons |= {place: Role.NOT_CHOSEN for place in kinds if place not in only}
    reasons |= dict.fromkeys(_places(group_by, names), Role.GROUP)

    candidates = [place for place in kinds if place not in reasons]
    numeric = [place for place in candidates if kinds[place] == "numeric"]
    by_column = np.ascontiguousarray(table.numbers(numeric, [looks[place][1] for place in numeric]).T)
    numbers = dict(zip(numeric, by_column, strict=True))
    # A side or a tolerance is given only for an amount.
    amounts = {column_key(pair.rpartition("=")[0]) for pair in (*settings.direction, *settings.tolerance)}
    times, parts, month_first = None, [], False
    if (written := time_text(table, timing)) is not None:
        times, shown = times_and_clocks(written)
        month_first = is_month_first(shown)
        parts = calendar_parts(one_clock(shown, month_first))
    columns = {}
    for place in candidates:
        asked = place in only or place in categorical or len(names) == 1
        found: Column | Role
        if column_key(names[place]) in ALL_RESULT_COLUMNS and not asked:
            found = Role.RESULT
        elif kinds[place] == "timestamp":
            found = Role.TIMESTAMP
        elif parts and not asked and repeats_the_time(names[place], _codes(table, place, numbers), parts):
            found = Role.CALENDAR
        elif kinds[place] == "numeric":
            found = _numeric_feature(names, place, numbers[place], looks[place][1], asked, times)
            may_be_code = found in (Column(names[place]), Role.ID) and column_key(names[place]) not in amounts
            if may_be_code and are_codes(names[place], numbers[place], names[place] in table.habits.coded):
                found = _categorical_feature(table, place, asked or found is not Role.ID, times is not None)
        else:
            found = _categorical_feature(table, place, asked, timed=times is not None)
        if isinstance(found, Column):
            columns[place] = found
        else:
            reasons[place] = found

    clock = None if timing.date_column else time_place(names, timing)
    stamps = [place for place in candidates if reasons.get(place) is Role.TIMESTAMP]
    durations, spans_month_first = find_durations(table, clock, stamps)
    columns |= durations
    left_out = {names[place]: reasons[place] for place in sorted(reasons) if place not in durations}
    if not columns:
        why = listing(f"{name} ({reason})" for name, reason in left_out.items())
        raise ImmunoError(f"no column to learn from: {why}; name the columns with --columns")
    return replace(
        timing,
        columns=sharing_slots([columns[place] for place in sorted(columns)]),
        header=tuple(names),
        left_out=left_out,
        month_first=spans_month_first if times is None else month_first,
        habits=table.habits,
        group_by=group_by,
    )


def _kind_and_unit(table: Table, place: int) -> tuple[str, str]:
    """Whether the cells are numeric, timestamp or categorical. A few unreadable ones change nothing."""
    present = spread_cells(table, place)
    if present.is_empty():
        return "categorical", ""
    if not present.cast(pl.Float64, strict=False).null_count():
        return "numeric", ""
    if (unit := unit_of(present)) is not None:
        return "numeric", unit
    timed = np.isnan(parse_timestamps(present)).all(axis=1).mean() < 0.5 or are_dotted_times(present)
    return "timestamp" if timed else "categorical", ""


def _places(wanted: Sequence[str | None], names: Sequence[str]) -> set[int]:
    return set(find_columns([name for name in wanted if name], names))


def _codes(table: Table, place: int, numbers: dict[int, Floats]) -> Floats:
    """The column's numbers, or a number for each of its texts."""
    return (
        numbers[place] if place in numbers else column_text(table, place).rank("dense").cast(float).to_numpy()
    )


def _given_clock(table: Table, name: str) -> int:
    place = find_columns([name], table.names)[0]
    if np.isnan(parse_times(_clock_text(table, place))).all():
        raise ImmunoError(f"--time-column {name} holds no timestamps or numbers that can be read")
    return place


def _find_clock(table: Table, kinds: dict[int, str]) -> int | None:
    """The column that the rows are in order of, oldest or newest first. Of several, the finest."""
    merits = {}
    for place, kind in kinds.items():
        spelled = kind == "timestamp"
        if not spelled and not (kind == "numeric" and _TIME.fullmatch(column_key(table.names[place]))):
            continue
        times, shown = times_and_clocks(_clock_text(table, place))
        moves = steps(times)
        against, along = sorted([(moves > 0).sum(), (moves < 0).sum()])
        needed = max(STRICT_ODDS * against, min(len(moves) / 2, _LEAST_STEPS))
        if along > (ODDS * against if spelled else needed):
            merits[place] = (True, spelled, round(along / len(moves), 1))
        elif nearly_in_order(shown):
            merits[place] = (False, spelled, 0)
    return max(merits, key=lambda place: merits[place], default=None)


def _clock_text(table: Table, place: int) -> pl.Series:
    cells = column_text(table, place)
    return with_colons(cells) if are_dotted_times(spread_cells(table, place)) else cells


def _timing(table: Table, clock: int, kinds: dict[int, str], given: bool) -> Schema:
    """A schema that says only where the time is."""
    names = table.names
    others = [
        place
        for place, kind in kinds.items()
        if place != clock and (kind == "timestamp" or _TIME.fullmatch(column_key(names[place])))
    ]
    pair = find_date_and_time(table, clock, others)
    if pair and (pair[1] == clock or not given):
        return Schema((), names[pair[1]], date_column=names[pair[0]])
    return Schema((), names[clock], dotted_times=are_dotted_times(spread_cells(table, clock)))


def _numeric_feature(
    names: list[str], place: int, numbers: Floats, unit: str, asked: bool, times: Floats | None
) -> Column | Role:
    """The column as a feature, or the reason to leave it out."""
    fills = find_fill_values(numbers)
    numbers = np.where(np.isin(numbers, fills), np.nan, numbers) if fills else numbers
    name, finite = names[place], numbers[np.isfinite(numbers)]
    column = Column(name, unit=unit, fill_values=fills, mostly_missing=2 * len(finite) < len(numbers))
    if not len(finite):
        return Role.EMPTY
    # Data frames write their index as a first column without a name.
    unnamed_first = place == 0 and name == "column_1" and tuple(names) != numbered_names(len(names))
    reason = reason_against_numbers(name, finite, times is not None, unnamed_first)
    if not unnamed_first and is_counter(name, numbers, times):
        return replace(column, kind="counter")
    return column if asked or reason is None else reason


def _categorical_feature(table: Table, place: int, asked: bool, timed: bool) -> Column | Role:
    """The column as a feature, or the reason to leave it out."""
    name, cells = table.names[place], column_text(table, place)
    boolean = category_text(cells.unique(), boolean=True).drop_nulls().is_in(["true", "false"]).all()
    counts = category_text(cells, boolean).drop_nulls().rename("value").value_counts()
    if counts.is_empty():
        return Role.EMPTY
    if not asked and (reason := reason_against_words(name, counts["value"], counts["count"], len(table))):
        return reason
    # In a log, values that each come in one run and never return number batches or orders.
    if not asked and timed and len(counts) >= _LEAST_BATCHES and cells.rle().len() == len(counts):
        return Role.ID
    check_category_count(name, len(counts))
    kind, seldom = "boolean" if boolean else "categorical", 2 * counts["count"].sum() < len(table)
    return Column(name, kind, mostly_missing=seldom).ranking(dict(counts.rows()))
