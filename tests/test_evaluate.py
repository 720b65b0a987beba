import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import normal_table, run, write
from sklearn import metrics

# Against "self.csv" at radius 1 the scores are the distances 0.5, 2, 0.25, 3, 4 and 0.75.
BY_HAND = ["9.5", "11", "9.25", "12", "13", "9.75"]


@pytest.fixture
def model():
    write("self.csv", "x\n" + "".join(f"{x}\n" for x in (3, 9, 1, 7, 0, 5, 2, 8, 4, 6)))
    flags = ["--self-radius", 1, "--scale", "none", "--representatives", "all"]
    run("train", "self.csv", "-o", "m.npz", "--jobs", 1, *flags)
    return "m.npz"


def labelled(labels, values=BY_HAND, name="data.csv"):
    return write(name, "x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(values, labels, strict=True)))


def evaluate(model, *arguments, status=0):
    return run("evaluate", model, *arguments, "--label-column", "y", "--jobs", 1, status=status)


def figures(model, *arguments):
    return json.loads(evaluate(model, *arguments, "--format", "json").out)


def test_figures_worked_by_hand(model):
    assert figures(model, labelled("000111")) == pytest.approx(
        {
            "detection_rate": 2 / 3,
            "false_alarm_rate": 1 / 3,
            "precision": 2 / 3,
            "f1": 2 / 3,
            "roc_auc": 8 / 9,
            "average_precision": (1 + 1 + 3 / 4) / 3,
            "tp": 2,
            "fp": 1,
            "tn": 2,
            "fn": 1,
            "skipped": 0,
        }
    )


@pytest.mark.parametrize("rate", [[], ["--false-alarm-rate", 0.2]])
def test_figures_match_scikit_learn_on_the_output_of_detect(n_model, rng, rate):
    truth = rng.random(400) < 0.3
    normal_table(400, seed=1).with_columns(a=pl.col("a") + 3 * truth, y=truth).write_csv("data.csv")
    detected = run("detect", n_model, "data.csv", "--jobs", 1, *rate)
    alarms = np.array(detected.column("anomaly_status")) == "anomaly"
    scores = np.array(detected.column("anomaly_score"), float)
    tn, fp, fn, tp = metrics.confusion_matrix(truth, alarms).ravel()
    expected = {
        "detection_rate": metrics.recall_score(truth, alarms),
        "false_alarm_rate": 1 - metrics.recall_score(~truth, ~alarms),
        "precision": metrics.precision_score(truth, alarms),
        "f1": metrics.f1_score(truth, alarms),
        "roc_auc": metrics.roc_auc_score(truth, scores),
        "average_precision": metrics.average_precision_score(truth, scores),
    } | {"tp": tp, "fp": fp, "tn": tn, "fn": fn, "skipped": 0}
    assert figures(n_model, "data.csv", *rate) == pytest.approx(expected, abs=1e-3)


def test_the_table_has_the_same_figures_and_fits_80_columns(model):
    outcome = evaluate(model, labelled("000111"))
    shown = dict(line.rsplit(maxsplit=1) for line in outcome.out.splitlines())
    assert (shown["Detection rate"], shown["False alarm rate"]) == ("66.7%", "33.3%")
    assert (shown["ROC AUC"], shown["Anomalies missed (FN)"]) == ("0.889", "1")
    assert max(map(len, outcome.out.splitlines())) <= 80 and outcome.err == ""


@pytest.mark.parametrize("label, undefined", [("0", "detection_rate"), ("1", "false_alarm_rate")])
def test_one_class_leaves_figures_undefined(model, label, undefined):
    found = figures(model, labelled(label * 6))
    assert {key for key in found if found[key] is None} == {undefined, "roc_auc", "average_precision"}
    assert evaluate(model, "data.csv").out.count(" -\n") == 3


@pytest.mark.parametrize(
    "normal, other, flags",
    [
        ("0.0", "1.0", []),
        ("FALSE", "True", []),
        (" no", "yes", []),
        ("Normal", "smurf", []),
        ("1", "-1", ["--normal-label", "1"]),
        ("Benign", "normal", ["--normal-label", "benign"]),
    ],
)
def test_spellings_of_labels(model, normal, other, flags):
    found = figures(model, labelled([normal] * 3 + [other] * 3), *flags)
    assert [found[key] for key in ("tp", "fp", "tn", "fn")] == [2, 1, 2, 1]


@pytest.mark.parametrize(
    "labels, flags, message",
    [
        (["cat", "dog"] * 3, [], "the labels are cat, dog; say which is normal with --normal-label"),
        (["-1", "1"] * 3, [], "the labels are -1, 1; say"),
        ("012012", [], "the labels are 0, 1, 2; say"),
        (["cat", "dog"] * 3, ["--normal-label", "cow"], "no row is labelled 'cow'; the labels are cat, dog"),
        ([""] * 6, [], "no row with a label"),
    ],
)
def test_unclear_labels_are_listed(model, labels, flags, message):
    refusal = evaluate(model, labelled(labels), *flags, status=2)
    assert message in refusal.err and refusal.out == "" and len(refusal.err.splitlines()) == 1


def test_the_label_column_must_be_named_and_there(model):
    data = labelled("000111")
    assert "--label-column" in run("evaluate", model, data, status=2).err
    assert "no column z; found x, y" in run("evaluate", model, data, "--label-column", "z", status=2).err


def test_rows_without_a_label_or_a_verdict_are_counted_apart(model):
    found = figures(model, labelled([*"000111", "", "1"], [*BY_HAND, "50", ""]))
    assert found == figures(model, labelled("000111")) | {"skipped": 2}


def test_several_files_count_as_one(model):
    parts = labelled("000", BY_HAND[:3], "a.csv"), labelled("111", BY_HAND[3:], "b.csv")
    assert figures(model, *parts) == figures(model, labelled("000111"))


def test_a_report_may_not_replace_the_data(model):
    before = Path(labelled("000111")).read_text()
    evaluate(model, "data.csv", "--report", "data.csv", status=2)
    assert Path("data.csv").read_text() == before
