"""What holds for every algorithm, preset and window."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import ALGORITHMS, sensor_log
from polars.testing import assert_frame_equal

from immuno_cli import AnomalyDetector, load
from immuno_cli.columns.frames import FrameTable
from immuno_cli.judging.judge import Judge

KINDS = [
    (name, preset, window) for name in ALGORITHMS for preset in ("default", "paper") for window in (1, 4)
]


def with_modes(log):
    return log.with_columns(mode=np.random.default_rng(1).choice(["run", "idle"], len(log)))


HEALTHY = with_modes(sensor_log(400))
LATER = with_modes(sensor_log(330, seed=2)).filter(~pl.row_index().is_between(200, 229))
LATER = LATER.with_columns(LATER["s0"].scatter([20, 21, 90], [None, None, 70]).scatter(range(120, 170), 50))


@pytest.fixture(scope="module", params=KINDS, ids=str)
def detector(request):
    algorithm, preset, window = request.param
    return AnomalyDetector(algorithm, preset=preset, window=window).fit(HEALTHY)


def test_the_same_seed_gives_the_same_model_on_any_number_of_cores(detector):
    detector.save("first.npz")
    AnomalyDetector(**detector.get_params() | {"n_jobs": 2}).fit(HEALTHY).save("second.npz")
    assert Path("first.npz").read_bytes() == Path("second.npz").read_bytes()
    other = AnomalyDetector(**detector.get_params() | {"seed": 1}).fit(HEALTHY)
    assert not np.array_equal(other.anomaly_score(LATER), detector.anomaly_score(LATER), equal_nan=True)


@pytest.mark.parametrize("size", [7, 128])
def test_block_size_changes_nothing(detector, size):
    judged = Judge(detector.model_, threads=2).tables(map(FrameTable, LATER.iter_slices(size)))
    blocks = [results.columns() for results in judged]
    assert_frame_equal(pl.concat(blocks), detector.explain(LATER), check_exact=True)


def test_later_rows_never_change_earlier_ones(detector):
    altered = pl.concat([LATER.head(100), LATER.tail(-100).with_columns(s1=1e6)])
    assert_frame_equal(
        detector.explain(altered).head(100), detector.explain(LATER.head(100)), check_exact=True
    )


def test_no_reason_quotes_a_later_row_or_one_before_a_gap(detector):
    wild = LATER.with_columns(
        s1=LATER["s1"].clone().scatter([0, 200], 0), s2=LATER["s2"].clone().scatter([0, 200], 0)
    )
    altered = wild.with_columns(
        pl.when(pl.row_index() % 200 > 0).then(1e6).otherwise(name).alias(name) for name in ("s1", "s2")
    )
    for row in (0, 200):
        alone = detector.explain(wild[row])
        assert alone["anomaly_reason"][0] or (detector.preset == "paper" and detector.window > 1)
        assert_frame_equal(detector.explain(altered)[row], alone)


def test_saving_and_loading_changes_nothing(detector):
    detector.save("model.npz")
    assert_frame_equal(load("model.npz").explain(LATER), detector.explain(LATER), check_exact=True)


def test_p_values_are_conformal_and_every_anomaly_has_a_reason(detector):
    results, held_out = (
        detector.explain(LATER).drop_nulls("anomaly_score"),
        detector.model_.calibration.held_out,
    )
    expected = [
        (1 + (held_out >= score).sum()) / (1 + len(held_out)) for score in results["anomaly_score"].to_numpy()
    ]
    np.testing.assert_allclose(results["anomaly_p"], expected)
    alarms = results.filter(anomaly_status="anomaly")
    assert (
        len(alarms) and not alarms["anomaly_reason"].null_count() and not alarms["anomaly_level"].null_count()
    )
    if detector.preset == "default":
        assert ((results["anomaly_p"] <= 0.01) == (results["anomaly_status"] == "anomaly")).all()
