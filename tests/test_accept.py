import json
from itertools import product

import polars as pl
import pytest
from helpers import ALGORITHMS, normal_table, run, run_process, sensor_log, write
from operations import log_model


def statuses(model, rows, *flags, header="a,b"):
    write("probe.csv", "\n".join([header, *rows]) + "\n")
    return run("detect", model, "probe.csv", *flags).column("anomaly_status")


def statuses_in(model, path):
    return run("detect", model, path).column("anomaly_status")


def shifted_log(column, seed, step=12):
    return sensor_log(200, seed).with_columns(pl.col(column) + step)


def test_a_row_and_its_neighbours_become_normal_and_nothing_else(n_model):
    old, near, others = (
        n_model.read_bytes(),
        ["20,100", "20.1,100.3"],
        ["30,100", "20,150", "15.5,100", "0,100"],
    )
    assert "Accepted 1 row" in run("accept", n_model, write("rows.csv", "a,b\n20,100\n"), "-o", "new.npz").out
    assert statuses("new.npz", near + others) == ["normal"] * 2 + ["anomaly"] * 4
    assert n_model.read_bytes() == old and statuses(n_model, near) == ["anomaly"] * 2
    normal_table(seed=3).write_csv("fresh.csv")
    assert run("detect", "new.npz", "fresh.csv").out == run("detect", n_model, "fresh.csv").out


def test_inspect_shows_all_that_was_accepted(n_model):
    run("accept", n_model, write("rows.csv", "a,b\n20,100\n"), "-o", "1.npz")
    run("accept", "1.npz", write("rows.csv", "b,a\n180,10\n100,10\n"), "-o", "2.npz")
    assert statuses("2.npz", ["20,100", "10,180"]) == ["normal"] * 2
    shown = run("inspect", "2.npz").out
    assert "a=20, b=100" in shown and "a=10, b=180" in shown
    assert json.loads(run("inspect", "2.npz", "--format", "json").out)["accepted_rows"] == 2


def test_rows_near_and_very_far_are_accepted_together(n_model):
    rows = ["20,100", "22,100", "10,160", "-9999,100", "1e9,100", "25,"]
    run("accept", n_model, write("rows.csv", "\n".join(["a,b", *rows])), "-o", "new.npz")
    assert statuses("new.npz", [*rows, "500,100"]) == ["normal"] * len(rows) + ["anomaly"]


def test_a_new_operating_mode_is_normal_on_fresh_rows(n_model):
    for name, seed in (("rows.csv", 1), ("fresh.csv", 2)):
        normal_table(200, seed).with_columns(pl.col("a") + 15).write_csv(name)
    run("accept", n_model, "rows.csv", "-o", "new.npz")
    assert statuses_in("new.npz", "fresh.csv").count("normal") > 180
    assert statuses("new.npz", ["40,100", "25,160"]) == ["anomaly"] * 2


@pytest.mark.parametrize("form", ["csv", "jsonl"])
@pytest.mark.parametrize("flags", [(), ("--only-anomalies",)])
def test_the_output_of_detect_serves_as_rows(n_models, form, flags):
    n_model = n_models["clustered"]
    write("log.csv", "a;b;note\n10,5;100;x\n20,5;100;y\n")
    run("detect", n_model, "log.csv", "--format", form, "-o", "judged", *flags)
    run("accept", n_model, "judged", "-o", "new.npz")
    assert statuses("new.npz", ["20.5,100", "30,100"]) == ["normal", "anomaly"]


def test_rows_may_come_through_a_pipe(n_models):
    judged = run("detect", n_models["clustered"], write("log.csv", "a,b\n20,100\n"), "--format", "jsonl").out
    run_process("accept", n_models["clustered"], "-", "-o", "new.npz", stdin=judged.encode())
    assert statuses("new.npz", ["20,100"]) == ["normal"]


def test_alarms_at_another_rate_are_accepted_at_that_rate(n_model):
    row, rate = "11.9,100", ("--false-alarm-rate", 0.5)
    assert statuses(n_model, [row]) + statuses(n_model, [row], *rate) == ["normal", "anomaly"]
    run("accept", n_model, "probe.csv", "-o", "new.npz", *rate)
    assert statuses("new.npz", [row], *rate) == ["normal"]


def test_normal_rows_change_nothing(n_model):
    outcome = run("accept", n_model, write("rows.csv", "a,b\n10,100\n"), "-o", "new.npz")
    assert "Accepted 0 rows" in outcome.out and "1 row: normal already" in outcome.out
    assert run("detect", "new.npz", "rows.csv").out == run("detect", n_model, "rows.csv").out


def test_the_paper_preset(algorithm):
    normal_table().write_csv("n.csv")
    run("train", "n.csv", "-o", "m.npz", "--algorithm", algorithm, "--preset", "paper")
    write("rows.csv", "a,b\n" + "12.9,86\n15,100\n" * 3)
    assert "anomaly" in statuses_in("m.npz", "rows.csv")
    run("accept", "m.npz", "rows.csv", "-o", "new.npz")
    assert "anomaly" not in statuses_in("new.npz", "rows.csv")
    others = [f"{a},{b}" for a in (5, 7, 8) for b in (80, 110, 115, 125)]
    assert statuses("new.npz", others) == statuses("m.npz", others)
    assert "anomaly" in statuses("new.npz", others)


def test_an_unseen_category_becomes_known_and_others_still_alarm(algorithm):
    normal_table().with_columns(mode=pl.Series(["run", "idle"] * 250)).write_csv("n.csv")
    run("train", "n.csv", "-o", "m.npz", "--algorithm", algorithm, "--window", 1, "--max-detectors", 100)
    run("accept", "m.npz", write("rows.csv", "a,b,mode\n10,100,clean\n"), "-o", "new.npz")
    rows = ["10,100,clean", "10.1,100.2,Clean", "10,100,run", "10,100,fault", "30,100,clean"]
    assert statuses("new.npz", rows, header="a,b,mode") == ["normal"] * 3 + ["anomaly"] * 2


@pytest.mark.parametrize(("algorithm", "form"), [*product(ALGORITHMS, ["csv"]), ("clustered", "jsonl")])
def test_a_windowed_model_accepts_a_stretch(tmp_path_factory, algorithm, form):
    model = log_model(tmp_path_factory, algorithm)
    for name, column, seed in (("rows.csv", "s0", 1), ("again.csv", "s0", 2), ("other.csv", "s1", 2)):
        shifted_log(column, seed).write_csv(name)
    run("detect", model, "rows.csv", "-o", "judged", "--format", form)
    assert "9 rows: context only" in run("accept", model, "judged", "-o", "new.npz").out
    assert set(statuses_in("new.npz", "rows.csv")[9:]) == {"normal"}
    assert statuses_in("new.npz", "again.csv")[9:].count("normal") > 150
    assert set(statuses_in("new.npz", "other.csv")[9:]) == {"anomaly"}


def test_an_accepted_level_does_not_excuse_a_stuck_sensor(tmp_path_factory):
    shifted_log("s0", 1).write_csv("rows.csv")
    run("accept", log_model(tmp_path_factory), "rows.csv", "-o", "new.npz")
    shifted_log("s0", 1).with_columns(s2=pl.lit(50.0)).write_csv("stuck.csv")
    assert set(statuses_in("new.npz", "stuck.csv")[100:]) == {"anomaly"}


def test_a_windowed_model_says_when_rows_are_too_few(tmp_path_factory):
    shifted_log("s0", 1).head(9).write_csv("rows.csv")
    outcome = run("accept", log_model(tmp_path_factory), "rows.csv", "-o", "new.npz", status=2)
    assert "consecutive" in outcome.err and "windows of 10" in outcome.err


def test_scattered_anomalies_are_not_taken_for_a_window(tmp_path_factory):
    model = log_model(tmp_path_factory)
    shifted_log("s0", 1).drop("time").write_csv("log.csv")
    header, *lines = run("detect", model, "log.csv", "--only-anomalies").out.splitlines(keepends=True)
    write("rows.csv", header + "".join(lines[::12]))
    assert "consecutive" in run("accept", model, "rows.csv", "-o", "new.npz", status=2).err
    assert (
        "Accepted 191 rows" in run("accept", model, write("rows.csv", header + "".join(lines)), "-o", "n").out
    )


@pytest.mark.parametrize("text", ["", "a,b\n", "a,b\n,\n", "a,c\n1,2\n", "a,b\n1\n"])
def test_useless_rows_get_one_line(n_models, text, tmp_path):
    outcome = run("accept", n_models["clustered"], write("rows.csv", text), "-o", "new.npz", status=2)
    assert outcome.err.count("\n") == 1 and not (tmp_path / "new.npz").exists()


def test_the_old_model_cannot_be_overwritten(n_models):
    old = write("m.npz", n_models["clustered"].read_bytes())
    assert "also an input" in run("accept", old, write("rows.csv", "a,b\n20,100\n"), "-o", old, status=2).err


def test_accepting_a_new_level_excuses_no_broken_relation_or_further_change(rng):
    load = rng.normal(size=1100)
    rows = pl.DataFrame(
        {"a": rng.normal(size=1100), "g": load, "h": load + rng.normal(0, 0.05, 1100), "k": 0}
    )
    rows.head(1000).write_csv("train.csv")
    moved = rows.tail(100).with_columns(pl.col("a") + 12, k=1)
    moved.write_csv("moved.csv")
    run("train", "train.csv", "-o", "old.npz")
    run("accept", "old.npz", "moved.csv", "-o", "new.npz")
    for change, status in (({}, "normal"), ({"k": 2}, "anomaly"), ({"h": pl.col("h") + 1}, "anomaly")):
        moved.with_columns(**change).write_csv("later.csv")
        assert set(run("detect", "new.npz", "later.csv").column("anomaly_status")) == {status}
