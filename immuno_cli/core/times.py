"""Timestamps in common spellings, and the gaps between them.

Time serves only to find gaps. So 01/02/2024 is read both ways, and the shorter step counts.
"""

import numpy as np
import polars as pl

from immuno_cli.core.arrays import Floats, Mask
from immuno_cli.core.numbers import parse_numbers

_HOUR, _DAY = 3_600, 86_400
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
    def part(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    parts = cells.str.strip_chars(" []").str.extract_groups(_CLOCK).struct.unnest()
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(part("hour")).otherwise(part("hour") % 12 + 12 * (half == "pm"))
    zone = (part("zone") * _HOUR + part("zone_minute") * 60) * pl.when(pl.col("sign") == "-").then(
        -1
    ).otherwise(1)
    clock = hour * _HOUR + part("minute") * 60 + part("second") - zone
    date = (
        (pl.col("date") + pl.col("year").fill_null(""))
        .str.replace_all(r"[-/.,\s]+", " ")
        .str.replace(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]* ", "")
        # Syslog leaves out the year, and some loggers the whole date.
        .str.replace(r"^([A-Za-z]{3} \d{1,2})$", "${1} 2000")
    )
    date = pl.when((date == "") & pl.col("hour").is_not_null()).then(pl.lit("2000 1 1")).otherwise(date)
    parts = parts.select(date=date, clock=clock)

    def days(formats: list[str]) -> pl.Expr:
        tries = [pl.col("date").str.to_date(pattern, strict=False) for pattern in formats]
        return pl.coalesce(pl.when(day.dt.year().is_between(1900, 2200)).then(day) for day in tries).dt.epoch(
            "s"
        )

    dates = parts.select(pl.col("date").unique()).with_columns(
        day_first=days(_DAY_FIRST + _ONE_WAY_DATES), month_first=days(_MONTH_FIRST)
    )
    joined = parts.join(dates, on="date", how="left", maintain_order="left")
    return joined.select(pl.col("day_first", "month_first") + pl.col("clock")).to_numpy()


def parse_times(cells: pl.Series) -> Floats:
    """As `parse_timestamps`, but plain numbers count too, in their own unit."""
    numbers = parse_numbers(cells)
    times = np.repeat(np.where(np.isfinite(numbers), numbers, np.nan)[:, None], 2, axis=1)
    spelled = np.isnan(numbers) | ((numbers > 19e6) & (numbers < 22e6))
    if spelled.any():
        stamps = parse_timestamps(cells.filter(spelled))
        times[spelled] = np.where(np.isnan(stamps).all(axis=1, keepdims=True), times[spelled], stamps)
    return times


def steps(times: Floats) -> Floats:
    """The time from each row back to the last one that has a time; NaN where there is none."""
    known = np.flatnonzero(~np.isnan(times[:, 0]) | ~np.isnan(times[:, 1]))
    moves = np.diff(times[known], axis=0)
    result = np.full(len(times), np.nan)
    shorter = np.isnan(moves[:, 0]) | (np.abs(moves[:, 1]) < np.abs(moves[:, 0]))
    result[known[1:]] = np.where(shorter, moves[:, 1], moves[:, 0])
    return result


def gap_limit(times: Floats, breaks: Mask) -> float | None:
    """Ten times the longest usual step. The very longest are outages, and do not count."""
    lengths = np.abs(steps(times)[~breaks])
    lengths = lengths[lengths > 0]
    return 10 * float(np.quantile(lengths, 0.98, method="lower")) if len(lengths) else None


def gaps(times: Floats, limit: float) -> Mask:
    """Rows that follow a step longer than the limit, other than a change of the clocks or of the day."""
    step = steps(times)
    found = np.abs(step) > limit
    rows = np.flatnonzero(found)
    step, after = step[rows], np.fmax(times[rows, 0], times[rows, 1])
    at_night = after % _DAY < 4 * _HOUR + limit
    clock_change = (np.abs(np.abs(step) - _HOUR) <= limit / 5) & (at_night | (step < 0))
    # Times without a date fall back by a day at midnight.
    midnight = np.abs(step + _DAY) <= limit / 5
    found[rows[clock_change | midnight]] = False
    return found
