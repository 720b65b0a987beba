"""Many series in one file."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import run, write
from operations import append, events, live
from prometheus_client.parser import text_string_to_metric_families
from series import noise, timed

from immuno_cli import AnomalyDetector, limits, load
from immuno_cli.columns.schema import RESULT_COLUMNS
from immuno_cli.columns.table import column_text
from immuno_cli.reading.sample import read_sample
from immuno_cli.settings import Reading, Settings

LEVELS = {"a": 10, "b": 20, "c": 80}
PAST, NEW = 300, 150
ROW = pl.int_range(pl.len()).over("host")


def fleet(levels=LEVELS, count=PAST + NEW):
    hosts = [
        timed(
            cpu=level + noise(count, seed, 0.6 * (seed % 2)), mem=2 * level + noise(count, seed + 50)
        ).insert_column(1, pl.lit(name).alias("host"))
        for seed, (name, level) in enumerate(levels.items())
    ]
    return pl.concat(hosts).sort("time", maintain_order=True)


def past():
    return fleet().filter(ROW < PAST)


def healthy(levels=LEVELS, count=NEW):
    return fleet(levels, PAST + count).filter(ROW >= PAST)


def faulty():
    """For 20 rows, a has the CPU that is normal for b."""
    return healthy().with_columns(pl.col("cpu") + 10 * ((pl.col("host") == "a") & ROW.is_between(50, 69)))


def saved(frame, name="log.csv"):
    return write(name, frame.write_csv())


def judge(model, frame, *flags):
    out = run("detect", model, saved(frame), "--incidents", "incidents.jsonl", *flags).out
    return pl.read_csv(out.encode(), infer_schema=False)


def opened():
    return [(event["group"], event["problem"]) for event in events() if event["event"] == "open"]


def described(frame, *flags):
    run("train", saved(frame), "-o", "m.npz", *flags)
    return json.loads(run("inspect", "m.npz", "--format", "json").out)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    assert "3 by host" in run("train", saved(past(), folder / "past.csv"), "-o", folder / "m.npz").out
    return folder / "m.npz"


@pytest.mark.parametrize("order", ["time", "host"])
def test_each_host_gets_the_verdicts_that_it_gets_alone(order, algorithm):
    run("train", saved(past().sort(order, "time")), "-o", "m.npz", "--algorithm", algorithm)
    new = faulty().sort(order, "time")
    together = judge("m.npz", new)
    assert together["host"].equals(new["host"]) and together["time"].equals(new["time"])
    for host in "ab":
        own = pl.col("host") == host
        run("train", saved(past().filter(own).drop("host")), "-o", "one.npz", "--algorithm", algorithm)
        alone = judge("one.npz", new.filter(own).drop("host"))
        assert alone.select(RESULT_COLUMNS).equals(together.filter(own).select(RESULT_COLUMNS))


def test_an_incident_names_its_host(model):
    judge(model, faulty())
    assert opened() == [("a", "value")]
    assert " a " in run("detect", model, "log.csv", "--format", "table").out.splitlines()[1]


def test_two_columns_can_name_a_group():
    log = fleet({"w1": 10, "w2": 20, "e1": 30, "e2": 40}, 60)
    log = log.with_columns(site=pl.col("host").str.head(1), host="h" + pl.col("host").str.tail(1))
    assert described(log)["group_by"] == ["host", "site"]


def test_records_with_a_category_are_no_fleet(rng):
    orders = timed(amount=noise(400)).with_columns(
        method=pl.Series(rng.choice(["card", "cash", "gift"], 400))
    )
    assert not described(orders)["group_by"]
    assert not described(past(), "--group-by", "none")["group_by"]


@pytest.mark.parametrize("level", [20, 80])
def test_a_new_host_is_announced_once(model, level):
    judged = judge(model, healthy(LEVELS | {"d": level}))
    assert opened() == [("d", "new-group")]
    assert (judged.filter(host="d")["anomaly_status"] == "normal").mean() > 0.8


def test_a_new_host_learns_a_normal_of_its_own(model):
    log = healthy(LEVELS | {"d": 45}, 400)
    log = log.with_columns(pl.col("cpu") + 12 * ((pl.col("host") == "d") & (ROW >= 390)))
    alarms = judge(model, log, "--adapt", 100).filter(host="d")["anomaly_status"] == "anomaly"
    assert alarms[200:390].mean() < 0.05 and alarms[390:].all()


def test_a_host_with_few_rows_is_judged_but_not_announced():
    log = fleet(LEVELS | {"d": 20})
    assert described(log.filter(ROW < PAST).filter((pl.col("host") != "d") | (ROW > 280)))["small_groups"]
    judge("m.npz", log.filter(ROW >= PAST))
    assert not opened()


@pytest.mark.parametrize("order", ["time", "host"])
def test_a_host_that_falls_silent_is_an_incident(model, order):
    judge(model, healthy().filter((pl.col("host") != "b") | (ROW < 30)).sort(order, "time"))
    assert opened() == [("b", "gap")]


def test_a_host_that_never_reports_is_an_incident_with_a_time(model):
    judge(model, healthy().filter(pl.col("host") != "b"))
    assert opened() == [("b", "gap")] and events()[0]["start"].startswith("2025-01-07")


def test_a_silent_fleet_is_one_incident(model):
    judge(model, healthy().filter(~ROW.is_between(30, 120)))
    assert opened() == [(None, "gap")]


@pytest.mark.parametrize("flags", [(), ("--adapt", 60)])
def test_runs_with_a_state_equal_one_run(model, flags):
    log = pl.concat([faulty(), healthy(LEVELS | {"d": 45}).filter(host="d")]).sort("time", "host")
    log = log.filter((pl.col("host") != "b") | ~ROW.is_between(30, 110))
    whole, lines = judge(model, log, *flags), log.write_csv().splitlines(keepends=True)
    for start in range(0, len(lines), 77):
        append("growing.csv", "".join(lines[start : start + 77]))
        run("detect", model, "growing.csv", "--state", "s", "-o", "out.csv", "--incidents", "parts", *flags)
    assert pl.read_csv("out.csv", infer_schema=False).equals(whole)
    assert events("parts") == [event for event in events() if event["ended"] != "end-of-input"]


def test_a_live_pipe_answers_each_row(model):
    header, *lines = faulty().head(12).write_csv().splitlines(keepends=True)
    expected = run("detect", model, saved(faulty().head(12))).out.splitlines(keepends=True)
    with live(model) as detect:
        detect.send(header + lines[0])
        assert [detect.line(), detect.line()] == expected[:2]
        for line, answer in zip(lines[1:], expected[2:], strict=True):
            detect.send(line)
            assert detect.line() == answer


def test_a_name_stays_text_in_a_metric_label(model):
    name = 'x"} 1\\\nup{a="'
    judge(model, healthy(LEVELS | {name: 20}), "--metrics-file", "m.prom")
    families = {one.name: one for one in text_string_to_metric_families(Path("m.prom").read_text())}
    assert {sample.labels["group"] for sample in families["immuno_group_score"].samples} == {*LEVELS, name}


def test_accepted_rows_count_for_their_own_host_alone(model):
    odd = healthy().with_columns(pl.col("cpu") + 7)
    run("accept", model, saved(odd.filter(host="a")), "-o", "wider.npz")
    shares = judge("wider.npz", odd).group_by("host").agg((pl.col("anomaly_status") == "anomaly").mean())
    assert dict(shares.rows())["a"] < 0.1 and dict(shares.rows())["c"] > 0.9


def test_evaluate_compare_and_the_report_know_groups(model):
    label = (pl.col("host") == "a") & ROW.is_between(50, 69)
    labelled = faulty().with_columns(label=label.cast(int))
    figures = json.loads(
        run("evaluate", model, saved(labelled), "--label-column", "label", "--format", "json").out
    )
    assert figures["detection_rate"] == 1
    saved(pl.concat([past().with_columns(label=pl.lit(0, pl.Int64)), labelled]))
    assert "clustered" in run("compare", "log.csv", "--label-column", "label", "--repeats", 1).out
    judge(model, faulty().with_columns(pl.col("host").replace("c", "<b>c")), "--report", "r.html")
    assert "&lt;b&gt;c" in Path("r.html").read_text() and "<b>c" not in Path("r.html").read_text()


def test_python_judges_as_the_command_does(model):
    alarms = (judge(model, faulty())["anomaly_status"] == "anomaly").to_numpy()
    np.testing.assert_array_equal(load(model).predict(faulty()) == -1, alarms)
    np.testing.assert_array_equal(AnomalyDetector().fit(past()).predict(faulty()) == -1, alarms)


def test_workers_learn_the_same_model(monkeypatch):
    monkeypatch.setattr("immuno_cli.jobs.fleet._LEAST_FOR_WORKERS", 2)
    assert described(past(), "--jobs", 2)["by_group"] == described(past(), "--jobs", 1)["by_group"]


def test_too_many_groups_are_refused(monkeypatch):
    flags = ("-o", "m.npz", "--group-by")
    unique = saved(past().with_row_index("request"))
    assert "900 groups of 900 rows" in run("train", unique, *flags, "request", status=2).err
    assert "that is the time" in run("train", unique, *flags, "time", status=2).err
    monkeypatch.setattr(limits, "GROUPS", 2)
    assert "limit of 2" in run("train", saved(past()), *flags, "host", status=2).err


def test_a_large_host_is_sampled_and_a_small_one_keeps_its_rows(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 1_000)
    log = pl.concat([fleet({"a": 10}, 5_000), fleet({"b": 20}, 300)]).sort("time")
    sample = read_sample([saved(log)], Reading(), Settings())
    hosts = column_text(sample, 1)
    assert sample.group_by == ("host",) and (hosts == "b").sum() == 300 < (hosts == "a").sum() < 1_500


def test_a_bad_line_costs_only_its_own_verdict(model):
    lines = faulty().write_csv().splitlines(keepends=True)
    whole = run("detect", model, write("log.csv", "".join(lines))).out.splitlines()
    lines.insert(100, "2025-01-07 03:40:00,zz,1,2,3,4\n")
    broken = run(
        "detect", model, write("log.csv", "".join(lines)), "--incidents", "incidents.jsonl"
    ).out.splitlines()
    assert "invalid" in broken.pop(100) and broken == whole and opened() == [("a", "value")]
