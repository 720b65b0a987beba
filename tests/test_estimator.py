import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import SAMPLES, normal_table, run, sensor_log
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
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
    both = frame.set_index("time", drop=False)
    np.testing.assert_array_equal(AnomalyDetector().fit(both).anomaly_score(both), plain.anomaly_score(frame))


def test_a_grid_search_over_the_window_scores_each():
    series, labels = sensor_log(600).drop("time").to_numpy().copy(), np.ones(600)
    series[450:470, 0] += 9
    labels[450:470] = -1
    split = [(np.arange(400), np.arange(400, 600))]
    search = GridSearchCV(AnomalyDetector(), {"window": [1, 5]}, scoring="roc_auc", cv=split, refit=False)
    assert (search.fit(series, labels).cv_results_["mean_test_score"] > 0.9).all()


def test_a_row_that_is_not_judged_counts_as_normal_but_has_no_anomaly_score():
    detector = AnomalyDetector().fit(normal_table().to_numpy())
    assert detector.decision_function([[np.nan, np.nan]]) > 0 and np.isnan(
        detector.anomaly_score([[np.nan] * 2])
    )


def test_settings_cannot_overrule_a_parameter():
    with pytest.raises(ValueError, match="give window as a parameter"):
        AnomalyDetector(settings={"window": 3}).set_params(window=5).fit(normal_table())


def test_a_loaded_detector_knows_its_features():
    AnomalyDetector().fit(sensor_log(100)).save("m.npz")
    assert load("m.npz").feature_names_in_.tolist() == ["time", "s0", "s1", "s2"]
    assert load("m.npz").n_features_in_ == 4
