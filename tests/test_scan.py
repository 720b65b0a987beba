"""scan: one input, no model and no clean period."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import SAMPLES, normal_table, run, run_process, write

from immuno_cli import AnomalyDetector, limits
from immuno_cli.model.folds import FOLDS, fold_by_content, fold_by_place, series_folds, table_folds
from immuno_cli.reading import reader, sources


def boxes(count=1000, seed=0):
    """Sizes with a heavy tail, and a weight that follows from them."""
    rng = np.random.default_rng(seed)
    size = rng.lognormal(3, 0.7, count)
    sides = {side: (size * rng.lognormal(0, 0.03, count)).round(2) for side in ("length", "width", "height")}
    weight = (np.prod(list(sides.values()), axis=0) / 50 * rng.lognormal(0, 0.05, count)).round(2)
    return pl.DataFrame({"box": rng.choice(["card", "wood"], count), **sides, "weight": weight})


def changed(frame, name, rows, values):
    return frame.with_columns(frame[name].clone().scatter(rows, values))


def load(days=14, seed=0, step=10):
    rng, count = np.random.default_rng(seed), days * 1440 // step
    times = [(datetime(2025, 3, 3) + timedelta(minutes=step * row)).isoformat(" ") for row in range(count)]
    daily = 100 + 30 * np.sin(2 * np.pi * np.arange(count) * step / 1440)
    return pl.DataFrame({"time": times, "load": (daily + rng.normal(0, 3, count)).round(1)})


def events(*arguments):
    return [json.loads(line) for line in run("scan", *arguments, "--incidents", "-").out.splitlines()]


def test_typos_come_on_top_and_their_cells_are_named():
    frame, typos = boxes(), {}
    for row, name in zip(range(7, 1000, 50), ["length", "width", "height", "weight"] * 5, strict=True):
        frame, typos[row] = changed(frame, name, row, frame[name][row] * (10 if row % 3 else 0.1)), name
    frame.with_row_index("id").write_csv("in.csv")
    top = run("scan", "in.csv", "--top", 20).rows()
    assert {int(row["id"]): row["anomaly_reason"].split("=")[0] for row in top} == typos
    assert {row["anomaly_status"] for row in top} == {"anomaly"}


def test_cells_that_are_wrong_together_are_named_and_not_their_neighbour():
    frame = boxes()
    for side in ("length", "width", "height"):
        frame = changed(frame, side, [5, 500, 900], 0)
    for reason in AnomalyDetector().scan(frame)["anomaly_reason"].gather([5, 500, 900]):
        assert {part.split(" ")[0] for part in reason.split("; ")} == {"length=0", "width=0", "height=0"}


def test_copies_of_a_fault_do_not_vouch_for_each_other(algorithm):
    rng = np.random.default_rng(0)
    a = rng.normal(size=2000)
    frame = pl.DataFrame({"a": a, "b": a + rng.normal(0, 0.1, 2000)})
    faults = list(range(50, 2000, 130))
    frame = changed(changed(frame, "a", faults, 1.5), "b", faults, -1.5)
    status = AnomalyDetector(algorithm, window=1).scan(frame)["anomaly_status"]
    assert (status.gather(faults) == "anomaly").all()
    assert (status == "anomaly").sum() < len(faults) + 30


def test_a_small_table_has_an_anomaly_only_if_a_row_stands_apart(rng):
    a = rng.normal(size=80)
    frame = pl.DataFrame({"a": a, "b": a + rng.normal(0, 0.05, 80)})
    assert set(AnomalyDetector().scan(frame)["anomaly_status"]) == {"normal"}
    status = AnomalyDetector().scan(changed(changed(frame, "a", 9, 1.5), "b", 9, -1.5))["anomaly_status"]
    assert (status == "anomaly").arg_true().to_list() == [9]


def test_a_minority_is_not_strange_for_being_one(rng):
    rare = rng.random(1500) < 0.15
    size = np.where(rare, rng.normal(40, 4, 1500), rng.normal(10, 1, 1500))
    frame = pl.DataFrame({"line": np.where(rare, "b", "a"), "size": size, "heat": rng.normal(size=1500)})
    frame = changed(frame, "heat", [3, 800], 5.5)
    top = AnomalyDetector().scan(frame)["anomaly_score"].arg_sort(descending=True)[:5]
    assert {3, 800} <= set(top)


def test_rows_that_recur_are_normal_and_a_rare_one_is_not(rng):
    frame = pl.DataFrame({"a": rng.choice([0, 1, 5], 900), "b": rng.choice([0, 9], 900)})
    status = AnomalyDetector().scan(changed(frame, "a", 17, 3))["anomaly_status"]
    assert (status == "anomaly").arg_true().to_list() == [17]


@pytest.mark.parametrize("count", [30, 1003])
def test_no_fold_learns_the_rows_that_it_judges(count, rng):
    rows, values = np.arange(count), rng.normal(size=(count, 3)).round(2)
    for pairs, folds in (
        (table_folds(rows, values), fold_by_content(values)),
        (series_folds(rows, count, 3), fold_by_place(rows, count)),
    ):
        for fold, (learned, held) in enumerate(pairs):
            assert held.tolist() == rows[folds == fold].tolist()
            assert len(learned) > count / 2 and not np.isin(learned, held).any()
    learned, held = series_folds(rows, count, 3)[2]
    assert np.abs(learned[:, None] - held).min() >= max(3, count // FOLDS // 4)


@pytest.mark.parametrize("flags", [(), ("--window", 2), ("--group-by", "host", "--window", 2)])
def test_a_detector_that_keeps_every_row_finds_none_of_them_again(flags):
    frame = normal_table(300).with_columns(host=pl.Series(["a"] * 200 + ["b"] * 60 + ["c", "d"] * 20))
    frame.write_csv("in.csv")
    judged = run(
        "scan", "in.csv", "--self-radius", 0.1, "--representatives", "all", "--columns", "a,b", *flags
    )
    scores = [float(score) for score in judged.column("anomaly_score") if score]
    assert len(scores) > 290 and min(scores) > 0


def test_top_is_the_head_of_the_full_output_however_blocks_are_cut(monkeypatch):
    boxes().with_row_index("id").write_csv("in.csv")
    full = sorted(run("scan", "in.csv").rows(), key=lambda row: -float(row["anomaly_score"]))
    monkeypatch.setattr(sources, "_READ_BYTES", 3000)
    monkeypatch.setattr(reader, "_BLOCK_BYTES", 3000)
    top = run("scan", "in.csv", "--top", 40).rows()
    assert [(row["id"], row["anomaly_score"]) for row in top] == [
        (row["id"], row["anomaly_score"]) for row in full[:40]
    ]
    assert all(row["anomaly_reason"] for row in top) and top[-1]["anomaly_status"] == "normal"
    run("scan", "in.csv", "--top", 40, "--only-anomalies", "-o", "top.parquet")
    assert pl.read_parquet("top.parquet")["id"].to_list() == [
        row["id"] for row in top if row["anomaly_status"] == "anomaly"
    ]


def test_a_ten_hour_outage_and_a_spike_are_the_two_incidents():
    changed(changed(load(), "load", range(780, 840), 0), "load", 1500, 170).write_csv("in.csv")
    opened = [event for event in events("in.csv") if event["event"] == "open"]
    assert len(opened) == 2 and all(event["row"] == event["start_row"] for event in opened)
    assert 771 <= opened[0]["row"] <= 781 and 1491 <= opened[1]["row"] <= 1501
    assert set(run("scan", "in.csv").column("anomaly_status")[780:840]) == {"anomaly"}
    top = run("scan", "in.csv", "--top", 5, "--fail-on-incident", status=1)
    assert top.column("load") == ["0.0", "170.0"]


@pytest.mark.parametrize("seed", range(3))
def test_a_healthy_series_with_a_daily_job_has_no_incident(seed):
    frame, jobs = load(seed=seed), range(36, 14 * 144, 144)
    changed(frame, "load", jobs, frame["load"].gather(jobs) + 200).write_csv("in.csv")
    assert run("scan", "in.csv", "--incidents", "-", "--fail-on-incident").out == ""


@pytest.mark.parametrize("start", [0, 294, 446])
def test_an_outage_in_a_short_log_does_not_vouch_for_itself(start, rng):
    changed(load(3, step=5), "load", range(start, start + 120), rng.normal(5, 1, 120)).write_csv("in.csv")
    status = run("scan", "in.csv", "--incidents", "events.jsonl").column("anomaly_status")
    assert status[start : start + 120].count("anomaly") > 110
    assert Path("events.jsonl").read_text().count('"open"') == 1


def test_a_step_that_lasts_to_the_end_is_an_incident(rng):
    frame = load().with_columns(load=rng.normal(100, 3, 2016) + 35 * (np.arange(2016) >= 1400))
    frame.write_csv("in.csv")
    assert [event["start_row"] for event in events("in.csv") if event["event"] == "open"] == [
        pytest.approx(1401, abs=10)
    ]


def test_the_five_faults_of_the_pump_are_its_five_incidents():
    opened = [event for event in events(SAMPLES / "sensors_faults.csv") if event["event"] == "open"]
    assert [event["columns"][0] for event in opened] == [
        "pressure",
        "flow",
        "vibration",
        "temperature",
        "current",
    ]


def test_a_gap_is_among_the_top_incidents():
    frame = load(7)
    pl.concat([frame[:400], frame[600:]]).write_csv("in.csv")
    (row,) = run("scan", "in.csv", "--top", 3).rows()
    assert row["time"] == frame["time"][600] and row["anomaly_reason"].startswith("no rows for")


def test_each_host_of_a_fleet_is_scanned_by_itself():
    hosts = [
        load(5, seed).with_columns(pl.col("load") * (1 + 3 * seed), host=pl.lit(f"h{seed}"))
        for seed in range(3)
    ]
    hosts[0] = changed(hosts[0], "load", range(300, 305), 400)
    pl.concat(hosts).sort("time", maintain_order=True).write_csv("in.csv")
    assert [(row["host"], row["load"]) for row in run("scan", "in.csv", "--top", 1).rows()] == [
        ("h0", "400.0")
    ]
    hosts[1].drop("host").write_csv("alone.csv")
    own = [row["anomaly_score"] for row in run("scan", "in.csv").rows() if row["host"] == "h1"]
    assert own == run("scan", "alone.csv").column("anomaly_score")


@pytest.mark.parametrize("order", ["time", "host"])
def test_a_host_is_missed_once_it_has_stopped_and_not_before_it_has_come(order):
    spans = {"steady": slice(None), "late": slice(200, None), "stopped": slice(300)}
    hosts = [
        load(3, seed)[span].with_columns(host=pl.lit(host)) for seed, (host, span) in enumerate(spans.items())
    ]
    pl.concat(hosts).sort(order, maintain_order=True).write_csv("in.csv")
    found = events("in.csv", "--group-by", "host")
    assert {event["group"] for event in found if event["problem"] in ("gap", "new-group")} == {"stopped"}


def test_an_input_longer_than_the_sample_is_judged_in_full(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 1500)
    frame = normal_table(6000)
    frame.write_csv("in.csv")
    judged = run("scan", "in.csv", "--window", 2).rows()
    assert len(judged) == 6000
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 900)
    changed(frame, "a", 5990, 30).write_csv("in.csv")
    assert run("scan", "in.csv", "--top", 1).column("a") == ["30.0"]


def test_a_pipe_with_a_bad_line_gives_what_the_file_does_and_leaves_no_copy(tmp_path):
    lines = boxes(300).write_csv().splitlines()
    text = "\n".join([*lines[:100], "card,1,2", *lines[100:]]) + "\n"
    (tmp_path / "spool").mkdir()
    piped = run_process("scan", stdin=text.encode(), env={"TMPDIR": str(tmp_path / "spool")})
    assert piped.out == run("scan", write("in.csv", text)).out and not piped.err
    assert piped.column("anomaly_status")[99] == "invalid" and len(piped.rows()) == 301
    assert not list((tmp_path / "spool").iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,5\n", "2 rows to learn from, and at least 5 are needed"),
        ("a,b\n", "no rows in in.csv"),
        ("note\tid\n" + "".join(f"text {row}\t{row}\n" for row in range(50)), "no column to learn from"),
    ],
)
def test_an_input_with_nothing_to_go_by_gets_one_line(text, message):
    failed = run("scan", write("in.csv", text), "-o", "out.csv", status=2)
    assert message in failed.err and failed.err.count("\n") == 1 and not Path("out.csv").exists()


def test_the_input_is_not_overwritten():
    normal_table(50).write_csv("in.csv")
    run("scan", "in.csv", "-o", "in.csv", status=2)
    assert pl.read_csv("in.csv").equals(normal_table(50))


def test_python_agrees_with_the_command_and_keeps_the_index():
    frame = boxes(400)
    frame.write_csv("in.csv")
    data = pd.DataFrame(frame.to_dict(as_series=False), index=[f"box {row // 2}" for row in range(400)])
    detector = AnomalyDetector()
    found = detector.scan(data)
    assert found.index.equals(data.index) and not hasattr(detector, "model_")
    assert np.allclose(
        found["anomaly_score"], np.array(run("scan", "in.csv").column("anomaly_score"), float), atol=1e-5
    )
    later = detector.fit(data).results(data.iloc[::-3])
    assert later.index.equals(data.index[::-3])
    assert later["anomaly_score"].tolist() == detector.explain(data.iloc[::-3])["anomaly_score"].to_list()
