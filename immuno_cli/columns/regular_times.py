"""Timestamps that are written just like the first. Polars reads those many times faster than any spelling."""

import re

import numpy as np
import polars as pl

from immuno_cli.columns.rows import HOUR
from immuno_cli.numeric.arrays import Floats

# Other years come from reading the wrong part of a date as its year.
YEARS = (1900, 2200)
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

    def read(date: str) -> pl.Series:
        return cells.str.to_datetime(date + rest, strict=False, time_unit="us", cache=False)

    if mark := form["mark"]:
        readings = [read(mark.join(parts)) for parts in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))]
        readings = [one.set(~one.dt.year().is_between(*YEARS), None) for one in readings]
    else:
        readings = [read("%Y-%m-%d")] * 2
    ahead = int(form["hours"] or 0) * HOUR + int(form["minutes"] or 0) * 60
    clocks = np.array([one.to_physical().to_numpy() / 1e6 for one in readings]).T
    return clocks, -ahead if form["sign"] == "-" else ahead
