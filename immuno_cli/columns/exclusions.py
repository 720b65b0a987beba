"""Columns that are no measurements, as far as their names and values tell: labels, ids and the like."""

import re
from http import HTTPStatus

import numpy as np
import polars as pl

from immuno_cli.columns.rows import steps
from immuno_cli.columns.schema import Role, column_key
from immuno_cli.numeric.arrays import Floats

_MOST_CATEGORIES = 1_000
_LABEL = re.compile(
    r"(is[_ ]?)?(labels?|class|anomal(y|ous)|outlier|target|fault|attack|changepoint|ground.truth)"
)
_VERDICT = (
    r"^((ab)?normal.?|anomal(y|ous)|benign|attack|faulty?|(out|in)lier|nominal|(un)?healthy|ok|nok|good|bad"
    r"|pass(ed)?|fail(ed|ure)?|true|false|yes|no|pos(itive)?|neg(ative)?|.|-?\d+)$"
)
_EPOCH = re.compile(r"time|(.*[_ .])?(timestamp|date|datetime|ts|epoch|at)(_[mun]?s)?")
_COUNTER = re.compile(r"(.*[_ ])?(index|idx|row|seq|sequence|counter|uptime|total|step|sample|no|nr|n|#)")
_NUMBERING = re.compile(r"(.*[_ ])?(index|idx|row|seq|sequence|uptime|step|sample|record|no|nr|n|number|#)")
_CALENDAR = re.compile(
    r"(.*[_ ])?(minute|hour|hr|dow|(week)?day|week(end)?|month|quarter|year)([_ ]of[_ ].*)?"
)
_INDEX = re.compile(r"index|idx|row|unnamed: 0")
_FRAME_INDEX = re.compile(r"__index_level_\d+__")
_ID = re.compile(r"(?i:(.*[_ .-])?(id|uuid|guid|key|serial))|.*[a-z](Id|ID)")
# These may count something too, so their values have more to prove.
_REFERENCE = re.compile(
    r"(?i:.*[_ .-](no|nr|num|number|ref)\.?|.*(#|nummer)|id_.*"
    r"|(order|invoice|ticket|account|customer|transaction|serial)(no|nr|num|number)?)|.*[a-z](No|Nr|Num|Number)"
)
_SERIES = re.compile(r"(table|series)([_ ]?(no|nr|num|number|id|index))?")
_CODE = re.compile(
    r"(?i:(.*[_ .-])?(code|status|rc|type|kind|category|zone|region|method)|.+[_ .-]id)"
    r"|.*[a-z](Code|Status|Type|Kind|Category|Zone|Region|Method|Id|ID)"
)
# As in lines_of_code and sales_per_region.
_AMOUNT_OF = re.compile(r"(?i)[_ .-](of|per|by|in)[_ .-]")
_FEW_CODES = 30
# With more values, a column that is called "class" or "target" is a measurement.
_MOST_LABELS = 25
# 1900-00-00 as a number. Seconds since 1970 are larger still.
_LEAST_TIMESTAMP = 19_000_000
# Fewer rises come in a row by chance. A counter falls when it is reset, which is seldom.
_LEAST_RISES, _RESET_SHARE = 30, 0.02
# No part of the calendar has more values than the minute.
_MOST_CALENDAR_VALUES = 60
# Leaves room to square sums of moves, and to divide them by short steps.
_LARGEST = 1e100


def reason_against_words(name: str, words: pl.Series, counts: pl.Series, rows: int) -> Role | None:
    """Why a column whose distinct words come this often is no feature."""
    key = column_key(name)
    # Load testers and dashboards call the name of a request or a series its label.
    names_things = key == "label" and len(words) > 1 and not words.str.contains(_VERDICT).any()
    if _LABEL.fullmatch(key) and not names_things:
        return Role.LIKE_LABEL
    if _FRAME_INDEX.fullmatch(name):
        return Role.ID
    present, singles = int(counts.sum()), (counts == 1).sum()
    mostly_new = singles > max(0.5 * present, 2) or singles > max(0.2 * present, 20)
    rare_remarks = singles == present < rows / 10
    if mostly_new or rare_remarks or len(counts) > _MOST_CATEGORIES:
        return Role.ID if _ID.fullmatch(name) else Role.FREE_TEXT
    return None


def reason_against_numbers(name: str, numbers: Floats, timed: bool, unnamed_first: bool) -> Role | None:
    """Why a column of these finite numbers is no feature."""
    key, whole = column_key(name), (numbers == np.floor(numbers)).all()
    if whole and _LABEL.fullmatch(key) and len(np.unique(numbers)) <= _MOST_LABELS:
        return Role.LIKE_LABEL
    if _FRAME_INDEX.fullmatch(name) or (whole and _is_id(name, numbers)):
        return Role.ID
    if _EPOCH.fullmatch(key) and numbers.min() > _LEAST_TIMESTAMP:
        return Role.TIMESTAMP
    if _is_counter(numbers, timed, named=unnamed_first or bool(_COUNTER.fullmatch(key))):
        return Role.COUNTER
    if whole and _is_reference(name, numbers):
        return Role.ID
    index = unnamed_first or _INDEX.fullmatch(key)
    return Role.ID if whole and index and len(np.unique(numbers)) == len(numbers) > 2 else None


def _is_id(name: str, numbers: Floats) -> bool:
    if _SERIES.fullmatch(column_key(name)):
        return numbers.min() in (0, 1)
    if not _ID.fullmatch(name):
        return False
    # Up to 100 and with repeats, id is more likely the idle share of a processor.
    distinct = len(np.unique(numbers))
    return distinct > min(len(numbers) / 2, 100) and (numbers.max() > 100 or distinct == len(numbers))


def _is_reference(name: str, numbers: Floats) -> bool:
    if not _REFERENCE.fullmatch(name):
        return False
    # An order may have several rows, but then its number is long.
    share = 0.2 if np.median(numbers) >= 10_000 else 0.95
    return len(np.unique(numbers)) > max(share * len(numbers), 20)


def are_codes(name: str, numbers: Floats, declared: bool) -> bool:
    """Whether these numbers name things, so that a new one is a fault wherever it lies."""
    numbers = numbers[np.isfinite(numbers)]
    named = _CODE.fullmatch(name) and not _AMOUNT_OF.search(name) and not _SERIES.fullmatch(column_key(name))
    if not declared and not (named and (numbers % 1 == 0).mean() > 0.98):
        return bool((numbers == HTTPStatus.OK).all())
    distinct = len(np.unique(numbers))
    recur = distinct <= max(len(numbers) / 3, min(len(numbers) - 1, _FEW_CODES))
    return distinct <= _MOST_CATEGORIES and (declared or recur)


def is_numbering(name: str, numbers: Floats) -> bool:
    """Whether a counter counts just the rows, the time or documents, as its name or its even pace tells."""
    named = _NUMBERING.fullmatch(column_key(name)) or _REFERENCE.fullmatch(name)
    return bool(named) or _is_even(_moves(numbers))


def _is_counter(numbers: Floats, timed: bool, named: bool) -> bool:
    """Whether later rows are bound to lie beyond these. A table sorted by a real measure rises too."""
    moves = _moves(numbers)
    if len(moves) < 2:
        return False
    rises, falls = np.count_nonzero(moves > 0), np.count_nonzero(moves < 0)
    grows = rises >= _LEAST_RISES and falls <= _RESET_SHARE * rises
    if named and (_is_even(moves) or grows):
        return True
    if timed and grows and _restarts(numbers):
        return True
    # What else turns several times is a cycle, such as a tank's level.
    if min(rises, falls) > 2:
        return False
    if _is_even(moves) and abs(np.median(moves)) == 1 and len(moves) >= 5:
        return True
    if rises < _LEAST_RISES or falls > 1:
        return False
    if timed:
        return True
    # Numbers given out in order grow steadily, where a sorted measure has long steps in its tails.
    steady = np.corrcoef(np.cumsum(moves), np.arange(len(moves)))[0, 1] > 0.995
    return bool(steady and rises > 0.98 * len(moves) and (moves % 1 == 0).all())


def _moves(numbers: Floats) -> Floats:
    return np.diff(np.clip(numbers, -_LARGEST, _LARGEST))


def _is_even(moves: Floats) -> bool:
    usual = np.median(moves)
    return bool(usual != 0 and np.isclose(moves, usual, rtol=1e-3, atol=0).mean() > 0.9)


def _restarts(numbers: Floats) -> bool:
    """Whether each fall goes most of the way to zero, from heights that differ as a cycle's would not."""
    falls = np.flatnonzero(np.diff(numbers) < 0)
    heights = numbers[falls]
    alike = len(falls) > 2 and heights[1:].min() > 0.8 * heights.max()
    return bool((numbers[falls + 1] < heights / 2).all() and not alike)


def is_counter(name: str, numbers: Floats, times: Floats | None) -> bool:
    """Whether the column is to be watched by its rate."""
    finite = numbers[np.isfinite(numbers)]
    if (
        times is None
        or not len(finite)
        or reason_against_numbers(name, finite, True, False) is not Role.COUNTER
    ):
        return False
    return _has_rate(name, numbers, times)


def _has_rate(name: str, numbers: Floats, times: Floats) -> bool:
    """Whether a counter counts something that happens, and not just the rows or the time."""
    moves, lengths = _moves(numbers), steps(times)[1:]
    known = ~np.isnan(moves) & (lengths > 0)
    if _NUMBERING.fullmatch(column_key(name)) or not known.any() or np.median(moves[known]) < 0:
        return False
    return not _is_even(moves[known]) and not _is_even(moves[known] / lengths[known])


def calendar_parts(clock: Floats) -> list[Floats]:
    """Of each row's time: its minute, hour, weekday, day, week, month and year."""
    time = pl.from_epoch(pl.Series(clock).cast(pl.Int64, strict=False)).dt
    parts = (time.minute(), time.hour(), time.weekday(), time.day(), time.week(), time.month(), time.year())
    return [part.cast(pl.Float64).to_numpy() for part in parts]


def repeats_the_time(name: str, values: Floats, parts: list[Floats]) -> bool:
    """Whether a part of the time gives the value. A category's values are its numbers."""
    named = bool(_CALENDAR.fullmatch(column_key(name)))
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) > _MOST_CALENDAR_VALUES or not (
        named or (len(distinct) >= 5 and (np.diff(distinct) == 1).all())
    ):
        return False
    for part in parts:
        pairs = pl.DataFrame([part, values], nan_to_null=True).drop_nulls()
        kinds = pairs.to_series().n_unique()
        # A job that runs by the clock is no calendar. Without the name, each part needs a value of its own.
        if len(pairs) > 2 * kinds > 0 and pairs.n_unique() == kinds and (named or kinds == len(distinct)):
            return True
    return False
