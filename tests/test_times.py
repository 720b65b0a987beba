"""Timestamps in any common spelling find the same gaps, and ordinary steps find none."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import run, sensor_log

from immuno_cli.columns.encode import encode
from immuno_cli.columns.frames import FrameTable
from immuno_cli.columns.infer import choose_schema
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.times import parse_times
from immuno_cli.model.gaps import gap_limit, gaps
from immuno_cli.settings import Settings


def minutes(start, count=300):
    return [start + timedelta(minutes=row) for row in range(count)]


def gap_rows(cells):
    times = parse_times(pl.Series(cells).cast(pl.String))
    return np.flatnonzero(gaps(times, gap_limit(Rows.of(times, times=times)))).tolist()


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%dT%H:%M:%S+02:00",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%y %H:%M",
        "%d-%m-%y %H:%M:%S",
        "%m-%d-%y %H:%M:%S",
        "%y-%m-%d %H:%M:%S",
        "%d %b %Y %H:%M",
        "%B %d, %Y %H:%M",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S UTC %Y",
        "[%d/%b/%Y:%H:%M:%S -0700]",
        "%b %d %H:%M:%S",
        "%d-%m %H:%M:%S",
        "%m/%d %H:%M",
        "%d %b %H:%M",
        "%d.%m.%Y %H.%M.%S",
        "%d.%m.%Y %H.%M",
        "%Y-%m-%d_%H-%M-%S",
        "%Y-%m-%d-%H.%M.%S.%f",
        "%H:%M:%S",
        "%Y%m%dT%H%M%SZ",
        "%Y%m%d%H%M%S",
    ],
)
@pytest.mark.parametrize("day", [1, 12, 31])
def test_spellings_find_the_one_gap(spelling, day):
    start = datetime(2025, 1, day, 22)
    cells = [time.strftime(spelling) for time in minutes(start) + minutes(start + timedelta(hours=9), 50)]
    assert gap_rows(cells) == [300]
    table = FrameTable(pl.DataFrame({"timestamp": cells, "a": np.arange(350) % 7}))
    assert choose_schema(table, Settings()).time_column == "timestamp"


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
def test_epoch_times_agree_with_spelled_ones(unit):
    times = parse_times(pl.Series([str(1_700_000_000 * unit), "2023-11-14T22:13:20Z"]))
    assert times[:, 0].tolist() == [1_700_000_000] * 2


def test_numbers_that_may_be_dates():
    days = [(datetime(2024, 11, 1) + timedelta(days=row)).strftime("%Y%m%d") for row in range(100)]
    assert gap_rows(days) == []
    milliseconds = list(range(20_000_001, 20_300_000, 100))
    assert gap_rows(milliseconds) == []
    assert gap_rows([f"{row / 10:.3f}".replace(".", ",") for row in range(50)]) == []


@pytest.mark.parametrize("start", [datetime(2025, 3, 29, 23), datetime(2025, 10, 25, 23)])
@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S%z", "%d.%m.%Y %H:%M %Z"])
def test_daylight_saving_is_no_gap(start, spelling):
    local = pl.Series(minutes(start)).dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin")
    assert local.dt.strftime("%z").n_unique() == 2
    assert gap_rows(local.dt.strftime(spelling)) == []


@pytest.mark.parametrize("start", [datetime(2025, 1, 5, 0), datetime(2025, 3, 30, 12)])
def test_a_lost_hour_at_any_other_time_is_a_gap(start):
    times = minutes(start)
    assert gap_rows([str(time) for time in times[:120] + times[180:]]) == [120]


def test_irregular_repeated_and_missing_times_are_ordinary(rng):
    offsets = rng.exponential(2, 2000).cumsum().astype(int)
    cells = [str(datetime(2025, 5, 1) + timedelta(seconds=int(offset))) for offset in offsets]
    cells[7], cells[8] = "", "ERR"
    assert gap_rows(cells) == []


@pytest.mark.parametrize(
    "spellings",
    [
        {"Date": "%d/%m/%Y", "Time": "%H:%M:%S"},
        {"Uhrzeit": "%H.%M.%S", "Datum": "%d.%m.%y"},
        {"date": "%Y%m%d", "time": "%I:%M %p"},
        {"date": "%d.%m.%Y", "time": "%H.%M"},
        {"date": "%m-%d", "time": "%H:%M"},
        {"date": "%Y-%m-%d 00:00:00", "time": "%H:%M"},
        {"time": "%H.%M.%S"},
    ],
)
def test_a_date_and_a_time_of_day_are_one_time(spellings):
    # Twice a day, the times of day alone are in no order. Without a date, they pass no midnight.
    step = 43_200 if "Date" in spellings else 600 if len(spellings) > 1 else 60
    times = [datetime(2025, 3, 16, 1) + timedelta(seconds=step * row) for row in range(300)]
    columns = {name: [time.strftime(form) for time in times] for name, form in spellings.items()}
    table = FrameTable(pl.DataFrame(columns).with_columns(a=np.arange(300) % 7 / 3))
    schema = choose_schema(table, Settings())
    assert schema.left_out == dict.fromkeys(spellings, "time")
    assert set(np.diff(encode(table, schema).clock)) == {step}


def test_a_gap_in_the_date_column_is_seen_and_shown():
    def split(log):
        return log.select(Date=pl.col("time").str.head(10), Time=pl.col("time").str.tail(8), s2="s2")

    split(sensor_log(400)).write_csv("normal.csv")
    run("train", "normal.csv", "-o", "m.npz", "--window", 2)
    split(sensor_log(1445)[[0, 1, 1442, 1443]]).write_csv("new.csv")
    lines = run("detect", "m.npz", "new.csv", "--format", "table").out.splitlines()
    assert [line[:19] for line in lines if "warm-up" in line] == [
        "2025-01-06 00:00:00",
        "2025-01-07 00:02:00",
    ]


def test_a_daily_duration_beside_the_date_is_no_time_of_day(rng):
    days = [str(datetime(2025, 1, 1) + timedelta(days=row))[:10] for row in range(100)]
    table = pl.DataFrame({"date": days, "time": [f"5.{n}" for n in rng.integers(10, 59, 100)]})
    assert choose_schema(FrameTable(table), Settings()).names == ["time"]


def test_window_starts_again_after_a_gap():
    sensor_log(400).write_csv("normal.csv")
    run("train", "normal.csv", "-o", "m.npz", "--window", 4)
    log = sensor_log(400, seed=1)
    pl.concat([log[:10], log[300:310]]).write_csv("new.csv")
    statuses = run("detect", "m.npz", "new.csv").column("anomaly_status")
    assert len(statuses) == 20
    assert [row for row, status in enumerate(statuses) if status == "warm-up"] == [0, 1, 2, 10, 11, 12]


def test_a_placeholder_for_a_date_is_no_time():
    cells = ["1850-01-01 00:00:00", "0001-01-01 00:00:00", "9999-12-31T23:59:59+02:00"]
    assert np.isnan(parse_times(pl.Series(cells))).all(axis=1).tolist() == [False, True, True]
