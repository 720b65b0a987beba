"""Heavy tails, categories, codes and durations, for train and scan alike."""

import json
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import run

from immuno_cli import AnomalyDetector


@pytest.fixture(params=["train", "scan"])
def judge(request):
    """The results of the odd rows, beside normal ones."""

    def judged(normal, odd):
        if request.param == "train":
            return AnomalyDetector().fit(normal).explain(odd)
        return AnomalyDetector().scan(pl.concat([normal, odd], how="vertical_relaxed")).tail(len(odd))

    return judged


def connections(count, seed):
    rng = np.random.default_rng(seed)
    kind = rng.choice(4, count, p=[0.5, 0.3, 0.15, 0.05])
    level, spread = np.array([[7, 4.5, 14, 10], [1.0, 0.3, 2, 1.5]])[:, kind]
    others = {f"load{index}": rng.normal(size=count) for index in range(4)}
    services = np.array(["http", "dns", "ftp", "ssh"])[kind]
    return pl.DataFrame({"service": services, "bytes": rng.lognormal(level, spread).round(), **others})


def test_a_count_is_judged_within_its_category(judge):
    normal = connections(4000, 0)
    most = (
        normal.filter(service=pl.lit("http"))["bytes"].max(),
        normal.filter(service=pl.lit("dns"))["bytes"].max(),
    )
    odd = normal[:3].with_columns(
        service=pl.Series(["http", "dns", "ftp"]), bytes=20 * pl.Series([*most, most[0]])
    )
    found = judge(normal, odd)
    assert found["anomaly_status"].to_list() == ["anomaly", "anomaly", "normal"]
    for reason, service, usual in zip(found["anomaly_reason"], ("http", "dns"), (1100, 90), strict=False):
        start, _, expected = reason.partition("expected about ")
        assert start.startswith("bytes=") and f"(for service={service}, " in start
        assert usual / 1.5 < float(expected.rstrip(")")) < usual * 1.5


def test_the_false_alarm_rate_holds_on_a_mixed_table():
    alarms = AnomalyDetector().fit(connections(4000, 0)).predict(connections(20_000, 1)) == -1
    assert 0.005 < alarms.mean() < 0.015


@pytest.mark.parametrize("count", [1, 3])
def test_typos_in_training_rows_are_pointed_at_and_alarm(count, rng):
    flipper = rng.normal(200, 14, 340).round()
    flipper[10 : 10 + count] = [19.5, 18.1, 21.0][:count]
    pl.DataFrame({"flipper": flipper, "mass": rng.normal(4200, 800, 340).round()}).write_csv("in.csv")
    assert run("train", "in.csv", "-o", "m.npz").out.count("is far from what is usual") == count
    assert set(run("detect", "m.npz", "in.csv").column("anomaly_status")[10 : 10 + count]) == {"anomaly"}


def trips(count, seed):
    rng = np.random.default_rng(seed)
    starts = [datetime(2025, 5, 1) + timedelta(seconds=int(s)) for s in rng.integers(0, 30 * 86400, count)]
    ends = [
        start + timedelta(seconds=int(s))
        for start, s in zip(starts, rng.lognormal(6.5, 0.6, count), strict=True)
    ]
    codes = {"PULocationID": rng.integers(1, 201, count), "payment_type": rng.integers(1, 5, count)}
    return pl.DataFrame({"pickup": starts, "dropoff": ends, **codes, "passengers": rng.integers(1, 5, count)})


def test_whole_number_codes_are_categories(judge):
    normal = trips(3000, 0)
    found = judge(normal, normal[:1].with_columns(payment_type=1.5))
    assert found["anomaly_reason"][0].startswith("payment_type=1.5 (unseen value)")


@pytest.mark.parametrize("order", [None, "pickup", "dropoff"])
def test_a_long_trip_alarms_by_its_duration(order):
    frame = trips(3000, 0)
    ends = frame["dropoff"].scatter(9, frame["pickup"][9] + timedelta(hours=20))
    frame = frame.with_columns(ends)
    (frame.sort(order) if order else frame).write_csv("in.csv", datetime_format="%F %T")
    kinds = json.loads(run("train", "in.csv", "-o", "m.npz", "--format", "json").out)["column_kinds"]
    assert list(kinds.values()) == ["duration", "categorical", "categorical", "numeric"]
    judged = map(json.loads, run("detect", "m.npz", "in.csv", "--format", "jsonl").out.splitlines())
    (top,) = map(json.loads, run("scan", "in.csv", "--top", 1, "--format", "jsonl").out.splitlines())
    for row in (max(judged, key=lambda row: row["anomaly_score"]), top):
        assert row["anomaly_reason"].startswith("duration from pickup to dropoff=72000s (expected about ")
        assert row["dropoff"] == str(ends[9])


def test_times_that_are_not_two_ends_make_no_duration(rng):
    frame = trips(500, 0).sort("pickup").select("pickup", "passengers")
    frame.with_columns(
        day=pl.col("pickup").dt.date(),
        local=pl.col("pickup") + timedelta(hours=2),
        born=pl.col("pickup") - pl.duration(days=pl.Series(rng.integers(7000, 20_000, 500))),
    ).write_csv("in.csv", datetime_format="%F %T")
    assert json.loads(run("train", "in.csv", "-o", "m.npz", "--format", "json").out)["columns"] == [
        "passengers"
    ]


def test_a_pandas_category_of_integers_is_one(rng):
    data = pd.DataFrame({"shelf": pd.Categorical(rng.choice([1, 2, 4], 300)), "size": rng.normal(size=300)})
    found = AnomalyDetector().fit(data).results(pd.DataFrame({"shelf": [2, 3], "size": [0.0, 0.0]}))
    assert found["anomaly_status"].tolist() == ["normal", "anomaly"]
    assert found["anomaly_reason"][1].endswith("(unseen value)")


def test_no_reason_expects_what_was_observed(rng):
    flags = (rng.random((1500, 12)) < np.linspace(0.02, 0.5, 12)).astype(float)
    flags[:3, 0] = np.inf, -np.inf, 1e308
    pl.DataFrame(flags).write_csv("in.csv")
    lines = run("scan", "in.csv", "--format", "jsonl", "--false-alarm-rate", 0.3).out.splitlines()
    rows = [row for row in map(json.loads, lines) if row["anomaly_status"] == "anomaly"]
    causes = [cause for row in rows for cause in row["anomaly_causes"] if cause["expected"] is not None]
    assert len(causes) > 300 and all(cause["expected"] != cause["observed"] for cause in causes)
    assert not any(
        "about inf" in row["anomaly_reason"] or "about -inf" in row["anomaly_reason"] for row in rows
    )
