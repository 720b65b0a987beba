"""Timestamps in common spellings. 01/02/2024 is read both ways."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from immuno_cli.columns.regular_times import ISO_YEARS, YEARS, like_the_first
from immuno_cli.columns.rows import DAY, HOUR, steps
from immuno_cli.numeric.arrays import Floats

_LATEST = 1e30
# Times of day that come without a date are put on the first day of 2000.
DATELESS = 946_684_800
_COMPACT = r"^(\d{8})[T_ -]?(\d\d)(\d\d)(\d\d)"
# After a date, 18.30.00 and 18-30 are times of day.
_DOTTED = r"^([^:]*[ ./-][^:]*\d\.?[ T_]+|\d{4}-\d\d-\d\d-)(\d{1,2})[.-](\d\d)"
_CLOCK = (
    r"(?i)^(?P<date>.*?)(?:(?:^|[ T_:,]+)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<half>[ap]m)?\s*(?:z|[a-z]{3,4})?\s*(?:(?P<sign>[+-])(?P<zone>\d\d):?(?P<zone_minute>\d\d)?)?"
    r"(?P<year> \d{4})?)?$"
)
# Where a form leaves more than this share of the cells unread, the next is not worth a pass.
_MOST_UNREAD = 0.9
_ONE_WAY_DATES = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y%m%d"]
# A first part that can be no month may be a year instead.
_DAY_FIRST, _MONTH_FIRST = ["%d %m %y", "%d %m %Y"], ["%m %d %y", "%m %d %Y", "%y %m %d"]


def parse_timestamps(cells: pl.Series) -> Floats:
    """Seconds since 1970 under two readings, day first and month first; NaN where a cell is no time."""
    return _timestamps(cells)[0]


def _timestamps(cells: pl.Series) -> tuple[Floats, Floats]:
    """Those readings, and the same without regard to the zone."""
    return _regular_or(_spelled, cells)


def _regular_or(
    parse: Callable[[pl.Series], tuple[Floats, Floats]], cells: pl.Series
) -> tuple[Floats, Floats]:
    """Times and clocks, by the quick way where it reads them and else by `parse`."""
    if not (found := like_the_first(cells)):
        return parse(cells)
    clocks, ahead = found
    times, others = clocks - ahead, np.isnan(clocks[:, 0]) & np.isnan(clocks[:, 1])
    if others.any():
        # They may have a form of their own, as after a change to summer time.
        again = partial(_regular_or, parse) if others.mean() < _MOST_UNREAD else parse
        times[others], clocks[others] = again(cells.filter(others))
    return times, clocks


def _spelled(cells: pl.Series) -> tuple[Floats, Floats]:
    readings = _parse_spelled(cells)
    return readings[:, :2] - readings[:, 2:], readings[:, :2].copy()


def _parse_spelled(cells: pl.Series) -> Floats:
    """Three columns: the two readings of the clock, and how far its zone is ahead."""
    cells = cells.str.strip_chars(" []").str.replace(_COMPACT, "${1} ${2}:${3}:${4}")
    if not cells.str.contains(":", literal=True).all():
        cells = cells.str.replace(rf"{_DOTTED}[.-](\d\d)", "${1} ${2}:${3}:${4}")
        cells = cells.str.replace(f"{_DOTTED}$", "${1} ${2}:${3}")
    parts = cells.str.extract_groups(_CLOCK).struct.unnest()
    parts = parts.select(date=_date_text(), iso=_is_iso(), clock=_clock_seconds(), zone=_zone_seconds())
    # Many rows share a date, so each is tried in the many formats only once.
    iso = pl.when("iso").then(_midnight(["%Y %m %d"], ISO_YEARS))
    dates = parts.select("date", "iso").unique()
    dates = dates.with_columns(
        day_first=iso.otherwise(_midnight(_DAY_FIRST + _ONE_WAY_DATES, YEARS)),
        month_first=iso.otherwise(_midnight(_MONTH_FIRST, YEARS)),
    )
    joined = parts.join(dates, on=["date", "iso"], how="left", maintain_order="left")
    return joined.select(pl.col("day_first", "month_first") + pl.col("clock"), "zone").to_numpy()


def _part(name: str) -> pl.Expr:
    return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)


def _clock_seconds() -> pl.Expr:
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(_part("hour")).otherwise(_part("hour") % 12 + 12 * (half == "pm"))
    return hour * HOUR + _part("minute") * 60 + _part("second")


def _zone_seconds() -> pl.Expr:
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    return sign * (_part("zone") * HOUR + _part("zone_minute") * 60)


def _date_text() -> pl.Expr:
    """The date's parts with spaces between. Logs may leave out the year, or the whole date."""
    date = (
        (pl.col("date") + pl.col("year").fill_null(""))
        .str.replace_all(r"[-/.,\s]+", " ")
        .str.replace(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]* ", "")
        .str.strip_chars()
    )
    timed = pl.col("hour").is_not_null()
    # Without a time, 6 1 is more likely a number.
    yearless = date.str.contains(r"^[A-Za-z]{3} \d\d?$") | (timed & date.str.contains(r"^\d\d? \w+$"))
    return (
        pl.when(timed & (date == ""))
        .then(pl.lit("2000 1 1"))
        .when(yearless)
        .then(date + " 2000")
        .otherwise(date)
    )


def _is_iso() -> pl.Expr:
    """Such a date leaves no doubt which part is which."""
    return (pl.col("date").str.contains(r"^\d{4}-\d\d-\d\d$") & pl.col("hour").is_not_null()).fill_null(False)


def _midnight(formats: list[str], years: tuple[int, int]) -> pl.Expr:
    tries = [pl.col("date").str.to_date(pattern, strict=False) for pattern in formats]
    return pl.coalesce(pl.when(day.dt.year().is_between(*years)).then(day) for day in tries).dt.epoch("s")


def parse_times(cells: pl.Series) -> Floats:
    """As `parse_timestamps`, but plain numbers count too, in their own unit."""
    return times_and_clocks(cells)[0]


def times_and_clocks(cells: pl.Series) -> tuple[Floats, Floats]:
    """Those times, and both readings of the wall clock, which a plain number does not have."""
    return _regular_or(_numbers_or_spelled, cells)


def _numbers_or_spelled(cells: pl.Series) -> tuple[Floats, Floats]:
    numbers = cells.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    values = numbers.to_numpy(writable=True)
    values[np.abs(values) > _LATEST] = np.nan
    # Epoch times in milli-, micro- or nanoseconds become seconds, so that they agree with other spellings.
    for unit in (1e3, 1e6, 1e9):
        values[(values > 1e9 * unit) & (values < 4e9 * unit)] /= unit
    times = np.column_stack([values, values])
    clocks = np.where((times > 1e9) & (times < 4e9), times, np.nan)
    spelled = numbers.is_null().to_numpy()
    if spelled.any():
        times[spelled], clocks[spelled] = _timestamps(cells.filter(spelled))
    # 20240131 and 20240131120000 may be dates or counts, so the second reading is the date.
    for size, unit in ((1e7, DAY), (1e13, 1)):
        dated = (values > 1.9 * size) & (values < 2.2 * size)
        if dated.any():
            clocks[dated] = parse_timestamps(cells.filter(dated))[:, :1]
            times[dated, 1] = clocks[dated, 0] / unit
    return times, clocks


def joined_times(dates: pl.Series, times: pl.Series) -> pl.Series:
    """Spreadsheets give a date the time of midnight. Half a time is none."""
    dates = dates.str.strip_chars().str.replace(r"[ T]00:00(:00(\.0+)?)?$", "")
    times = times.str.strip_chars()
    return (dates + " " + times).set(((dates == "") | (times == "")).fill_null(True), None)


def with_colons(times: pl.Series) -> pl.Series:
    return times.str.replace(r"(\d+)\.(\d\d)\.", "${1}:${2}:")


def in_order(times: Floats, odds: int = 4) -> bool:
    """Whether the times go one way by these odds, oldest or newest first."""
    moves = steps(times)
    against, along = sorted([(moves > 0).sum(), (moves < 0).sum()])
    return bool(along > odds * against)


def nearly_in_order(times: Floats) -> bool:
    """As in a log of requests, which has the time of each one's start in the order of their ends."""
    lag = max(len(times) // 3, 1)
    with np.errstate(invalid="ignore"):
        moves = times[lag:] - times[:-lag]
    along = np.maximum((moves > 0).sum(axis=0), (moves < 0).sum(axis=0)).max()
    return bool(along > max(0.85 * len(moves), 20))


def is_month_first(clocks: Floats) -> bool:
    """Whether more of the dates can be read that way, or else time passes more evenly under it."""
    unread = np.isnan(clocks).sum(axis=0)
    day_first, month_first = zip(unread, np.nansum(np.abs(np.diff(clocks, axis=0)), axis=0), strict=True)
    return bool(month_first < day_first)


def one_clock(clocks: Floats, month_first: bool) -> Floats:
    """A date that cannot be read the usual way is read the other."""
    usual, other = clocks.T[::-1] if month_first else clocks.T
    return np.where(np.isnan(usual), other, usual)
