"""Incidents by what a series has shown, and adaptation."""

import json
import os
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import normal_table, run, write
from operations import append, events, json_lines, live, metrics
from series import DAY, daily, noise, raised, timed, working_hours

from immuno_cli.model.cuts import LEVELS
from immuno_cli.numeric.rolling import fourfold, highest

TRAINED = 4 * DAY


def watch(log, *flags, trained=TRAINED, learning=()):
    """The events, and whether each row alarms. Rows count from the first after training."""
    run("train", write("past.csv", log.head(trained).write_csv()), "-o", "m.npz", "--jobs", 1, *learning)
    log.tail(-trained).write_csv("log.csv")
    judged = run("detect", "m.npz", "log.csv", "--incidents", "incidents.jsonl", *flags)
    return events(), np.array(judged.column("anomaly_status")) == "anomaly"


def alerts(found):
    return [(event["event"], event["row"] - 1) for event in found if event["event"] != "close"]


def later(values, start, length, by):
    return raised(values, TRAINED + start, length, by)


@pytest.mark.parametrize("kind", ["noise", "slow", "rhythm", "skewed", "counts"])
def test_a_healthy_month_has_at_most_one_incident(kind, rng):
    count = 34 * DAY
    values = {
        "noise": noise(count),
        "slow": noise(count, memory=0.95),
        "rhythm": 10 * daily(count) + noise(count, memory=0.5),
        "skewed": np.exp(0.7 * noise(count)),
        "counts": rng.poisson(2, count),
    }[kind]
    found, alarms = watch(timed(v=values))
    assert len(alerts(found)) <= 1 < 10 < alarms.sum()


@pytest.mark.parametrize(("length", "by", "apart"), [(1, 15, DAY // 2), (12, 6, DAY // 2), (72, 6, 3 * DAY)])
def test_a_fault_alerts_once_and_its_repeat_again(algorithm, length, by, apart):
    values = later(later(noise(9 * DAY, memory=0.3), 200, length, by), 200 + apart, length, by)
    found, _ = watch(timed(v=values), learning=["--algorithm", algorithm])
    assert alerts(found) == [
        ("open", pytest.approx(row + length // 2, abs=length // 2)) for row in (200, 200 + apart)
    ]
    assert [event["ended"] for event in found] == [None, "recovered"] * 2


def test_a_mild_excursion_is_no_news_the_next_day():
    values = noise(8 * DAY)
    values[[TRAINED + 100, TRAINED + 100 + DAY]] = 7
    found, alarms = watch(timed(v=values))
    assert alerts(found) == [("open", 100)] and alarms[100 + DAY]


def test_the_third_and_fourth_repeat_alert_too():
    values, starts = noise(9 * DAY, memory=0.3), 200 + DAY // 2 * np.arange(4)
    for start in starts:
        values = later(values, start, 12, 8)
    for flags in ([], ["--adapt", "1d"]):
        assert [row for _, row in alerts(watch(timed(v=values), *flags)[0])] == pytest.approx(starts, abs=4)


@pytest.mark.parametrize(("minutes", "days", "kind"), [(1, 5, "job"), (5, 16, "working hours")])
def test_what_the_rhythm_foretells_is_no_incident(minutes, days, kind):
    day = 1_440 // minutes
    count = (days + 7) * day
    busy = np.arange(count) % day == day // 4 if kind == "job" else working_hours(count, day)
    found, _ = watch(timed(minutes, v=40 * busy + noise(count, memory=0.5)), trained=days * day)
    # Noise may raise one, but not where the load rises or falls.
    rows = [days * day + row for _, row in alerts(found)]
    assert len(rows) <= 1 and all(len(set(busy[row - 16 : row + 1])) == 1 for row in rows)


def test_a_job_whose_start_wanders_becomes_a_routine(rng):
    values, jobs = noise(12 * DAY), DAY * np.arange(8) + 150 + rng.integers(-4, 5, 8)
    values[TRAINED + np.append(jobs, 6 * DAY + 30)] += 30
    found, _ = watch(timed(v=values), "--adapt", "1d")
    assert [row for _, row in alerts(found)] == [*jobs[:2], 6 * DAY + 30]


def test_a_sensor_that_sticks_again_alerts_again():
    values = noise(9 * DAY, memory=0.6)
    values[TRAINED + 100 : TRAINED + 400] = values[TRAINED + 900 : TRAINED + 980] = 0.5
    assert [event["problem"] for event in watch(timed(v=values))[0]] == ["stuck"] * 4


def two_steps():
    return timed(cpu=later(later(14 + 0.5 * noise(14 * DAY, memory=0.3), DAY, 10**6, 4), 6 * DAY, 10**6, 10))


def test_a_lasting_fault_goes_on_alarming_and_a_second_one_is_an_update():
    found, alarms = watch(two_steps())
    assert alerts(found) == [("open", DAY), ("update", 6 * DAY)] and alarms[DAY:].all()
    assert [(event["incident"], event["ended"]) for event in found] == [
        (1, None),
        (1, None),
        (1, "end-of-input"),
    ]


@pytest.mark.parametrize("lasting", ["1d", DAY])
def test_a_lasting_change_becomes_normal_and_says_so(algorithm, lasting):
    found, alarms = watch(two_steps(), "--adapt", lasting, learning=["--algorithm", algorithm])
    assert alerts(found) == [("open", DAY), ("open", 6 * DAY)]
    for step, closed in zip((DAY, 6 * DAY), found[1::2], strict=True):
        assert closed["ended"] == "new-normal" and "cpu is now normal" in closed["reason"]
        assert 0.85 * DAY < closed["row"] - step < 1.2 * DAY
        assert alarms[step : closed["row"] - 1].all() and alarms[closed["row"] :][: 3 * DAY].mean() < 0.04
    assert "expected about 18" in found[2]["reason"] or "expected about 17.9" in found[2]["reason"]


def test_a_fault_shorter_than_that_changes_nothing():
    log = timed(v=later(noise(8 * DAY, memory=0.6), 100, 3 * DAY // 4, 10))
    assert watch(log, "--adapt", "1d")[0] == watch(log)[0] != []


@pytest.mark.parametrize("change", ["noise", "stuck", "missing", "constant", "relation", "category"])
def test_other_changes_become_normal_too(change):
    count, load = 9 * DAY, noise(9 * DAY, memory=0.6)
    log = timed(a=load, b=load + 0.1 * noise(count, 1), disk=np.full(count, 41.2)).with_columns(
        version=pl.lit("v1")
    )
    name, new = {
        "noise": ("b", pl.col("b") + 5 * pl.Series(noise(count, 2))),
        "stuck": ("b", pl.lit(0.25)),
        "missing": ("b", pl.lit(None)),
        "constant": ("disk", pl.lit(41.3)),
        "relation": ("b", pl.col("b") + 0.8),
        "category": ("version", pl.lit("v2")),
    }[change]
    log = log.with_columns(pl.when(pl.row_index() >= TRAINED + 50).then(new).otherwise(name).alias(name))
    found, alarms = watch(log.drop("a") if change == "noise" else log, "--adapt", "1d")
    assert found[0]["event"] == "open" and "new-normal" in [event["ended"] for event in found]
    assert alarms[100:DAY].mean() > 0.9 and alarms[2 * DAY :].mean() < 0.08


def test_a_rhythm_that_training_could_not_show_is_learned():
    hours = 7 * 7 * 24
    values = 100 + 400 * working_hours(hours, 24) + 5 * noise(hours)
    outage = 6 * 168 + 56
    values[outage : outage + 10] -= 400
    frozen, adapted = (watch(timed(60, v=values), *flags, trained=96)[1] for flags in ([], ["--adapt", "3d"]))
    last_weekend, outage = slice(-48, None), slice(outage - 96, outage - 86)
    assert frozen[last_weekend].sum() >= 20 > 5 > adapted[last_weekend].sum() and adapted[outage].all()


def test_a_ramp_gives_a_few_updates():
    found, _ = watch(timed(v=later(noise(7 * DAY), 100, 600, 0.3 * np.arange(600))))
    assert [name for name, _ in alerts(found)][:2] == ["open", "update"] and len(alerts(found)) < 9


def test_a_fault_in_another_column_is_an_update_that_names_it():
    found, _ = watch(timed(a=later(noise(7 * DAY), 100, 500, 40), b=later(noise(7 * DAY, 1), 300, 20, 9)))
    assert [(event["event"], event["row"], event["reason"][:2]) for event in found[:2]] == [
        ("open", 101, "a="),
        ("update", 301, "b="),
    ]


def test_a_broken_relation_and_a_stuck_sensor_are_incidents():
    load = noise(7 * DAY, memory=0.6)
    other = load + 0.1 * noise(7 * DAY, 1)
    other[TRAINED + 100 : TRAINED + 120] *= -1
    assert alerts(watch(timed(a=load, b=other))[0]) == [("open", pytest.approx(102, abs=3))]
    load[TRAINED + 100 : TRAINED + 300] = 0.5
    assert [event["problem"] for event in watch(timed(a=load))[0]] == ["stuck", "stuck"]


def test_length_raises_the_level():
    levels = []
    for length in (20, 40):
        values = noise(6 * DAY)
        values[TRAINED + 100 : TRAINED + 100 + length] = 5.5 + 0.1 * noise(length)
        found, _ = watch(timed(v=values), "--false-alarm-rate", 0.001)
        rows = run("detect", "m.npz", "log.csv", "--false-alarm-rate", 0.001).column("anomaly_level")
        levels.append(LEVELS.index(found[-1]["level"]) - max(map(LEVELS.index, filter(None, rows))))
    assert levels == [0, 1]


def test_what_is_accepted_or_of_no_concern_raises_no_incident():
    log = timed(v=later(noise(6 * DAY), 100, 1, -30))
    assert len(watch(log)[0]) == 2
    run("accept", "m.npz", "log.csv", "-o", "accepted.npz")
    assert run("detect", "accepted.npz", "log.csv", "--incidents", "-").out == ""
    assert (
        watch(log, learning=["--direction", "v=up"])[0]
        == watch(log, learning=["--tolerance", "v=40"])[0]
        == []
    )


def test_missing_rows_are_an_incident_unless_training_had_such_gaps():
    log = timed(v=noise(8 * DAY))
    opened, closed = watch(log.filter(~pl.row_index().is_between(TRAINED + 100, TRAINED + 99 + DAY)))[0]
    assert (opened["problem"], opened["row"], opened["reason"]) == ("gap", 101, "no rows for 24.1h")
    assert (closed["start"], closed["end"]) == (log["time"][TRAINED + 99], log["time"][TRAINED + 100 + DAY])
    assert watch(log.filter(pl.row_index() % DAY < DAY // 2), trained=2 * DAY)[0] == []


def eventful():
    count = 16 * DAY
    a = later(later(10 * daily(count) + noise(count, memory=0.6), DAY, 10**6, 15), 5 * DAY, 30, 30)
    b = noise(count, 1) * (1 + 4 * (np.arange(count) > 7 * DAY)) + 9 * daily(count) * (
        np.arange(count) > 9 * DAY
    )
    b[TRAINED + 400 : TRAINED + 420] = np.nan
    total = np.random.default_rng(0).poisson(later(np.full(count, 50), 700, 20, 100)).cumsum()
    log = timed(a=a, b=b, total=total).fill_nan(None)
    return log.filter(~pl.row_index().is_between(TRAINED + 900, TRAINED + 1_000))


@pytest.mark.parametrize("flags", [[], ["--adapt", "12h"], ["--adapt", 20]])
def test_a_series_cut_into_any_runs_equals_one_run(flags, rng):
    found, _ = watch(eventful(), *flags, "--state", "one.state")
    whole = run("detect", "m.npz", "log.csv", *flags).out
    header, *lines = Path("log.csv").read_text().splitlines(keepends=True)
    cuts = [0, 1, DAY, DAY + 1, DAY + 5, *sorted(rng.integers(DAY + 5, len(lines), 12)), len(lines)]
    write("growing.csv", header)
    for start, stop in pairwise(cuts):
        append("growing.csv", "".join(lines[start:stop]))
        run(
            "detect", "m.npz", "growing.csv", "--state", "s", "-o", "out", "--incidents", "many.jsonl", *flags
        )
        # So no event has used a later row.
        assert events("many.jsonl") == [event for event in found if event["row"] <= stop]
    assert Path("out").read_text() == whole and len(found) > 8


def test_the_state_stays_bounded():
    log, sizes = timed(60, v=10 * np.sin(np.arange(30_000) * np.pi / 12) + noise(30_000)), []
    run("train", write("past.csv", log.head(500).write_csv()), "-o", "m.npz")
    write("log.csv", "time,v\n")
    for part in log.tail(-500).iter_slices(7_500):
        append("log.csv", part.write_csv(include_header=False))
        run("detect", "m.npz", "log.csv", "--state", "s", "--adapt", "1d", "--incidents", "-")
        sizes.append(Path("s").stat().st_size)
    assert max(sizes[1:]) < min(sizes[1:]) + 3_000 < 150_000


def test_events_in_place_of_rows_the_exit_status_and_the_gauges():
    found, _ = watch(timed(v=later(noise(5 * DAY), DAY - 20, 20, 10)))
    flags = ("detect", "m.npz", "log.csv", "--incidents", "-", "--fail-on-incident")
    assert json_lines(run(*flags, status=1).out) == found
    run(*flags, "--state", "s", "-o", "out", "--metrics-file", "m.prom", status=1)
    assert run(*flags, "--state", "s", "--metrics-file", "m.prom").out == ""
    assert metrics()["immuno_open_incidents"] == 1
    assert metrics()["immuno_score"] == pytest.approx(pl.read_csv("out")["anomaly_score"][-1])


def test_a_log_that_has_stopped_is_one_incident_until_it_goes_on():
    log = timed(v=noise(5 * DAY))
    watch(log.head(-10))
    flags = (
        "detect",
        "m.npz",
        "log.csv",
        "--state",
        "s",
        "--stale-after",
        "1h",
        "--incidents",
        "-",
        "--fail-on-incident",
    )
    assert run(*flags).out == ""
    os.utime("log.csv", (time.time() - 7_200,) * 2)
    opened = json.loads(run(*flags, status=1).out)
    assert (opened["event"], opened["problem"], opened["reason"]) == ("open", "gap", "no new rows for 1h")
    assert run(*flags).out == ""
    append("log.csv", log.tail(10).write_csv(include_header=False))
    closed = json.loads(run(*flags).out)
    assert (closed["event"], closed["incident"], closed["end"]) == ("close", 1, log["time"][-10])


def test_a_silent_pipe_is_an_incident(n_models):
    with live(n_models["clustered"], "--stale-after", "0.2s", "--incidents", "-") as detect:
        assert json.loads(detect.line())["problem"] == "gap"
        detect.send("a,b\n10,100\n")
        assert json.loads(detect.line())["ended"] == "recovered"
        assert detect.end() == (0, "")


@pytest.mark.parametrize(
    ("learning", "flags", "message"),
    [
        ("", "--adapt soon", "not a duration such as 90s, 15m, 6h, 1d or 2w, or a number of rows"),
        ("", "--adapt 0d", "not a duration"),
        ("", "--stale-after 5", "not a duration"),
        ("", "--stale-after 5m", "give --incidents"),
        ("", "--adapt 100", "needs a series"),
        ("--window 3", "--adapt 1d", "give a number of rows"),
        ("--window 3 --preset paper", "--adapt 100", "without --preset paper"),
    ],
)
def test_bad_flags_get_one_line(learning, flags, message):
    run("train", write("n.csv", normal_table(60).write_csv()), "-o", "m.npz", *learning.split())
    (line,) = run("detect", "m.npz", "n.csv", *flags.split(), status=2).err.splitlines()
    assert message in line


def test_rolling_means_and_peaks(rng):
    values = rng.normal(size=(50, 2))
    np.testing.assert_allclose(
        fourfold(fourfold(values, 1), 4), [values[row : row + 16].mean(axis=0) for row in range(35)]
    )
    np.testing.assert_array_equal(
        highest(values, 11), [values[row : row + 11].max(axis=0) for row in range(40)]
    )


def test_in_daily_rows_a_fault_three_weeks_after_another_is_told(rng):
    days = np.arange(170)
    signups = rng.poisson(np.where(days % 7 > 4, 200, 600)).astype(float)
    signups[128], signups[150:] = 210, 1.4 * signups[150:]
    frame = pl.DataFrame({"day": np.datetime64("2026-06-01") + days, "signups": signups})
    frame[:112].write_csv("past.csv")
    frame[112:].write_csv("new.csv")
    run("train", "past.csv", "-o", "m.npz")
    told = map(json.loads, run("detect", "m.npz", "new.csv", "--incidents", "-").out.splitlines())
    assert [112 + event["row"] - 1 for event in told if event["event"] == "open"] == [128, 150]
