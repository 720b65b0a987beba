"""Generated metrics with rhythms and faults."""

import re
from datetime import datetime, timedelta

import numpy as np
import polars as pl
from scipy.signal import lfilter

MONDAY = datetime(2025, 1, 6)
# Rows of a day, at the usual step of five minutes.
DAY = 288


def timed(minutes=5, **columns):
    count = len(next(iter(columns.values())))
    times = [(MONDAY + timedelta(minutes=minutes * row)).isoformat(" ") for row in range(count)]
    return pl.DataFrame({"time": times} | {name: np.round(values, 3) for name, values in columns.items()})


def noise(count, seed=0, memory=0.0):
    drawn = np.random.default_rng(seed).standard_normal(count + 500)
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], drawn)[500:]


def daily(count):
    return np.sin(2 * np.pi * np.arange(count) / DAY)


def working_hours(count, rows_a_day=DAY):
    """1 from 8 to 18 o'clock on Monday to Friday."""
    days, rest = np.divmod(np.arange(count), rows_a_day)
    hours = 24 * rest / rows_a_day
    return 1.0 * ((days % 7 < 5) & (hours >= 8) & (hours < 18))


def raised(values, start, length, by):
    values = np.array(values, float)
    values[start : start + length] += by
    return values


def expected_in(reason):
    return float(re.search(r"expected about ([-\d.e]+)", reason)[1].rstrip("."))
