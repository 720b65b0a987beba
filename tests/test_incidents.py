from itertools import pairwise
from pathlib import Path
from unittest.mock import ANY

import pytest
from helpers import run, write
from operations import append, events, faulty_log, log_model

ROWS = {".": "10,100\n", "a": "50,100\n", "A": "90,100\n", "b": "10,300\n", "?": ",\n"}


@pytest.fixture
def model(n_models):
    return n_models["clustered"]


def text_of(pattern):
    return "".join(ROWS[mark] for mark in pattern)


def detect(model, pattern, *flags):
    write("log.csv", "a,b\n" + text_of(pattern))
    return run("detect", model, "log.csv", "--incidents", "incidents.jsonl", *flags)


def spans():
    return [
        (event["start"], event["end"], event["alarms"]) for event in events() if event["event"] == "close"
    ]


def naive_spans(pattern, gap, least):
    groups = []
    for row in (row for row, mark in enumerate(pattern, 1) if mark.isalpha()):
        if groups and row - groups[-1][-1] - 1 <= gap:
            groups[-1].append(row)
        else:
            groups.append([row])
    return [(group[0], group[-1], len(group)) for group in groups if len(group) >= least]


def test_an_incident_tells_when_how_bad_and_where(n_model):
    judged = detect(n_model, "..baA.a...", "--incident-min-alarms", 1)
    scores = judged.column("anomaly_score")
    opened, closed = events()
    assert (opened["event"], opened["start"], opened["end"], opened["columns"]) == ("open", 3, None, ["b"])
    assert closed == {
        "event": "close",
        "incident": 1,
        "start": 3,
        "end": 7,
        "start_row": 3,
        "end_row": 7,
        "alarms": 4,
        "peak": pytest.approx(max(map(float, scores))),
        "level": "high",
        "columns": ["a", "b"],
        "row": 10,
        "reason": judged.column("anomaly_reason")[4],
        "causes": [{"column": "a", "problem": "value", "observed": 90, "expected": ANY, "text": None}],
        "problem": "value",
        "group": None,
        "kind": None,
        "ended": "end-of-input",
    }


@pytest.mark.parametrize(("gap", "least"), [(0, 1), (1, 2), (3, 1), (3, 4)])
def test_grouping_matches_the_obvious_way_in_one_run_and_in_many(model, rng, gap, least):
    pattern = "".join(rng.choice(list("........?abA"), 200)) + "." * 5
    flags = ("--incident-gap", gap, "--incident-min-alarms", least)
    detect(model, pattern, *flags)
    assert spans() == naive_spans(pattern, gap, least) != []
    assert [(event["incident"], event["event"]) for event in events()] == [
        (number + 1, word) for number in range(len(spans())) for word in ("open", "close")
    ]

    write("log.csv", "a,b\n")
    for start, stop in pairwise([*range(0, len(pattern), 23), len(pattern)]):
        append("log.csv", text_of(pattern[start:stop]))
        run("detect", model, "log.csv", "--state", "s", "--incidents", "many.jsonl", *flags)
    assert events("many.jsonl") == events()


def test_an_incident_is_announced_once_though_the_settings_change(model):
    for pattern, least in (("aa", 5), ("aab", 2), ("aabA" + "." * 11, 4)):
        detect(model, pattern, "--state", "s", "--incident-min-alarms", least)
    assert [(event["event"], event["alarms"]) for event in events()] == [("open", 3), ("close", 4)]


def test_without_a_state_the_file_is_replaced(model):
    detect(model, ".a.", "--only-anomalies")
    assert spans() == [(2, 2, 1)]
    detect(model, "...")
    assert Path("incidents.jsonl").read_text() == ""


def test_times_are_given_as_written(tmp_path_factory):
    header, lines = faulty_log()
    write("log.csv", header + "".join(lines[35:55]))
    run("detect", log_model(tmp_path_factory), "log.csv", "--incidents", "incidents.jsonl")
    closed = events()[-1]
    assert (closed["start"], closed["start_row"], closed["columns"][0]) == ("2025-01-06 00:40:00", 6, "s0")
    assert closed["end"] == lines[34 + closed["end_row"]].split(",")[0]
