"""Timestamps in common spellings. 01/02/2024 is read both ways."""

import numpy as np
import polars as pl

from immuno_cli.columns.rows import DAY, HOUR
from immuno_cli.numeric.arrays import Floats

_LATEST = 1e30
_COMPACT = r"^(\d{8})[T_ -]?(\d\d)(\d\d)(\d\d)"
_CLOCK = (
    r"(?i)^(?P<date>.*?)(?:(?:^|[ T_:,]+)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<half>[ap]m)?\s*(?:z|[a-z]{3,4})?\s*(?:(?P<sign>[+-])(?P<zone>\d\d):?(?P<zone_minute>\d\d)?)?"
    r"(?P<year> \d{4})?)?$"
)
_ONE_WAY_DATES = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y%m%d"]
_DAY_FIRST, _MONTH_FIRST = ["%d %m %y", "%d %m %Y"], ["%m %d %y", "%m %d %Y"]


def parse_timestamps(cells: pl.Series) -> Floats:
    """Seconds since 1970 under two readings, day first and month first; NaN where a cell is no time."""
    # Most logs use ISO 8601, which Polars reads many times faster than the general pattern.
    iso = cells.str.replace("T", " ", literal=True).str.strip_suffix("Z")
    iso = iso.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False, time_unit="us", cache=False)
    seconds = np.repeat(iso.dt.epoch("us").to_numpy()[:, None] / 1e6, 2, axis=1)
    others = np.isnan(seconds[:, 0])
    if others.any():
        seconds[others] = _parse_spelled(cells.filter(others))
    return seconds


def _parse_spelled(cells: pl.Series) -> Floats:
    cells = cells.str.strip_chars(" []").str.replace(_COMPACT, "${1} ${2}:${3}:${4}")
    parts = cells.str.extract_groups(_CLOCK).struct.unnest().select(date=_date_text(), clock=_clock_seconds())
    # Many rows share a date, so each is tried in the many formats only once.
    dates = parts.select(pl.col("date").unique()).with_columns(
        day_first=_midnight(_DAY_FIRST + _ONE_WAY_DATES), month_first=_midnight(_MONTH_FIRST)
    )
    joined = parts.join(dates, on="date", how="left", maintain_order="left")
    return joined.select(pl.col("day_first", "month_first") + pl.col("clock")).to_numpy()


def _clock_seconds() -> pl.Expr:
    def part(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(part("hour")).otherwise(part("hour") % 12 + 12 * (half == "pm"))
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    zone = sign * (part("zone") * HOUR + part("zone_minute") * 60)
    return hour * HOUR + part("minute") * 60 + part("second") - zone


def _date_text() -> pl.Expr:
    """The date's parts with spaces between. Syslog leaves out the year, and some loggers the whole date."""
    date = (
        (pl.col("date") + pl.col("year").fill_null(""))
        .str.replace_all(r"[-/.,\s]+", " ")
        .str.replace(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]* ", "")
        .str.replace(r"^([A-Za-z]{3} \d{1,2})$", "${1} 2000")
    )
    return pl.when((date == "") & pl.col("hour").is_not_null()).then(pl.lit("2000 1 1")).otherwise(date)


def _midnight(formats: list[str]) -> pl.Expr:
    tries = [pl.col("date").str.to_date(pattern, strict=False) for pattern in formats]
    return pl.coalesce(pl.when(day.dt.year().is_between(1900, 2200)).then(day) for day in tries).dt.epoch("s")


def parse_times(cells: pl.Series) -> Floats:
    """As `parse_timestamps`, but plain numbers count too, in their own unit."""
    numbers = cells.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    values = numbers.to_numpy(writable=True)
    values[np.abs(values) > _LATEST] = np.nan
    # Epoch times in milli-, micro- or nanoseconds become seconds, so that they agree with other spellings.
    for unit in (1e3, 1e6, 1e9):
        values[(values > 1e9 * unit) & (values < 4e9 * unit)] /= unit
    times = np.column_stack([values, values])
    spelled = numbers.is_null().to_numpy()
    if spelled.any():
        times[spelled] = parse_timestamps(cells.filter(spelled))
    # 20240131 and 20240131120000 may be dates or counts, so the second reading is the date.
    for size, unit in ((1e7, DAY), (1e13, 1)):
        dated = (values > 1.9 * size) & (values < 2.2 * size)
        if dated.any():
            times[dated, 1] = parse_timestamps(cells.filter(dated))[:, 0] / unit
    return times
