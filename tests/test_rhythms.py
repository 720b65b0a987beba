"""Rows are judged against what is usual at their time."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import run, write
from series import DAY, daily, expected_in, noise, raised, timed, working_hours

from immuno_cli import AnomalyDetector
from immuno_cli.jobs.summary import season
from immuno_cli.numeric.profiles import around, group_means


def fitted(log, algorithm="clustered", **settings):
    return AnomalyDetector(algorithm, settings=settings).fit(log)


def office(weeks, seed=0):
    count = weeks * 7 * 24
    return (60 + 440 * working_hours(count, 24)) * (1 + 0.06 * noise(count, seed))


def test_working_hours_at_the_level_of_the_night_alarm_with_the_usual_value(algorithm):
    values = office(4)
    outage = slice(3 * 168 + 56, 3 * 168 + 66)
    values[outage] = 60
    log = timed(60, requests=values)
    detector = fitted(log.head(3 * 168), algorithm)
    results = detector.explain(log)
    assert season(detector.model_) == {"requests": 604_800}
    assert [expected_in(reason) for reason in results["anomaly_reason"][outage]] == pytest.approx(
        [500] * 10, abs=40
    )
    assert (results["anomaly_status"][3 * 168 :] == "anomaly").sum() < 10 + 8


def test_a_quiet_hour_is_judged_by_its_own_scatter():
    log = timed(60, requests=raised(office(4), 3 * 168 + 50, 1, 40))
    assert fitted(log.head(3 * 168)).predict(log)[3 * 168 + 50] == -1


@pytest.mark.parametrize("seconds_late", [0, 2])
def test_a_daily_job_is_normal_at_its_time_and_no_other(seconds_late):
    values = 10 + 2 * noise(9 * DAY, memory=0.5) + 75 * (np.arange(9 * DAY) % DAY == 72)
    values[7 * DAY + 168] += 75
    values[8 * DAY + 72] -= 75
    log = timed(cpu=values).with_columns(pl.col("time").str.to_datetime())
    detector = fitted(log.head(6 * DAY))
    log = log.with_columns(
        pl.col("time") + pl.duration(seconds=seconds_late * (pl.row_index() % 2 * 2.0 - 1))
    )
    assert detector.predict(log)[[6 * DAY + 72, 7 * DAY + 72, 7 * DAY + 168, 8 * DAY + 72]].tolist() == [
        1,
        1,
        -1,
        -1,
    ]
    assert detector.model_.facts["notes"] == ()


def test_each_column_has_its_own_rhythm_or_none():
    count = 15 * DAY
    log = timed(
        day=10 * daily(count) + noise(count),
        week=10 * working_hours(count) + noise(count, 1),
        flat=noise(count, 2),
        slow=noise(count, 3, memory=0.995),
    )
    assert season(fitted(log).model_) == {"day": 86_400, "week": 604_800}
    assert season(fitted(log, season="none").model_) == {}


@pytest.mark.parametrize("days", [2.5, 4, 9])
@pytest.mark.parametrize("memory", [0, 0.9, 0.999])
def test_few_rhythms_are_found_in_noise(days, memory):
    log = timed(**{f"s{seed}": noise(int(days * DAY), seed, memory) for seed in range(20)})
    assert len(season(AnomalyDetector(max_detectors=8).fit(log).model_)) <= (memory > 0.99) * 3


def test_a_rhythm_without_noise_raises_no_alarm():
    log = timed(v=0.1 + 0.7 * (np.arange(6 * DAY) % DAY > 100))
    assert (fitted(log.head(3 * DAY)).predict(log) == 1).all()


@pytest.mark.parametrize(
    "spell",
    [
        lambda time: time.dt.to_string("%m/%d/%Y %H:%M"),
        lambda time: time.dt.to_string("%d.%m.%Y %H:%M"),
        lambda time: time.dt.epoch("ms"),
        # The clocks go forward, and people still start at eight.
        lambda time: (
            time.dt.to_string("%FT%T")
            + pl.when(pl.row_index() < 400).then(pl.lit("+01:00")).otherwise(pl.lit("+02:00"))
        ),
    ],
)
def test_the_rhythm_follows_the_clock_as_written(spell):
    log = timed(60, requests=office(4))
    spelled = log.with_columns(spell(pl.col("time").str.to_datetime()))
    np.testing.assert_array_equal(*(fitted(one.head(336)).anomaly_score(one) for one in (log, spelled)))


def test_rows_without_their_time_are_judged_against_all_times():
    log = timed(v=100 + 20 * daily(5 * DAY) + noise(5 * DAY))
    later = log.tail(DAY).select(v=pl.when(pl.row_index() == 100).then(150).otherwise("v"))
    alarms = fitted(log.head(4 * DAY)).predict(later) == -1
    assert alarms[100] and alarms.sum() < 10


def test_columns_that_repeat_the_time_change_nothing():
    log, time = timed(60, requests=office(3)), pl.col("time").str.to_datetime().dt
    more = log.with_columns(
        h=time.hour(), day=time.to_string("%a"), weekend=time.weekday() > 5, month=time.month()
    )
    np.testing.assert_array_equal(fitted(more).anomaly_score(more), fitted(log).anomaly_score(log))


def test_independent_records_with_their_hour_get_no_window(rng):
    orders = timed(1, amount=rng.lognormal(size=1_000), hour=np.arange(1_000) // 60)
    assert fitted(orders).model_.window == 1


def test_a_given_season_is_learned_and_shown():
    timed(v=np.sin(np.arange(300) * 2 * np.pi / 42) + 0.1 * noise(300)).write_csv("log.csv")
    assert "v (every 210m)" in run("train", "log.csv", "-o", "m.npz", "--season", "3.5h").out
    assert json.loads(run("inspect", "m.npz", "--format", "json").out)["season"] == {"v": 12_600}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--season week", "needs at least 2w of rows, and these span 3d"),
        ("--season 5m", "cannot show in rows that are 5m apart"),
        ("--season 3", "'3' is not a duration"),
        ("--season weak", "did you mean 'week'?"),
        ("--season day --ignore time", "needs a time column"),
        ("--direction cpus=up", "did you mean 'cpu'?"),
        ("--direction cpu=left", "'left' is not one of up, down"),
        ("--direction cpu", "not of the form COL=up"),
        ("--tolerance time=1", "'time' is none of the numeric columns"),
        ("--tolerance cpu=-1", "negative"),
    ],
)
def test_bad_settings_get_one_line(flags, message):
    write("log.csv", timed(cpu=noise(3 * DAY)).write_csv())
    (line,) = run("train", "log.csv", "-o", "m.npz", *flags.split(), status=2).err.splitlines()
    assert message in line


def test_means_of_groups_and_of_neighbouring_slots(rng):
    values, groups = rng.normal(size=(60, 2)), rng.integers(7, size=60)
    values[rng.random((60, 2)) < 0.2] = np.nan
    expected = [np.nanmean(values[groups == group], axis=0) for group in range(7)]
    np.testing.assert_allclose(group_means(values, groups, 8), [*expected, [np.nan] * 2])
    expected = [np.nanmean(values[np.arange(slot - 3, slot + 4) % 60], axis=0) for slot in range(60)]
    np.testing.assert_allclose(around(values, 3), expected)
