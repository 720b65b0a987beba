"""Counters, slow faults, faults that end, faults in training, and deviations that do not matter."""

import re

import numpy as np
import polars as pl
import pytest
from helpers import normal_table, run, write
from series import DAY, daily, expected_in, noise, raised, timed

from immuno_cli import AnomalyDetector


def alarms(log, trained=800, algorithm="clustered", **settings):
    return AnomalyDetector(algorithm, settings=settings).fit(log.head(trained)).predict(log) == -1


@pytest.mark.parametrize("name", ["requests_total", "sent"])
def test_a_counter_is_watched_by_its_rate(name, rng):
    growth = rng.poisson(100, 1_400)
    growth[900:930], growth[1_100:1_130] = 0, 2_000
    resets = [150, 220, 500, 640, 1_000, 1_300]
    log = timed(1, **{name: np.concatenate([part.cumsum() for part in np.split(growth, resets)])})
    results = AnomalyDetector().fit(log.head(800)).explain(log)
    found = (results["anomaly_status"] == "anomaly").to_numpy()
    assert found[900:930].all() and found[1_100:1_130].all() and not found[resets].any()
    assert results["anomaly_status"][resets].to_list() == ["normal"] * 6
    reason = results["anomaly_reason"][1_100]
    assert reason.startswith(f"{name}/min=2000 ") and expected_in(reason) == pytest.approx(100, abs=5)


def test_a_rate_allows_for_a_missed_row(rng):
    log = timed(1, total=rng.poisson(100, 1_000).cumsum()).filter(pl.row_index() != 900)
    assert not alarms(log)[900]


def test_a_burst_of_sparse_errors_alarms(algorithm, rng):
    errors = 1.0 * (rng.random(1_200) < 0.03)
    errors[1_000:1_060] = 1
    found = alarms(timed(1, errors=errors), algorithm=algorithm)
    assert found[1_010:1_060].all() and not found[1_064:].any()


def test_a_shift_within_the_noise_alarms_in_time():
    log = timed(1, v=raised(noise(3_000), 2_500, 300, 1.2))
    results = AnomalyDetector().fit(log.head(2_000)).explain(log)[2_570:2_800]
    assert results["anomaly_reason"].str.contains("averaged").sum() > 150


@pytest.mark.parametrize(("length", "by"), [(1, 8), (1, -1e6), (30, 12), (200, -12)])
def test_alarms_end_when_the_fault_does(algorithm, length, by):
    log = timed(1, a=raised(noise(1_300, 0, 0.6), 1_000, length, by), b=noise(1_300, 1, 0.8))
    found = alarms(log, algorithm=algorithm)
    assert found[1_000 : 1_000 + length].all() and not found[1_000 + length : 1_008 + length].any()


def test_a_noisy_spell_alarms_throughout():
    values = noise(1_300, memory=0.6)
    values[1_000:1_200] += 5 * noise(200, 1)
    assert alarms(timed(1, v=values))[1_040:1_200].mean() > 0.97


@pytest.mark.parametrize(("rhythm", "length"), [(0, 40), (0, 200), (20, 40)])
def test_an_outage_in_training_is_named_and_the_next_one_alarms(algorithm, rhythm, length):
    values = 100 + rhythm * daily(7 * DAY) + 3 * noise(7 * DAY, memory=0.6)
    for start in (2 * DAY, 6 * DAY):
        values[start : start + length] = 50 + noise(length, start)
    log = timed(rate=values)
    log.head(5 * DAY).write_csv("past.csv")
    said = run("train", "past.csv", "-o", "m.npz", "--algorithm", algorithm).out
    told = [
        log["time"].index_of(time) for time in re.search(r"past fault from (.*) to (.*) \(", said).groups()
    ]
    assert told == pytest.approx([2 * DAY, 2 * DAY + length - 1], abs=3)
    statuses = run("detect", "m.npz", write("log.csv", log.write_csv())).column("anomaly_status")
    assert set(statuses[6 * DAY : 6 * DAY + length]) == {"anomaly"}


def test_what_recurs_or_lasts_to_the_end_of_training_is_no_fault():
    bursts = noise(1_000) + 30 * np.isin(np.arange(1_000), [90, 200, 380, 410, 700, 850])
    for values in (bursts, raised(noise(1_000), 900, 100, 30)):
        assert AnomalyDetector().fit(timed(1, v=values)).model_.facts["notes"] == ()


def test_typos_in_a_table_are_named_and_alarm():
    table = normal_table(300)
    table = table.with_columns(table["b"].scatter([5, 50, 200], [10.1, 9.5, 10.4]))
    detector = AnomalyDetector().fit(table)
    assert len(detector.model_.facts["notes"]) == 3 and (detector.predict(table)[[5, 50, 200]] == -1).all()


@pytest.mark.parametrize("memory", [0, 0.8])
@pytest.mark.parametrize(("side", "sign"), [("up", 1), ("down", -1)])
def test_only_the_chosen_side_alarms(algorithm, memory, side, sign):
    errors = raised(50 + 3 * noise(1_200, memory=memory), 1_100, 30, 40 * sign)
    errors[900:1_000] = 50 - 45 * sign
    log = timed(1, errors=errors, load=noise(1_200, 1, memory))
    found = alarms(log, algorithm=algorithm, direction={"errors": side})
    assert found[900:1_010].sum() < 6 and found[1_100:1_130].all()
    assert alarms(log, algorithm=algorithm)[900:1_000].all()


def test_a_step_in_the_last_digit_is_not_high_and_a_tolerance_silences_it():
    disk = np.repeat([41.2, 41.3, 45], [900, 100, 100])
    log = timed(1, disk=disk, cpu=noise(1_100, memory=0.8))
    assert set(AnomalyDetector().fit(log.head(800)).explain(log)["anomaly_level"][900:1_000]) == {"medium"}
    found = alarms(log, tolerance="disk=0.5")
    assert found[900:1_000].sum() < 5 and found[1_000:].all()


def test_direction_and_tolerance_in_yaml_and_in_a_table():
    config = write("c.yaml", "direction:\n  a: up\ntolerance: [b=50]\n")
    run("train", write("n.csv", normal_table().write_csv()), "-o", "m.npz", "--config", config)
    judged = run(
        "detect", "m.npz", write("t.csv", "a,b\n-50,100\n50,100\n10,145\n10,160\n-50,145\n-50,160\n")
    )
    assert [reason[:2] for reason in judged.column("anomaly_reason")] == ["", "a=", "", "b=", "", "b="]
    assert "a=" not in judged.column("anomaly_reason")[-1] and "invalid" not in judged.out


def test_rows_are_judged_after_the_logger_slows():
    values = noise(1_000, memory=0.8)
    statuses = AnomalyDetector().fit(timed(1, v=values)).explain(timed(15, v=values))["anomaly_status"]
    assert "warm-up" not in statuses[12:]


def test_a_lone_column_is_expected_near_its_middle():
    detector = AnomalyDetector().fit(normal_table(2_000).select("a"))
    assert expected_in(detector.explain(pl.DataFrame({"a": [-5]}))["anomaly_reason"][0]) == pytest.approx(
        10, abs=0.3
    )
