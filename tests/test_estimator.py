import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import SAMPLES, normal_table, run
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from immuno_cli import AnomalyDetector, load


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_the_checks_of_scikit_learn(algorithm):
    check_estimator(AnomalyDetector(algorithm, window=1))


def test_works_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), AnomalyDetector()).fit(normal_table().to_numpy())
    assert pipeline.predict([[10, 100], [10, 160]]).tolist() == [1, -1]


def command_scores(model, data):
    return pl.Series(run("detect", model, data).column("anomaly_score")).cast(float, strict=False).to_numpy()


@pytest.mark.parametrize(
    "read", [pl.read_csv, pd.read_csv, lambda path: pd.read_csv(path, parse_dates=["time"])]
)
def test_python_and_the_command_share_models_and_scores(read):
    healthy, faults = SAMPLES / "sensors_normal.csv", SAMPLES / "sensors_faults.csv"
    run("train", healthy, "-o", "command.npz")
    AnomalyDetector().fit(read(healthy)).save("python.npz")
    expected = command_scores("command.npz", faults)
    np.testing.assert_allclose(load("command.npz").anomaly_score(read(faults)), expected, rtol=1e-6)
    np.testing.assert_allclose(command_scores("python.npz", faults), expected, rtol=1e-6)


def test_arrays_go_by_position(n_model):
    fresh = normal_table(50, seed=1)
    fresh.write_csv("fresh.csv", include_header=False)
    np.testing.assert_array_equal(
        load(n_model).anomaly_score(fresh.to_numpy()), load(n_model).anomaly_score(fresh[["b", "a"]])
    )
    detector = AnomalyDetector().fit(normal_table().to_numpy())
    detector.save("array.npz")
    scores = [float(line.split(",")[2]) for line in run("detect", "array.npz", "fresh.csv").out.splitlines()]
    np.testing.assert_allclose(scores, detector.anomaly_score(fresh.to_numpy()), rtol=1e-6)


def test_a_loaded_detector_has_the_settings_that_made_it():
    detector = AnomalyDetector("v-detector", preset="paper", settings={"stop": "naive"}).fit(normal_table())
    detector.save("m.npz")
    assert clone(load("m.npz")).fit(normal_table()).model_.settings == detector.model_.settings


@pytest.mark.parametrize(
    "given", [{"algorithm": "forest"}, {"false_alarm_rate": 5}, {"settings": {"covrage": 0.9}}]
)
def test_bad_settings_are_refused(given):
    with pytest.raises(ValueError, match="algorithm|false-alarm-rate|did you mean 'coverage'"):
        AnomalyDetector(**given).fit(normal_table())


def test_a_pandas_index_of_times_is_the_time_column():
    frame = pd.read_csv(SAMPLES / "sensors_normal.csv", parse_dates=["time"], nrows=500)
    indexed, plain = (AnomalyDetector().fit(data) for data in (frame.set_index("time"), frame))
    assert indexed.model_.window == 10
    np.testing.assert_array_equal(indexed.anomaly_score(frame.set_index("time")), plain.anomaly_score(frame))
