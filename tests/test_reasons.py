import re

import numpy as np
import polars as pl
import pytest
from helpers import sensor_log

from immuno_cli import AnomalyDetector


@pytest.fixture
def plant(rng):
    load = rng.normal(size=1500)
    return pl.DataFrame(
        {
            "speed": rng.normal(900, 30, 1500),
            "flow": 100 + 10 * load + rng.normal(0, 0.5, 1500),
            "pressure": 3 + 0.5 * load + rng.normal(0, 0.025, 1500),
            "level": rng.uniform(0, 1, 1500),
        }
    )


def named(reason):
    return {
        name: float(about) for name, about in re.findall(r"(\w+)=\S+ \(expected about ([-\d.e]+)", reason)
    }


def test_the_faulty_column_comes_first_with_the_value_that_the_others_imply(plant, algorithm):
    detector, fresh = AnomalyDetector(algorithm, window=1).fit(plant.head(1400)), plant.tail(100)
    for reason, true in zip(
        detector.explain(fresh.with_columns(pressure=9.1))["anomaly_reason"], fresh["pressure"], strict=True
    ):
        assert reason.startswith("pressure=9.1 (expected about ")
        assert named(reason)["pressure"] == pytest.approx(true, abs=0.25)


def test_a_broken_relation_names_both_columns(plant, algorithm):
    row = pl.DataFrame({"speed": [900], "flow": [110], "pressure": [2.5], "level": [0.5]})
    reason = AnomalyDetector(algorithm, window=1).fit(plant).explain(row)["anomaly_reason"][0]
    assert named(reason) == {"flow": pytest.approx(90, abs=3), "pressure": pytest.approx(3.5, abs=0.15)}


def test_two_faults_are_both_named(plant, algorithm):
    row = pl.DataFrame({"speed": [2000], "flow": [100], "pressure": [3], "level": [4]})
    reason = AnomalyDetector(algorithm, window=1).fit(plant).explain(row)["anomaly_reason"][0]
    assert list(named(reason)) == ["speed", "level"]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_window_names_the_column_that_shifted(algorithm, preset):
    log = sensor_log(1100, memories=(0.3, 0.6, 0.3))
    detector = AnomalyDetector(algorithm, window=3 if preset == "paper" else 10, preset=preset).fit(
        log.head(1000)
    )
    results = detector.explain(log.tail(100).with_columns(pl.col("s2") - 3)).filter(anomaly_status="anomaly")
    assert len(results) > 3 and results["anomaly_reason"].str.starts_with("s2=").mean() > 0.9


def test_levels_rise_with_the_distance(plant):
    detector = AnomalyDetector().fit(plant)
    results = detector.explain(
        pl.DataFrame({"speed": np.arange(900, 2000, 5), "flow": 100, "pressure": 3, "level": 0.5})
    )
    threshold, median = detector.model_.threshold, np.median(detector.model_.calibration.held_out)
    times = (results["anomaly_score"].to_numpy() - median) / (threshold - median)
    expected = np.select([times > 5, times > 2, times > 1], ["high", "medium", "low"], "")
    assert results["anomaly_level"].fill_null("").to_list() == expected.tolist()
    assert set(expected) == {"", "low", "medium", "high"}
