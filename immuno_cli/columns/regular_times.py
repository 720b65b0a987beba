"""Timestamps that are written just like the first. Polars reads those many times faster than any spelling."""

import re
from datetime import UTC, datetime

import numpy as np
import polars as pl

from immuno_cli.columns.rows import HOUR
from immuno_cli.numeric.arrays import Floats

# Other years come from reading the wrong part of a date as its year. ISO 8601 leaves no such doubt, but
# programs write the years 1 and 9999 where they have no date.
YEARS, ISO_YEARS = (1900, 2200), (1000, 9998)
_FORM = re.compile(
    r"(?:\d{4}-\d\d-\d\d|\d\d(?P<mark>[-./])\d\d(?P=mark)\d{4})(?P<gap>[ T])\d\d:\d\d"
    r"(?P<seconds>:\d\d(?P<fraction>\.\d+)?)?(?P<zone>Z?|(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)",
    re.ASCII,
)


def like_the_first(cells: pl.Series) -> tuple[Floats, float] | None:
    """The clock's two readings, NaN where a cell is written otherwise, and how far its zone is ahead."""
    if not (form := _FORM.fullmatch(str(cells.first(ignore_nulls=True)))):
        return None
    rest = f"{form['gap']}%H:%M{':%S' * bool(form['seconds'])}{'%.f' * bool(form['fraction'])}{form['zone']}"

    def read(date: str, years: tuple[int, int]) -> Floats:
        found = cells.str.to_datetime(date + rest, strict=False, time_unit="us", cache=False)
        seconds = found.to_physical().to_numpy() / 1e6
        first, end = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (years[0], years[1] + 1))
        return np.where((seconds >= first) & (seconds < end), seconds, np.nan)

    if mark := form["mark"]:
        readings = [read(mark.join(parts), YEARS) for parts in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))]
    else:
        readings = [read("%Y-%m-%d", ISO_YEARS)] * 2
    ahead = int(form["hours"] or 0) * HOUR + int(form["minutes"] or 0) * 60
    return np.array(readings).T, -ahead if form["sign"] == "-" else ahead
