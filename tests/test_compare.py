import json
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import SAMPLES, normal_table, run, sensor_log, write
from joblib import parallel_config
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from immuno_cli.columns.infer import choose_schema
from immuno_cli.jobs.compare import run as compare_runs
from immuno_cli.jobs.compare.keys import parse_sweep
from immuno_cli.jobs.compare.splits import Labelled, SplitRule, make_split
from immuno_cli.model.gaps import gap_limit
from immuno_cli.reading.sample import read_sample
from immuno_cli.settings import ALGORITHMS, BASELINES, Reading, Settings

NEIGHBOURS_ONLY = "variants:\n  near:\n    algorithm: nearest-neighbours\n"


def with_faults(frame, rows, column, shift):
    faulty = np.isin(np.arange(len(frame)), rows)
    return frame.with_columns(pl.col(column) + shift * faulty, y=faulty.astype(int))


@pytest.fixture
def table():
    with_faults(normal_table(200), range(0, 200, 5), "a", 4).write_csv("table.csv")
    return "table.csv"


@pytest.fixture
def log():
    return with_faults(sensor_log(400), range(300, 340), "s0", 3)


def compare(*arguments, config=None, repeats=1, jobs=1, status=0):
    flags = ["--label-column", "y", "--repeats", repeats, "--jobs", jobs]
    flags += ["--config", write("e.yaml", config)] if config else []
    return run("compare", *arguments, *flags, status=status)


def results(*arguments, **options):
    return json.loads(compare(*arguments, "--format", "json", **options).out)


def untimed(rows):
    return [{key: row[key] for key in row if "seconds" not in key} for row in rows]


def split_of(frame, how, share=0.5, seed=0):
    frame.write_csv("split.csv")
    settings = Settings(label_column="y")
    sample = read_sample(["split.csv"], Reading(), settings)
    data = Labelled.read(sample, sample.breaks, choose_schema(sample, settings), "y")
    return make_split(data, None, share, SplitRule(how), seed)


def test_all_methods_run_beside_the_baselines(table):
    rows = results(table)
    assert [row["method"] for row in rows] == [*ALGORITHMS, *BASELINES]
    assert all(row["roc_auc"] > 0.85 and row["train_seconds"] > 0 and row["error"] is None for row in rows)
    assert [row["detectors"] is None for row in rows] == [False] * 3 + [True] * 2


def test_csv_and_table_show_the_json_figures(table):
    flags, config = [table, "--self-radius", 0.1], "variants:\n  mine:\n    algorithm: v-detector\n"
    (row,) = results(*flags, config=config, repeats=2)
    (line,) = compare(*flags, "--format", "csv", config=config, repeats=2).rows()
    assert list(line) == list(row) and float(line["f1"]) == pytest.approx(row["f1"])
    quality, cost = (
        text.split() for text in compare(*flags, config=config, repeats=2).out.splitlines() if "mine" in text
    )
    assert quality[1].startswith(f"{100 * row['detection_rate']:.1f}±")
    assert cost[2:4] == [str(row["detectors_min"]), str(row["detectors_max"])]


def test_repeats_summarise_consecutive_seeds(table):
    flags = [table, "--self-radius", 0.1, "--coverage", 0.8]
    config = "variants:\n  v:\n    algorithm: v-detector\n"
    singles = [results(*flags, "--seed", seed, config=config)[0] for seed in (7, 8, 9)]
    (row,) = results(*flags, "--seed", 7, config=config, repeats=3)
    for measure in ("detectors", "roc_auc"):
        values = [single[measure] for single in singles]
        assert row[measure] == pytest.approx(statistics.mean(values))
        assert row[f"{measure}_std"] == pytest.approx(statistics.stdev(values)) and len(set(values)) > 1
    counts = sorted(single["detectors"] for single in singles)
    assert (row["detectors_min"], row["detectors_max"], row["repeats"]) == (counts[0], counts[-1], 3)


def test_a_split_by_time_equals_train_then_evaluate(log):
    log.write_csv("log.csv")
    log.head(200).write_csv("early.csv")
    # The last training rows fill the first window, and are not counted.
    log.with_columns(y=pl.when(pl.int_range(400) >= 200).then("y")).write_csv("late.csv")
    run("train", "early.csv", "-o", "m.npz", "--label-column", "y", "--jobs", 1)
    evaluated = json.loads(
        run("evaluate", "m.npz", "late.csv", "--label-column", "y", "--format", "json").out
    )
    row = results("log.csv", config="variants:\n  c:\n    algorithm: clustered\n")[0]
    for key in ("detection_rate", "false_alarm_rate", "precision", "f1", "roc_auc", "average_precision"):
        assert row[key] == pytest.approx(evaluated[key])


def test_baselines_match_a_plain_scikit_learn_script(log):
    log.write_csv("log.csv")
    values, truth = log.select("s0", "s1", "s2").to_numpy(), log["y"][200:]
    scaled = StandardScaler().fit(values[:200]).transform(values)
    train, test = scaled[:200], scaled[200:]
    config = NEIGHBOURS_ONLY + "  forest:\n    algorithm: isolation-forest\n"
    near, forest = results("log.csv", config=config)
    distances = NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)[0][:, -1]
    assert near["roc_auc"] == pytest.approx(roc_auc_score(truth, distances))
    isolation = -IsolationForest(random_state=0).fit(train).score_samples(test)
    assert forest["roc_auc"] == pytest.approx(roc_auc_score(truth, isolation), abs=1e-3)


@pytest.mark.parametrize("how", ["time", "random", "first"])
def test_training_rows_are_normal_and_never_counted(log, how):
    split = split_of(log, how)
    learned = {tuple(row) for row in split.train.values}
    tested = {tuple(row) for row in split.test.values[split.counted]}
    normal = set(log.filter(y=0).select("s0", "s1", "s2").rows())
    assert learned < normal and not learned & tested and len(learned | tested) == len(log)
    assert len(learned) == (200 if how == "time" else 180) and split.anomalous[split.counted].sum() == 40


@pytest.mark.parametrize("how", ["time", "random"])
def test_nothing_in_the_test_rows_reaches_training(log, rng, how):
    log = log.with_columns(mode=rng.choice(["a", "b", "c"], len(log), p=[0.6, 0.3, 0.1]))
    before = split_of(log, how)
    learned = pl.col("s0").is_in(before.train.values[:, 0].tolist())
    slower = [str(np.datetime64("2025-02-01T00:00:00") + 3_600 * row) for row in range(len(log))]
    changed = log.with_columns(
        s1=pl.when(learned).then("s1").otherwise(pl.col("s1") * 100),
        mode=pl.when(learned).then("mode").otherwise(pl.Series(rng.choice(["c", "new"], len(log)))),
        time=pl.when(learned).then("time").otherwise(pl.Series(slower)),
    )
    after = split_of(changed, how)
    np.testing.assert_array_equal(after.train.values, before.train.values)
    np.testing.assert_array_equal(after.train.breaks, before.train.breaks)
    assert after.schema.columns == before.schema.columns
    assert gap_limit(after.train) == gap_limit(before.train) == (600 if how == "time" else None)


def test_a_category_that_only_test_rows_have_is_new_to_the_model():
    frame = with_faults(normal_table(200), range(20), "a", 0)
    frame.with_columns(mode=pl.Series(["new"] * 20 + ["a", "b"] * 90)).write_csv("data.csv")
    (row,) = results("data.csv", config="variants:\n  c:\n    algorithm: clustered\n")
    assert row["detection_rate"] == 1


def test_each_seed_draws_its_own_training_rows(log):
    first, again, other = (split_of(log, "random", seed=seed).train.values for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize(
    "faults, learned",
    [(range(300, 340), 200), (range(150, 340), 112), ([*range(10, 20), 300], 190), (range(50, 60), 37)],
)
def test_where_a_split_by_time_cuts(faults, learned):
    split = split_of(with_faults(sensor_log(400), faults, "s0", 3), "time")
    assert len(split.train.values) == learned and split.anomalous[split.counted].any()
    # No training window may join the rows on either side of a fault that was left out.
    assert np.flatnonzero(split.train.breaks).tolist() == ([0, 10] if 10 in faults else [0])


@pytest.mark.parametrize(
    "timed, flags, words",
    [
        (True, [], "by time"),
        (False, [], "at random"),
        (False, ["--window", 5], "by time"),
        (False, ["--sweep", "window=1,5"], "by time"),
        (False, ["--window", 2, "--self-radius", 0.1], "at random"),
    ],
)
def test_ordered_rows_are_split_by_time(log, timed, flags, words):
    (log if timed else log.drop("time")).write_csv("data.csv")
    assert words in compare("data.csv", *flags, config="variants:\n  c:\n    max-detectors: 8\n").out


def test_sorting_a_table_by_label_does_not_help_the_matrix_method():
    frame = with_faults(normal_table(200), range(0, 200, 4), "a", 2)
    frame.write_csv("mixed.csv")
    frame.sort("y", maintain_order=True).write_csv("sorted.csv")
    config = "variants:\n  m:\n    algorithm: matrix\n"
    by_rows = results("mixed.csv", "--window", 1, config=config)
    assert untimed(results("sorted.csv", config=config)) == untimed(by_rows)


def test_false_alarms_on_all_counts_the_training_rows_too(table):
    config = "self-radius: 0.02\nvariants:\n  plain:\n    representatives: all\n"
    (held_out,), (every,) = (
        results(table, config=config),
        results(table, config=config + "false-alarms-on: all"),
    )
    assert held_out["false_alarm_rate"] == pytest.approx(2 * every["false_alarm_rate"])
    assert every["false_alarm_rate"] > 0


@pytest.mark.parametrize(
    "text, parsed",
    [
        ("self-radius=0.1:0.3:0.1", ("self_radius", [0.1, 0.2, 0.3])),
        ("coverage=0.9,0.99", ("coverage", [0.9, 0.99])),
        ("max_detectors=10:35:10", ("max_detectors", [10, 20, 30])),
    ],
)
def test_sweep_text(text, parsed):
    assert parse_sweep(text) == parsed


@pytest.mark.parametrize(
    "text, message",
    [
        ("radius=1,2", "did you mean 'self-radius'"),
        ("algorithm=1", "is not one of"),
        ("coverage", "FROM:TO:STEP"),
        ("coverage=0.9:0.1:0.1", "rising"),
        ("coverage=0.1:0.9:0", "rising"),
        ("coverage=0.5,2", "not a fraction"),
        ("window=1.5", "not a whole number"),
    ],
)
def test_bad_sweeps_are_refused(table, text, message):
    assert message in compare(table, "--sweep", text, status=2).err


def test_a_sweep_of_the_self_radius_uses_the_published_methods(table):
    flags = [table, "--algorithm", "clustered", "--sweep", "self-radius=0.02,0.1,0.5", "--format", "json"]
    implied = compare(*flags)
    rows = json.loads(implied.out)
    assert "--preset paper" in implied.err
    assert untimed(rows) == untimed(json.loads(compare(*flags, "--preset", "paper").out))
    assert [row["self_radius"] for row in rows] == [0.02, 0.1, 0.5, None, None]
    assert rows[0]["false_alarm_rate"] > rows[1]["false_alarm_rate"] > rows[2]["false_alarm_rate"]


def test_a_swept_setting_is_kept_apart_from_the_measure_of_its_name(table):
    low, high = results(table, "--sweep", "false-alarm-rate=0.013,0.31", config=NEIGHBOURS_ONLY)
    assert (low["target_false_alarm_rate"], high["target_false_alarm_rate"]) == (0.013, 0.31)
    assert low["false_alarm_rate"] < 0.1 < high["false_alarm_rate"] != 0.31


def test_methods_without_the_swept_setting_run_once(table):
    config = "preset: paper\nvariants:\n  c:\n    algorithm: clustered\n  m:\n    algorithm: matrix\n"
    rows = results(table, "--sweep", "coverage=0.3,0.5", config=config)
    assert [(row["method"], row["target_coverage"]) for row in rows] == [("c", None), ("m", 0.3), ("m", 0.5)]


def test_a_method_that_fails_leaves_the_others(table):
    config = NEIGHBOURS_ONLY + "  v:\n    algorithm: v-detector\n    self-radius: 9\n"
    outcome = compare(table, "--format", "json", config=config)
    good, bad = json.loads(outcome.out)
    assert (good["repeats"], bad["repeats"], bad["f1"]) == (1, 0, None)
    assert "--self-radius" in bad["error"] and "some runs of v failed" in outcome.err


def test_each_class_is_self_in_turn_and_the_widest_table_fits_80_columns():
    Path("folder").mkdir()
    pl.read_csv(SAMPLES / "iris.csv").write_csv("folder/iris.csv")
    variants = "variants:\n  nearest-neighbours:\n    algorithm: nearest-neighbours\n  v-detector:\n"
    config = "data: iris.csv\nlabel-column: species\nself: each\ntrain-share: [1, 0.5]\nrepeats: 2\n"
    write("folder/e.yaml", config + variants + "    algorithm: v-detector\n    self-radius: 0.1\n")
    lines = run(
        "compare", "--config", "folder/e.yaml", "--sweep", "coverage=0.5,0.6", "--jobs", 1
    ).out.splitlines()
    headings = [f"{name}, {share}%" for name in ("setosa", "versicolor", "virginica") for share in (100, 50)]
    assert [line for line in lines if line.endswith("0%")] == headings * 2
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize(
    "labels, flags, message",
    [
        (["cat", "dog"], [], "the labels are cat, dog; say which is normal with --normal-label"),
        (["cat", "dog"], ["--normal-label", "cow"], "no row is labelled 'cow'; the labels are cat, dog"),
        (["0", "0"], [], "both normal and anomalous rows"),
        ([None, None], [], "the labels are none"),
    ],
)
def test_unclear_labels_are_listed(labels, flags, message):
    normal_table(40).with_columns(y=pl.Series(labels * 20, dtype=pl.String)).write_csv("data.csv")
    assert message in compare("data.csv", *flags, status=2).err


@pytest.mark.parametrize(
    "config, message",
    [
        ("train-share: 50", "line 1: train-share: a share lies above 0"),
        ("train-share: 0.001", "no normal row to learn from"),
        ("train-share: 0.01", "2 rows to learn from"),
        ("split: later", "is not one of auto, time, random, first"),
        ("self: []", "write 'each'"),
        ("variants: [a, b]", "expected names, each with its settings"),
        ("variants:\n  a:\n    coverag: 0.5", "line 3: unknown setting 'coverag'; did you mean 'coverage'?"),
        ("sweep: seed=1:900:1\ntrain-share: [0.5, 0.6]\nself: each", "the limit is 100,000"),
    ],
)
def test_bad_experiments_get_one_line(table, config, message):
    refusal = compare(table, config=config, repeats=100 if "sweep" in config else 1, status=2)
    assert message in refusal.err and len(refusal.err.splitlines()) == 1


def test_only_long_jobs_move_to_workers_and_results_stay_the_same(table, monkeypatch):
    started = []

    def threads(jobs, scheduler):
        started.append(jobs)
        return parallel_config("threading", n_jobs=jobs)

    monkeypatch.setattr(compare_runs, "workers", threads)
    short = results(table, config=NEIGHBOURS_ONLY, repeats=4, jobs=2)
    assert started == []
    monkeypatch.setattr(compare_runs, "_TRIAL_SECONDS", 0)
    monkeypatch.setattr(compare_runs, "_LEAST_PARALLEL_SECONDS", 0)
    assert untimed(results(table, config=NEIGHBOURS_ONLY, repeats=4, jobs=2)) == untimed(short)
    assert started == [2]


def test_no_timed_run_has_to_import_scikit_learn_or_scipy(table):
    script = f"""
import sys
from immuno_cli.cli.main import app
from immuno_cli.jobs.compare.run import load_libraries
load_libraries()
loaded = set(sys.modules)
arguments = "compare {table} --label-column y --repeats 1 --jobs 1 --max-detectors 8".split()
app(arguments, standalone_mode=False)
print([name for name in set(sys.modules) - loaded if name.startswith(("sklearn", "scipy"))])
"""
    lines = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.splitlines()
    assert lines[1].startswith("clustered") and lines[-1] == "[]"


@pytest.mark.parametrize(
    "flags",
    [
        "--sweep clusters=2,50",
        "--sweep coverage=0.5,0.9 --algorithm clustered",
        "--sweep significance=0.1,0.2 --stop naive",
        "--sweep detector-radius=0.1,0.2",
        "--sweep false-alarm-rate=0.1,0.2 --preset paper",
    ],
)
def test_a_sweep_that_would_change_nothing_is_refused(table, flags):
    setting = flags.split()[1].partition("=")[0]
    assert f"no chosen method reads --{setting}" in compare(table, *flags.split(), status=2).err


def test_a_flag_that_the_method_does_not_read_gets_a_note(table):
    config = write("c.yaml", "stop: naive\n")
    flags = [table, "--label-column", "y", "--config", config, "--clusters", 3, "--max-detectors", 9]
    for command in (["train", "-o", "m.npz"], ["compare", "--algorithm", "clustered", "--repeats", 1]):
        (note,) = [line for line in run(*command, *flags).err.splitlines() if "not read" in line]
        assert note.startswith("immuno: --clusters: not read")
        assert "not read" not in run(*command, *flags, "--representatives", "shells").err
