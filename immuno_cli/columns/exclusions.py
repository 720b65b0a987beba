"""Columns that are no measurements, as far as their names and values tell: labels, ids and the like."""

import re

import numpy as np
import polars as pl

from immuno_cli.columns.schema import Role, column_key
from immuno_cli.numeric.arrays import Floats

_MOST_CATEGORIES = 1_000
_LABEL = re.compile(
    r"(is[_ ]?)?(labels?|class|anomal(y|ous)|outlier|target|fault|attack|changepoint|ground.truth)"
)
_EPOCH = re.compile(r"time|(.*[_ .])?(timestamp|date|datetime|ts|epoch|at)(_[mun]?s)?")
_COUNTER = re.compile(r"(.*[_ ])?(index|idx|row|seq|sequence|counter|uptime|total|step|sample|no|nr|n|#)")
_INDEX = re.compile(r"index|idx|row|unnamed: 0")
_ID = re.compile(r"(?i:(.*[_ ])?(id|uuid|guid|key|serial))|.*[a-z](Id|ID)")


def reason_against_words(name: str, counts: pl.Series, rows: int) -> Role | None:
    """Why a column whose distinct texts come this often is no feature."""
    if _LABEL.fullmatch(column_key(name)):
        return Role.LIKE_LABEL
    present, singles = int(counts.sum()), (counts == 1).sum()
    mostly_new = singles > max(0.5 * present, 2) or singles > max(0.2 * present, 20)
    rare_remarks = singles == present < rows / 10
    if mostly_new or rare_remarks or len(counts) > _MOST_CATEGORIES:
        return Role.ID if _ID.fullmatch(name) else Role.FREE_TEXT
    return None


def reason_against_numbers(name: str, numbers: Floats, timed: bool, unnamed_first: bool) -> Role | None:
    """Why a column of these finite numbers is no feature."""
    key, whole = column_key(name), (numbers % 1 == 0).all()
    if whole and _LABEL.fullmatch(key) and len(np.unique(numbers)) <= 25:
        return Role.LIKE_LABEL
    if whole and _ID.fullmatch(name) and len(np.unique(numbers)) > min(len(numbers) / 2, 100):
        return Role.ID
    if _EPOCH.fullmatch(key) and numbers.min() > 19_000_000:
        return Role.TIMESTAMP
    if _is_counter(numbers, timed, named=unnamed_first or bool(_COUNTER.fullmatch(key))):
        return Role.COUNTER
    index = unnamed_first or _INDEX.fullmatch(key)
    return Role.ID if whole and index and len(np.unique(numbers)) == len(numbers) > 2 else None


def _is_counter(numbers: Floats, timed: bool, named: bool) -> bool:
    """Whether later rows are bound to lie beyond these. A table sorted by a real measure rises too."""
    moves = np.diff(np.clip(numbers, -1e100, 1e100))
    if len(moves) < 2:
        return False
    rises, falls, usual = (moves > 0).sum(), (moves < 0).sum(), np.median(moves)
    even = usual != 0 and np.isclose(moves, usual, rtol=1e-3, atol=0).mean() > 0.9
    if named and (even or (rises >= 30 and falls <= 0.02 * rises)):
        return True
    # What starts again several times is a cycle, such as the hour of the day or a tank's level.
    if min(rises, falls) > 2:
        return False
    if even and abs(usual) == 1 and len(moves) >= 5:
        return True
    if rises < 30 or falls > 1:
        return False
    if timed:
        return True
    # Numbers given out in order grow steadily, where a sorted measure has long steps in its tails.
    steady = np.corrcoef(np.cumsum(moves), np.arange(len(moves)))[0, 1] > 0.995
    return bool(steady and rises > 0.98 * len(moves) and (moves % 1 == 0).all())
