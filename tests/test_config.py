"""YAML is typed by setting, and mistakes are refused with their line."""

import json

import pytest
from helpers import normal_table, run, write


def settings_from(text, *flags):
    normal_table(40).select(on="a", no="b", **{"007": "a"}).write_csv("t.csv")
    done = run("train", "t.csv", "-o", "m.npz", "--config", write("c.yaml", text), "--format", "json", *flags)
    return json.loads(done.out)["settings"]


def test_values_are_typed_by_their_setting():
    settings = settings_from("false-alarm-rate: 1e-3\ncolumns: [on, no, 007]\nmax_detectors: '9'\n")
    assert settings["false_alarm_rate"] == 0.001
    assert settings["columns"] == ["on", "no", "007"]
    assert settings["max_detectors"] == 9


def test_flags_win_and_other_commands_keys_are_passed_over():
    settings = settings_from(
        "\ufeff---\r\nseed: 3\r\nwindow: 2 # rows\r\nonly-anomalies: yes\r\n", "--seed", 4
    )
    assert (settings["seed"], settings["window"]) == (4, 2)


def test_empty_file_sets_nothing():
    assert settings_from("# nothing yet\n")["algorithm"] == "clustered"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nalgoritm: matrix", "line 2: unknown setting 'algoritm'; did you mean 'algorithm'?"),
        ("seed: 1\nseed: 2", "line 2: 'seed' is given twice"),
        ("max-detectors: 1\nmax_detectors: 2", "line 2: 'max_detectors' is given twice"),
        ("a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]", "line 2: aliases"),
        ("columns: " + "[" * 5000, "line 1: aliases and deep nesting"),
        ("seed: 1\nfalse-alarm-rate: 5", "line 2: false-alarm-rate: '5' is not a fraction"),
        ("\nwindow:", "line 2: window has no value"),
        ("seed: {a: b}", "line 1: seed: '{'a': b}' is not a number"),
        ("variants:\n  mine:\n    windw: 3", "line 3: unknown setting 'windw'"),
        ("seed: 1\n\twindow: 2", "line 2"),
        ("seed: 1\n---\nseed: 2", "line 2"),
        ("- seed", "line 1: expected settings"),
        ("? [a]\n: b", "line 1: a key must be a word"),
        ('output: "\\0"', "line 1"),
        ('output: "\\UFFFFFFFF"', "not YAML text"),
        (b"ignore: caf\xe9", "not YAML text"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_mistake_is_refused_with_its_line(text, message):
    error = run("train", "t.csv", "-o", "m.npz", "--config", write("c.yaml", text), status=2).err
    assert "c.yaml" in error and message in error and error.count("\n") == 1
