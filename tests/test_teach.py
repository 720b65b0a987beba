"""Teaching faults: what is found, what it is called, and what stays as it was."""

import copy
import csv
import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, SAMPLES, normal_table, run, sensor_log, write
from operations import events, json_lines, log_model

from immuno_cli import AnomalyDetector, limits, load
from immuno_cli.numeric.logistic import separating
from immuno_cli.numeric.surprise import Surprise

ROW = pl.int_range(pl.len())


def wide(count, seed, **shifts):
    rows = np.random.default_rng(seed).standard_normal((count, 8))
    frame = pl.DataFrame(rows, schema=list("abcdefgh"))
    return frame.with_columns(pl.col(name) + shift for name, shift in shifts.items())


@cache
def _trained(algorithm):
    return AnomalyDetector(algorithm, window=1, max_detectors=60).fit(wide(2_000, 0))


def detector(algorithm="clustered"):
    return copy.copy(_trained(algorithm))


def alarms(model, rows):
    return (model.predict(rows) == -1).mean()


def named(model, rows, kind):
    return (model.explain(rows)["anomaly_kind"].drop_nulls() == kind).mean()


def shifted(log, column, first, last, by):
    return log.with_columns(pl.col(column) + by * ROW.is_between(first, last))


def saved(name, frame):
    frame.write_csv(name)
    return name


@pytest.fixture
def plain(n_models):
    return n_models["clustered"]


@pytest.fixture
def taught(plain):
    run("teach", plain, write("one.csv", "a,b\n16,100\n"), "--as", "Leak", "-o", "taught.npz")
    write("rows.csv", "a,b\n10,100\n17,101\n10,50\n")
    return "taught.npz"


@pytest.fixture
def series(tmp_path_factory):
    return log_model(tmp_path_factory)


def test_a_taught_fault_is_found_more_often_at_the_same_rates_and_others_still_are(algorithm):
    before, after = detector(algorithm), detector(algorithm).teach(wide(5, 1, a=2.5, b=2.5), "drift")
    alike, other, normal = wide(500, 2, a=2.5, b=2.5), wide(500, 3, g=-6), wide(6_000, 4)
    assert alarms(after, alike) > alarms(before, alike) + 0.15
    assert alarms(after, other) > alarms(before, other) - 0.08
    assert named(after, alike, "drift") > 0.8 and named(after, other, "unknown") > 0.9
    p_values = after.explain(normal)["anomaly_p"]
    assert 0.005 < alarms(after, normal) < 0.018 and 0.04 < (p_values <= 0.05).mean() < 0.065
    assert after.model_.id == before.model_.id


def test_even_a_gross_fault_scores_higher_once_taught():
    rows = wide(20, 2, a=30)
    assert (
        detector().teach(wide(1, 1, a=30), "x").anomaly_score(rows) > detector().anomaly_score(rows)
    ).all()


def test_teaching_again_adds_kinds_and_examples():
    model = detector().teach(wide(1, 1, a=9), "Leak").teach(wide(1, 2, b=-9), ["jam"])
    assert named(model, wide(50, 3, a=20), "Leak") > 0.9 and named(model, wide(50, 4, b=-9), "jam") > 0.9
    assert named(model, wide(50, 5, c=9), "unknown") > 0.9
    model.teach(wide(3, 6, c=9), " leak")
    assert model.model_.kinds == ("Leak", "jam")
    assert named(model, wide(50, 5, c=9), "Leak") > 0.9 and named(model, wide(50, 3, a=9), "Leak") > 0.9


def test_faults_in_one_direction_are_told_apart_by_size():
    model = detector().teach(pl.concat([wide(5, 1, a=8), wide(5, 2, a=80)]), ["small"] * 5 + ["large"] * 5)
    assert named(model, wide(50, 3, a=9), "small") > 0.9 and named(model, wide(50, 4, a=70), "large") > 0.9


def test_many_examples_part_kinds_that_lie_close_together():
    iris = pl.read_csv(SAMPLES / "iris.csv")
    rows = iris.drop("species")
    model = AnomalyDetector(max_detectors=20).fit(rows[:50]).teach(rows[50::2], iris["species"][50::2])
    assert (model.explain(rows[51::2])["anomaly_kind"] == iris["species"][51::2]).mean() > 0.88


def test_a_long_log_makes_a_model_of_bounded_size_and_its_normal_rows_are_not_learned():
    log = pl.concat([wide(4_000, 1, a=9), wide(16_000, 2)])
    model = detector().teach(log, np.ones(len(log)))
    (kind,) = model.model_.taught.kinds
    assert model.model_.kinds == ("1",) and len(kind.points) <= 500 and (kind.points[:, 0] > 4).mean() > 0.7


def test_examples_like_normal_rows_change_nothing(plain):
    rows = saved("rows.csv", normal_table(30, seed=5))
    outcome = run("teach", plain, rows, "--as", "x", "-o", "new.npz", status=2)
    assert "30 examples of 'x' cannot be told from normal rows" in outcome.err
    assert not Path("new.npz").exists()

    model, rows = detector(), pl.concat([wide(30, 1), wide(3, 2, a=9), wide(3, 3, b=9)])
    with pytest.warns(UserWarning, match="'ghost' cannot be told"):
        model.teach(rows, ["ghost"] * 30 + ["leak"] * 3 + [None, 0, "Normal"])
    assert model.model_.kinds == ("leak",)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "either --as NAME or --label-column"),
        ("--as x --label-column k", "either --as NAME or --label-column"),
        ("--as Unknown", "cannot name a fault"),
        ("--as normal", "cannot name a fault"),
        ("--as " + "x" * 101, "too long"),
        ("--label-column nope", "no column nope"),
        ("--label-column k --normal-label ok", "every row is labelled as normal"),
    ],
)
def test_a_wrong_call_gets_one_line(plain, flags, cause):
    rows = write("rows.csv", "a,b,k\n16,100,ok\n")
    (line,) = run("teach", plain, rows, *flags.split(), "-o", "new.npz", status=2).err.splitlines()
    assert cause in line


def test_limits_of_labels(monkeypatch):
    monkeypatch.setattr(limits, "KINDS", 2)
    with pytest.raises(ValueError, match="limit of 2"):
        detector().teach(wide(3, 1, a=9), ["x", "y", "z"])
    with pytest.raises(ValueError, match="each of the 3 rows"):
        detector().teach(wide(3, 1, a=9), ["x"])


def test_a_model_of_the_first_format_gets_one_line():
    old = ROOT / "tests/fixtures/format-1"
    outcome = run("teach", old / "clustered.npz", old / "rows.csv", "--as", "x", "-o", "new.npz", status=2)
    assert "train it again" in outcome.err


def test_yaml_names_the_fault_and_a_flag_wins(plain):
    rows, config = write("r.csv", "a,b,k\n16,100,jam\n"), write("c.yaml", "as: leak\noutput: new.npz\n")
    for flags, kinds in (((), ["leak"]), (("--label-column", "k"), ["jam"])):
        run("teach", plain, rows, "--config", config, *flags)
        assert json.loads(run("inspect", "new.npz", "--format", "json").out)["kinds"] == kinds
    assert "jam (1 example)" in run("inspect", "new.npz").out


def test_the_sixth_column_is_in_every_format_of_a_taught_model_only(plain, taught):
    kinds, outcome = [None, "Leak", "unknown"], run("detect", taught, "rows.csv")
    assert outcome.out.splitlines()[0].endswith(",anomaly_reason,anomaly_kind")
    assert pl.read_csv(outcome.out.encode())["anomaly_kind"].to_list() == kinds
    lines = json_lines(run("detect", taught, "rows.csv", "--format", "jsonl").out)
    assert [line["anomaly_kind"] for line in lines] == kinds
    run("detect", taught, "rows.csv", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["anomaly_kind"].to_list() == kinds
    header, _, leak, _ = run("detect", taught, "rows.csv", "--format", "table").out.splitlines()
    assert (header.index("kind"), header.index("reason")) == (leak.index("Leak"), leak.index("a=17"))
    assert load(taught).explain(pl.read_csv("rows.csv"))["anomaly_kind"].to_list() == kinds

    write("judged.csv", outcome.out)
    assert run("detect", taught, "judged.csv").out == outcome.out
    for form in ("csv", "jsonl", "table"):
        assert "kind" not in run("detect", plain, "judged.csv", "--format", form).out


def test_a_name_stays_text(plain, taught):
    name = '=SUM(1,"2")\x1b[31m'
    assert "\x1b" not in run("teach", plain, "one.csv", "--as", name, "-o", "m.npz").out
    judged = run("detect", "m.npz", "rows.csv")
    assert judged.column("anomaly_kind")[1] == "'" + name
    assert (
        "\x1b"
        not in run("detect", "m.npz", "rows.csv", "--format", "table").out + run("inspect", "m.npz").out
    )
    write("judged.csv", judged.out)
    assert "\x1b" not in run("evaluate", "m.npz", "judged.csv", "--label-column", "anomaly_kind").out
    run("teach", "m.npz", "judged.csv", "--label-column", "anomaly_kind", "-o", "again.npz")
    assert load("again.npz").model_.kinds == (name,)


@pytest.mark.parametrize("header", ["a,b\n", ""])
@pytest.mark.parametrize("taught_first", [False, True])
def test_a_growing_output_keeps_its_columns_when_the_model_changes(plain, taught, header, taught_first):
    notes, text, flag = "", header, "--header" if header else "--no-header"
    for model in [taught, plain, taught] if taught_first else [plain, taught, taught]:
        text += "10,100\n17,101\n"
        notes += run("detect", model, write("log.csv", text), "--state", "s", "-o", "out.csv", flag).err
    rows = list(csv.reader(Path("out.csv").read_text().splitlines()))
    assert len(rows) == 6 + bool(header) and set(map(len, rows)) == {7 + taught_first}
    assert notes.count("no column anomaly_kind") == (not taught_first)


def test_the_later_of_accept_and_teach_counts(taught):
    run("accept", taught, "one.csv", "-o", "accepted.npz")
    assert run("detect", "accepted.npz", "one.csv").column("anomaly_status") == ["normal"]
    run("accept", "accepted.npz", write("other.csv", "a,b\n10,50\n"), "-o", "both.npz")
    assert "No longer normal: 1 row" in run("teach", "both.npz", "one.csv", "--as", "leak", "-o", "m.npz").out
    rows = write("rows.csv", "a,b\n16,100\n10,50\n")
    assert run("detect", "m.npz", rows).column("anomaly_kind") == ["Leak", ""]


def test_evaluate_shows_how_kinds_are_confused(taught):
    rows = write("rows.csv", "a,b,k\n10,100,0\n17,101,leak\n10,50,LEAK\n10,100,leak\n18,99,jam\n10,50,\n")
    figures = json.loads(run("evaluate", taught, rows, "--label-column", "k", "--format", "json").out)
    assert figures["right_kind"] == 0.5 and figures["confusion"] == {
        "Leak": {"Leak": 1, "unknown": 1, "normal": 1},
        "jam": {"Leak": 1, "unknown": 0, "normal": 0},
        "normal": {"Leak": 0, "unknown": 0, "normal": 1},
    }
    shown = run("evaluate", taught, rows, "--label-column", "k").out.splitlines()
    assert shown[-2].split() == ["jam", "1", "0", "0"]


def test_incidents_of_a_series_are_named_however_it_is_cut(series):
    past = shifted(sensor_log(200, seed=2), "s1", 100, 129, 6).with_columns(
        fault=pl.when(ROW.is_between(100, 129)).then(pl.lit("surge"))
    )
    stuck = sensor_log(120, seed=3).with_columns(s0=50.1, fault=pl.lit("stuck"))
    files = saved("past.csv", past), saved("stuck.csv", stuck)
    run("teach", series, *files, "--label-column", "fault", "-o", "m.npz")
    log = shifted(shifted(sensor_log(600, seed=4), "s1", 100, 139, 9), "s0", 250, 289, -9)
    log = log.with_columns(s0=pl.when(ROW.is_between(400, 479)).then(49.5).otherwise("s0"))
    whole = run("detect", "m.npz", saved("log.csv", log), "--incidents", "whole")
    assert [one["kind"] for one in events("whole") if one["event"] == "close"] == [
        "surge",
        "unknown",
        "stuck",
    ]
    for rows in (105, 420, 600):
        run(
            "detect", "m.npz", saved("l.csv", log[:rows]), "--state", "s", "-o", "o.csv", "--incidents", "cut"
        )
    assert events("cut") == events("whole") and Path("o.csv").read_text() == whole.out


def test_detects_output_teaches_if_it_holds_whole_windows(series):
    log = saved("log.csv", shifted(sensor_log(200, seed=2), "s1", 100, 129, 6))
    write("all.csv", run("detect", series, log).out)
    write("alarms.csv", run("detect", series, log, "--only-anomalies").out)
    run("teach", series, "all.csv", "--as", "surge", "-o", "m.npz")
    assert 25 <= load("m.npz").model_.facts["examples"]["surge"] <= 45
    # These scores are from before the teaching.
    assert "more gave context only" in run("teach", "m.npz", "alarms.csv", "--as", "surge", "-o", "n.npz").out
    few = saved("few.csv", pl.read_csv("alarms.csv")[:6])
    assert "give the 9 rows before" in run("teach", series, few, "--as", "x", "-o", "o.npz", status=2).err


def test_a_fault_taught_on_one_host_is_known_on_all():
    def host(name, level, spread, memory, count, seed, fault=0):
        log = shifted(sensor_log(count, seed, (memory, memory, 0)), "s0", 30, 59, fault)
        sensors = (pl.col("s0", "s1", "s2") - 50) * spread + level
        return log.with_columns(sensors, host=pl.lit(name), zone=pl.lit(f"zone-{name}"))

    hosts = [("a", 20, 1, 0.7), ("b", 900, 30, 0.7), ("c", 5, 0.1, 0)]
    fleet = AnomalyDetector(max_detectors=30, settings={"group_by": ["host"], "season": "none"})
    fleet.fit(pl.concat(host(*own, 400, seed) for seed, own in enumerate(hosts)))
    assert [own.window for own in fleet.model_.fleet.members.values()] == [10, 10, 1]
    fleet.teach(host(*hosts[0], 60, 5, fault=8), [None] * 30 + ["leak"] * 30).save("m.npz")
    for own in hosts:
        assert named(load("m.npz"), host(*own, 60, 6, fault=10), "leak") > 0.8
        assert named(fleet, host(*own, 60, 7, fault=-10), "unknown") > 0.8


def test_new_categories_are_faults_of_their_own():
    def rows(code, count, seed):
        return normal_table(count, seed).with_columns(code=pl.lit(code))

    model = AnomalyDetector(max_detectors=20).fit(pl.concat([rows("ok", 150, 0), rows("idle", 150, 1)]))
    model.teach(pl.concat([rows("E1", 2, 2), rows("E2", 2, 3)]), ["fuse"] * 2 + ["belt"] * 2)
    later = pl.concat(rows(code, 1, 4) for code in ("E2", "E1", "E3", "ok"))
    assert model.explain(later)["anomaly_kind"].to_list() == ["belt", "fuse", "unknown", None]


def test_long_rows_teach_a_model_that_pivots():
    def long(log):
        return log.unpivot(index="time", variable_name="tag").sort("time", maintain_order=True)

    model = AnomalyDetector(window=1, max_detectors=20, settings={"pivot": "tag"}).fit(long(sensor_log(300)))
    rows = long(shifted(sensor_log(20, seed=1), "s0", 5, 9, 9))
    model.teach(rows, rows["value"] > 55)
    assert model.model_.facts["examples"] == {"True": 5}
    assert model.explain(rows)["anomaly_kind"][15:30].to_list() == ["True"] * 15


def test_detect_loads_neither_scikit_learn_nor_scipy(taught):
    command = [sys.executable, "-X", "importtime", "-m", "immuno_cli", "detect", taught, "rows.csv"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Leak" in done.stdout and "sklearn" not in done.stderr and "scipy" not in done.stderr


@pytest.mark.parametrize("width", [4, 80])
def test_the_logistic_direction_is_scikit_learns(rng, width):
    from sklearn.linear_model import LogisticRegression

    points, faulty = rng.standard_normal((50, width)), np.arange(50) >= 45
    points[faulty] += 1
    reference = LogisticRegression(C=1 / (0.03 * 50), class_weight="balanced", tol=1e-8).fit(points, faulty)
    assert separating(points[~faulty], points[faulty], 0.03) == pytest.approx(reference.coef_[0], abs=1e-3)


def test_a_figure_that_many_normal_rows_share_is_no_surprise_and_is_not_passed_early():
    surprise = Surprise.fit(np.repeat([0.0, 1.0], [900, 100]))
    assert surprise.of(np.array([1.0])) == pytest.approx(np.log(10), abs=0.1)
    assert surprise.figure_at(np.log([500.0])) == 1 < surprise.figure_at(np.log([5_000.0]))
