"""What each column of the training data is: a feature, the time, or something to pass through."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from immuno_cli.columns.encode import category_text, check_category_count
from immuno_cli.columns.exclusions import (
    calendar_parts,
    has_rate,
    reason_against_numbers,
    reason_against_words,
    repeats_the_time,
)
from immuno_cli.columns.numbers import NO_NUMBER, is_one_of, parse_numbers
from immuno_cli.columns.rows import steps
from immuno_cli.columns.schema import (
    RESULT_COLUMNS,
    Column,
    Role,
    Schema,
    column_key,
    numbered_names,
    sharing_slots,
)
from immuno_cli.columns.table import Table, column_text, find_columns
from immuno_cli.columns.times import (
    is_month_first,
    one_clock,
    parse_times,
    parse_timestamps,
    times_and_clocks,
)
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.numeric.arrays import Floats
from immuno_cli.settings import Settings

_LOOKED_AT = 200
_TIME = re.compile(
    r"(.*[_ .])?(time|timestamp|date|datetime|ts|t|epoch|elapsed|seconds|secs?|millis)([_ (\[].*)?"
)
_LEAST_BATCHES = 6


def choose_schema(table: Table, settings: Settings) -> Schema:
    names = list(table.names)
    only, categorical = _places(settings.columns, names), _places(settings.categorical, names)
    # Why each column that is no feature was left out.
    reasons = dict.fromkeys(_places(settings.ignore, names), Role.IGNORED)
    reasons |= dict.fromkeys(_places([settings.label_column], names), Role.LABEL)
    kinds = {
        place: "categorical" if place in categorical else _kind_of(table, place)
        for place in range(len(names))
        if place not in reasons
    }
    # A number that the user asks for is a feature, whatever its name.
    clocks = {place: kind for place, kind in kinds.items() if place not in only or kind == "timestamp"}
    clock = _given_clock(table, settings.time_column) if settings.time_column else _find_clock(table, clocks)
    if only:
        reasons |= {place: Role.NOT_CHOSEN for place in kinds if place not in only}
    if clock is not None:
        reasons[clock] = Role.TIME

    candidates = [place for place in kinds if place not in reasons]
    numeric = [place for place in candidates if kinds[place] == "numeric"]
    numbers = dict(zip(numeric, table.numbers(numeric).T, strict=True))
    times, parts, month_first = None, [], False
    if clock is not None:
        times, shown = times_and_clocks(column_text(table, clock))
        month_first = is_month_first(shown)
        parts = calendar_parts(one_clock(shown, month_first))
    columns = []
    for place in candidates:
        asked = place in only or place in categorical or len(names) == 1
        found: Column | Role
        if column_key(names[place]) in (*RESULT_COLUMNS, "anomaly_causes") and not asked:
            found = Role.RESULT
        elif kinds[place] == "timestamp":
            found = Role.TIMESTAMP
        elif parts and not asked and repeats_the_time(names[place], _codes(table, place, numbers), parts):
            found = Role.CALENDAR
        elif kinds[place] == "numeric":
            found = _numeric_feature(names, place, numbers[place], asked, times)
        else:
            found = _categorical_feature(table, place, asked, timed=clock is not None)
        if isinstance(found, Column):
            columns.append(found)
        else:
            reasons[place] = found

    left_out = {names[place]: reasons[place] for place in sorted(reasons)}
    if not columns:
        why = listing(f"{name} ({reason})" for name, reason in left_out.items())
        raise ImmunoError(f"no column to learn from: {why}; name the columns with --columns")
    return Schema(
        sharing_slots(columns), None if clock is None else names[clock], tuple(names), left_out, month_first
    )


def _kind_of(table: Table, place: int) -> str:
    """Whether the cells are numeric, timestamp or categorical. A few unreadable ones change nothing."""
    rows = np.unique(np.linspace(0, len(table) - 1, min(len(table), _LOOKED_AT)).astype(int))
    cells = table.cells(rows, np.full(len(rows), place))
    if not cells.cast(pl.Float64, strict=False).null_count():
        return "numeric"
    present = cells.filter(~is_one_of(cells, NO_NUMBER))
    if len(present) < 20:
        cells = column_text(table, place)
        present = cells.filter(~is_one_of(cells, NO_NUMBER)).head(_LOOKED_AT)
    if present.is_empty():
        return "categorical"
    is_number = ~np.isnan(parse_numbers(present))
    # A sensor that mostly says "off" is still one, if its numbers are many and its words few.
    numbers, words = present.filter(is_number).n_unique(), present.filter(~is_number).n_unique()
    if is_number.mean() > 0.5 or (numbers > 10 and words <= 3):
        return "numeric"
    return "timestamp" if np.isnan(parse_timestamps(present)).all(axis=1).mean() < 0.5 else "categorical"


def _places(wanted: Sequence[str | None], names: Sequence[str]) -> set[int]:
    return set(find_columns([name for name in wanted if name], names))


def _codes(table: Table, place: int, numbers: dict[int, Floats]) -> Floats:
    """The column's numbers, or a number for each of its texts."""
    return (
        numbers[place] if place in numbers else column_text(table, place).rank("dense").cast(float).to_numpy()
    )


def _given_clock(table: Table, name: str) -> int:
    place = find_columns([name], table.names)[0]
    if np.isnan(parse_times(column_text(table, place))).all():
        raise ImmunoError(f"--time-column {name} holds no timestamps or numbers that can be read")
    return place


def _find_clock(table: Table, kinds: dict[int, str]) -> int | None:
    """The column that the rows are in order of, oldest or newest first. Of several, the finest."""
    merits = {}
    for place, kind in kinds.items():
        spelled = kind == "timestamp"
        if not spelled and not (kind == "numeric" and _TIME.fullmatch(column_key(table.names[place]))):
            continue
        moves = steps(parse_times(column_text(table, place)))
        against, along = sorted([(moves > 0).sum(), (moves < 0).sum()])
        # A number named like a time may be a duration, so it has more to prove.
        if along > (4 * against if spelled else max(50 * against, min(len(moves) / 2, 20))):
            merits[place] = (spelled, round(along / len(moves), 1))
    return max(merits, key=lambda place: merits[place], default=None)


def _numeric_feature(
    names: list[str], place: int, numbers: Floats, asked: bool, times: Floats | None
) -> Column | Role:
    """The column as a feature, or the reason to leave it out."""
    name, finite = names[place], numbers[np.isfinite(numbers)]
    if not len(finite):
        return Role.EMPTY
    # Data frames write their index as a first column without a name.
    unnamed_first = place == 0 and name == "column_1" and tuple(names) != numbered_names(len(names))
    reason = reason_against_numbers(name, finite, times is not None, unnamed_first)
    if reason is Role.COUNTER and times is not None and not unnamed_first and has_rate(name, numbers, times):
        return Column(name, "counter")
    return Column(name) if asked or reason is None else reason


def _categorical_feature(table: Table, place: int, asked: bool, timed: bool) -> Column | Role:
    """The column as a feature, or the reason to leave it out."""
    name, cells = table.names[place], column_text(table, place)
    boolean = category_text(cells.unique(), boolean=True).drop_nulls().is_in(["true", "false"]).all()
    counts = category_text(cells, boolean).drop_nulls().rename("value").value_counts()
    if counts.is_empty():
        return Role.EMPTY
    if not asked and (reason := reason_against_words(name, counts["count"], len(table))):
        return reason
    # In a log, values that each come in one run and never return number batches or orders.
    if not asked and timed and len(counts) >= _LEAST_BATCHES and cells.rle().len() == len(counts):
        return Role.ID
    check_category_count(name, len(counts))
    return Column(name, "boolean" if boolean else "categorical").ranking(dict(counts.rows()))
