"""Verdicts that other tools get wrong, for every algorithm."""

import numpy as np
import polars as pl
import pytest
from helpers import SAMPLES, normal_table, run, sensor_log, write


def judge(model, text):
    return run("detect", model, write("rows.csv", text)).rows()


def statuses(rows):
    return [row["anomaly_status"] for row in rows]


def trained(frame, algorithm, *flags):
    frame.write_csv("train.csv")
    return run("train", "train.csv", "-o", "m.npz", "--algorithm", algorithm, *(flags or ["--window", 1]))


def test_a_row_scores_the_same_alone_and_among_copies(n_model):
    alone, copies = judge(n_model, "a,b\n14,100\n"), judge(n_model, "a,b\n" + "14,100\n" * 1000)
    assert all(row == alone[0] for row in copies)


@pytest.mark.parametrize("window", [1, 5])
def test_far_values_alarm_and_name_their_column(algorithm, window):
    trained(normal_table(), algorithm, "--window", window)
    lead = normal_table(12, seed=1).write_csv()
    for column, row in (("a", "{},100\n"), ("b", "10,{}\n")):
        for sign in "+-":
            for before in ("a,b\n", lead):
                far = [
                    judge("m.npz", before + row.format(sign + size))[-1] for size in ("1e6", "1e300", "inf")
                ]
                scores = [float(row["anomaly_score"]) for row in far]
                assert statuses(far) == ["anomaly"] * 3
                assert all(row["anomaly_reason"].startswith(f"{column}=") for row in far)
                assert np.isfinite(scores).all() and scores == sorted(scores)


def test_twelve_rows_catch_a_gross_outlier_and_state_their_rate(algorithm):
    assert "7.69%" in trained(normal_table(12), algorithm).err
    assert statuses(judge("m.npz", "a,b\n50,100\n")) == ["anomaly"]


def test_a_changed_constant_is_an_anomaly(algorithm):
    trained(pl.DataFrame({"a": [0] * 50, "b": [9] * 50}), algorithm)
    same, changed = judge("m.npz", "a,b\n0,9\n0,9.1\n")
    assert statuses([same, changed]) == ["normal", "anomaly"]
    assert changed["anomaly_reason"].startswith("b=9.1 (expected about 9.0")

    trained(normal_table().with_columns(c=7), algorithm)
    same, changed = judge("m.npz", "a,b,c\n10,100,7\n10,100,7.01\n")
    assert statuses([same, changed]) == ["normal", "anomaly"]
    assert changed["anomaly_reason"].startswith("c=7.01")


def test_repeated_values_leave_room_for_their_neighbours(algorithm, rng):
    trained(pl.DataFrame({"a": np.r_[[0.1] * 30, rng.uniform(0.1, 0.2, 30)]}), algorithm)
    assert statuses(judge("m.npz", "a\n0.103\n50\n")) == ["normal", "anomaly"]


def test_ties_at_the_threshold_hide_nothing(algorithm):
    trained(pl.DataFrame({"a": [0, 1] * 100}), algorithm)
    assert statuses(judge("m.npz", "a\n0\n1\n9\n")) == ["normal", "normal", "anomaly"]


@pytest.mark.parametrize("wild", [[-9999], [-9999, -9999, -9999], [-9999, 5000]])
def test_wild_training_values_do_not_blind_their_column(algorithm, wild):
    table = normal_table()
    report = trained(table.with_columns(table["b"].scatter(range(40, 40 + len(wild)), wild)), algorithm).out
    assert statuses(judge("m.npz", "a,b\n10,160\n10,40\n10,100\n")) == ["anomaly", "anomaly", "normal"]
    assert "line 42" in report and "-9999" in report


def test_a_large_offset_changes_no_score(algorithm, n_model):
    shift, fresh = pl.col("a") + 1e9, normal_table(200, seed=1)
    trained(normal_table().with_columns(shift), algorithm)
    shifted, plain = judge("m.npz", fresh.with_columns(shift).write_csv()), judge(n_model, fresh.write_csv())
    scores = [[float(row["anomaly_score"]) for row in rows] for rows in (shifted, plain)]
    np.testing.assert_allclose(*scores, atol=1e-3)


@pytest.mark.parametrize(("reading", "word"), [("50.1", "stuck"), ("", "missing")])
def test_long_runs_alarm_and_say_so(algorithm, reading, word):
    trained(sensor_log(memories=[0]), algorithm, "--window", 10)
    later = sensor_log(330, seed=1, memories=[0]).with_row_index()
    later = later.select(
        "time", s0=pl.when(pl.col("index") < 30).then(pl.col("s0").cast(str)).otherwise(pl.lit(reading))
    )
    for row in judge("m.npz", later.write_csv())[70:]:
        assert row["anomaly_status"] == "anomaly" and word in row["anomaly_reason"]


def test_columns_constant_by_chance_keep_the_false_alarm_rate(algorithm, rng):
    sparse = pl.DataFrame((rng.random((1600, 1500)) < rng.uniform(0, 0.01, 1500)).astype(int))
    trained(sparse.head(600), algorithm)
    assert statuses(judge("m.npz", sparse.tail(1000).write_csv())).count("anomaly") < 25


def test_missing_cells_are_named_and_harm_no_other_row(n_model):
    rows = judge(n_model, "a,b\n,100\nNA,100\n#N/A,100\nERR,100\n,\n10,100\n,160\n")
    assert statuses(rows) == [*["normal"] * 4, "invalid", "normal", "anomaly"]
    assert [row["anomaly_reason"] for row in rows[2:4]] == ["a missing", "a unreadable (ERR)"]
    assert rows[6]["anomaly_reason"].startswith("b=160") and rows[6]["anomaly_reason"].endswith("a missing")


def test_an_unseen_category_is_an_anomaly(algorithm, rng):
    trained(normal_table().with_columns(mode=rng.choice(["run", "idle"], 500)), algorithm)
    rows = judge("m.npz", "a,b,mode\n10,100,run\n10,100,fault\n")
    assert statuses(rows) == ["normal", "anomaly"]
    assert rows[1]["anomaly_reason"] == "mode=fault (unseen value)"


def test_a_lone_row_that_trips_a_guard_gets_its_reason():
    run("train", SAMPLES / "sensors_normal.csv", "-o", "m.npz")
    (row,) = judge(
        "m.npz", "time,flow,pressure,current,temperature,vibration\n2025-03-05 00:00:00,0,0,0,20,0\n"
    )
    assert row["anomaly_status"] == "anomaly" and "reached" not in row["anomaly_reason"]
