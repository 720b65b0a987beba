"""Faults that a good average over benchmarks could hide."""

import numpy as np
import polars as pl
import pytest
from helpers import sensor_log

from immuno_cli import AnomalyDetector

MEMORIES = (0.0, 0.6, 0.9, 0.995, 0.9995, 0.0)


@pytest.fixture(scope="module", params=range(3))
def series(request):
    log = sensor_log(1400, request.param, MEMORIES)
    return AnomalyDetector().fit(log.head(1000)), log.head(1000), log.tail(400)


def changed(log, column, rows, change):
    return log.with_columns(log[column].clone().scatter(rows, log[column].gather(rows) + change))


@pytest.mark.parametrize("column", [f"s{index}" for index in range(5)])
@pytest.mark.parametrize("sign", [1, -1])
def test_spikes_and_steps_alarm_in_any_column(series, column, sign):
    detector, healthy, later = series
    deviation = sign * healthy[column].std()
    assert detector.model_.window == 10
    spike = detector.explain(changed(later, column, [50], 10 * deviation)).row(50, named=True)
    assert spike["anomaly_status"] == "anomaly" and spike["anomaly_reason"].startswith(f"{column}=")
    assert (detector.predict(changed(later, column, range(50, 400), 6 * deviation))[50:60] == -1).any()


def test_scattered_missing_cells_raise_no_alarms(series, rng):
    detector, _, later = series
    holed = later.with_columns(
        later[name].set(pl.Series(rng.random(400) < 0.05), None) for name in later.columns[1:]
    )
    assert (detector.predict(holed) == -1).mean() <= (detector.predict(later) == -1).mean() + 0.03


def test_a_daily_cycle_is_not_taken_for_wandering(rng):
    log = sensor_log(3000, memories=[0]).with_columns(
        s0=10 * np.sin(np.arange(3000) / 40) + rng.normal(0, 0.3, 3000)
    )
    drifted = log.tail(1000).with_columns(pl.col("s0") + np.linspace(0, 10, 1000))
    assert (AnomalyDetector().fit(log.head(2000)).predict(drifted)[-250:] == -1).mean() > 0.3


@pytest.mark.parametrize("width", [3, 60])
def test_a_spike_alarms_among_many_columns(width, rng):
    rows = rng.normal(size=(1000 + width, width))
    assert (AnomalyDetector().fit(rows[:1000]).predict(rows[1000:] + 10 * np.eye(width)) == -1).all()


@pytest.mark.parametrize(("count", "share"), [(40_000, 0.001), (5_000, 0.02)])
def test_a_rare_mode_stays_normal_and_hides_nothing(algorithm, count, share, rng):
    mode, rows = np.array([8, 8, -8, 0, 0]), rng.normal(size=(count, 5))
    rows[100 : 100 + int(count * share)] += mode
    detector, fresh = AnomalyDetector(algorithm, window=1).fit(rows), rng.normal(size=(1000, 5))
    assert (detector.predict(fresh + mode) == -1).mean() < 0.05
    assert (detector.predict(fresh) == -1).mean() < 0.025
    assert (detector.predict(fresh + mode / 2) == -1).mean() > 0.9


@pytest.mark.parametrize("rate", [0.01, 0.05])
def test_the_false_alarm_rate_holds_on_exchangeable_rows(algorithm, rate, rng):
    rows = np.column_stack(
        [rng.lognormal(size=23_000), rng.standard_t(4, (23_000, 3)), rng.poisson(3, 23_000)]
    )
    detector = AnomalyDetector(algorithm, window=1, false_alarm_rate=rate).fit(rows[:3000])
    assert 0.5 * rate < (detector.predict(rows[3000:]) == -1).mean() < 1.5 * rate


def test_train_measures_the_latest_rows_and_names_drift():
    log = sensor_log(1200, memories=(0.0, 0.6, 0.0))
    steady = AnomalyDetector().fit(log).model_.facts
    drifting = (
        AnomalyDetector().fit(changed(log, "s2", range(900, 1200), np.linspace(1, 5, 300))).model_.facts
    )
    assert steady["latest_rate"] < 0.06 and steady["drifting"] == ()
    assert drifting["latest_rate"] > 0.5 and drifting["drifting"] == ("s2",)


def test_one_restless_column_does_not_silence_the_guards_of_others(rng):
    log = sensor_log(3300).with_columns(
        shift=pl.format("team {}", pl.row_index() // 100),
        state=pl.lit("ok"),
        flushing=pl.row_index() % 700 < 5,
    )
    detector = AnomalyDetector(settings={"categorical": "shift"}).fit(log.head(3000))
    later = log.tail(200)
    assert detector.explain(later.with_columns(state=pl.lit("fault")))["anomaly_reason"][50].startswith(
        "state="
    )
    assert detector.predict(changed(later, "s1", [50], 10))[50] == -1


def test_the_row_after_a_spike_is_normal_at_window_one():
    log = sensor_log(1100, memories=(0.0, 0.0))
    results = AnomalyDetector().fit(log.head(1000)).explain(changed(log.tail(100), "s0", [60], 100))
    assert results["anomaly_status"][60:62].to_list() == ["anomaly", "normal"]
