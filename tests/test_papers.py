"""The published methods against their naive versions, and the papers' claims that hold."""

import json
import math
from functools import partial

import naive_papers as naive
import numpy as np
import polars as pl
import pytest
from helpers import SAMPLES, run, write
from scipy.spatial.distance import cdist

from immuno_cli.algorithms.protocol import SelfSet, Stop
from immuno_cli.model.recipe import Recipe
from immuno_cli.numeric.clusters import k_means
from immuno_cli.numeric.distances import relative
from immuno_cli.settings import resolve
from immuno_cli.store.models import load_model

EXPERIMENTS = SAMPLES / "experiments"
IRIS = pl.read_csv(SAMPLES / "iris.csv")
RING = pl.read_csv(SAMPLES / "ring.csv").filter(label=0).select("x", "y").to_numpy()
RULES = ["point-wise", "boundary-aware", "fixed"]


class Candidates:
    """Stands in for the random generator, to give the fast code a known stream of candidates."""

    def __init__(self, stream, self_point):
        # Candidates in self count for nothing, so these let the fast code skip a first batch.
        self.left = np.vstack([np.tile(self_point, (1_000, 1)), stream])

    def random(self, size):
        batch, self.left = self.left[: size[0]], self.left[size[0] :]
        return batch


def fit(points, columns, rng, **given):
    settings = resolve({"preset": "paper", **given})
    return Recipe.of(settings).place_detectors(SelfSet(points, columns, False, np.zeros(len(points))), rng)


def side_by_side(rows, n):
    return np.array([rows[start : start + n].ravel() for start in range(len(rows) - n + 1)])


def as_matrices(points, columns):
    return [point.reshape(-1, columns).T.tolist() for point in points]


def save(name, points):
    pl.DataFrame(points, ["x", "y"], orient="row").write_csv(name)
    return name


def train(data, *flags):
    arguments = ["-o", "m.npz", "--preset", "paper", "--format", "json", "--jobs", 1]
    return json.loads(run("train", data, *arguments, *flags).out)


def detect(data):
    return run("detect", "m.npz", data, "--jobs", 1)


def experiment(name, *flags):
    arguments = ["--config", EXPERIMENTS / f"{name}.yaml", "--format", "json", "--jobs", 1]
    return pl.DataFrame(json.loads(run("compare", *arguments, *flags).out), infer_schema_length=None)


def test_equations_1_and_2_on_a_case_worked_by_hand():
    # The first data column gives 5 / √25 and the second 0 / 0.
    assert naive.matrix_distance([(3, 4), (0, 0)], [(0, 0), (0, 0)]) == 1
    assert relative(np.array([[3.0, 0, 4, 0]]), np.zeros((1, 4)), 2) == pytest.approx(1)


@pytest.mark.parametrize("columns, n", [(1, 1), (4, 2), (3, 5)])
def test_matrix_distance_matches_equations_1_and_2(rng, columns, n):
    rows, others = rng.normal(size=(20, columns)), rng.random((15, columns))
    rows[:n], others[:n] = 0, 0
    expected = [
        [naive.matrix_distance(s, d) for d in naive.windows(others.tolist(), n)]
        for s in naive.windows(rows.tolist(), n)
    ]
    found = relative(side_by_side(rows, n), side_by_side(others, n), columns)
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize(
    "p, alpha, most, stop",
    [
        (0.9, 0.05, 400, Stop.COVERED),
        (0.8, 0.001, 400, Stop.COVERED),
        (0.3, 0.2, 400, Stop.COVERED),
        (0.99, 0.05, 9, Stop.FULL),
    ],
)
def test_matrix_generation_matches_table_1(rng, p, alpha, most, stop):
    rows, stream = rng.uniform(0.1, 0.3, (12, 2)), rng.random((20_000, 4))
    selves, points = naive.windows(rows.tolist(), 2), side_by_side(rows, 2)
    radius_of = partial(naive.ball_radius, selves=selves, self_radius=0.1)
    expected = naive.generate(as_matrices(stream, 2), radius_of, naive.matrix_distance, p, alpha, most)

    given = {"self_radius": 0.1, "coverage": p, "significance": alpha, "max_detectors": most}
    rings, generation = fit(points, 2, Candidates(stream, points[0]), algorithm="matrix", **given)
    assert as_matrices(rings.centres, 2) == [centre for centre, _ in expected]
    edges = [naive.ring(centre, selves) for centre, _ in expected]
    np.testing.assert_allclose(np.c_[rings.inner, rings.outer], edges, atol=1e-7)
    assert generation.stop is stop


@pytest.mark.parametrize("stop", ["test", "naive"])
@pytest.mark.parametrize("rule", RULES)
def test_v_detector_generation_matches_one_candidate_at_a_time(rng, rule, stop):
    points, stream = RING[:30], rng.random((20_000, 2))
    radius_of = partial(
        naive.sphere_radius, selves=points.tolist(), self_radius=0.05, rule=rule, fixed_radius=0.08
    )
    expected = naive.generate(stream.tolist(), radius_of, math.dist, 0.9, 0.05, 400, stop)

    given = {"radius_rule": rule, "detector_radius": 0.08, "stop": stop, "coverage": 0.9}
    spheres, _ = fit(points, 2, Candidates(stream, points[0]), algorithm="v-detector", **given)
    assert spheres.centres.tolist() == [centre for centre, _ in expected]
    np.testing.assert_allclose(spheres.radii, [radius for _, radius in expected], atol=1e-7)


def test_matrix_verdict_is_outside_any_ring(rng):
    rows, later = rng.uniform(10, 20, (40, 2)), rng.uniform(9, 21, (150, 2))
    train(save("self.csv", rows), "--algorithm", "matrix", "--window", 3, "--max-detectors", 10)
    low, extent = rows.min(axis=0), np.ptp(rows, axis=0)
    selves, tested = (naive.windows(((each - low) / extent).tolist(), 3) for each in (rows, later))
    centres = as_matrices(load_model("m.npz").detectors.centres, 2)
    rings = [naive.ring(centre, selves) for centre in centres]
    expected = [
        "anomaly" if naive.is_outside_a_ring(window, centres, rings) else "normal" for window in tested
    ]
    assert detect(save("later.csv", later)).column("anomaly_status") == ["warm-up"] * 2 + expected
    assert set(expected) == {"anomaly", "normal"}


@pytest.mark.parametrize("rule", RULES)
def test_v_detector_verdict_is_inside_any_sphere_or_beyond_the_cube(rng, rule):
    later = rng.uniform(-0.5, 1.5, (400, 2))
    train(save("self.csv", RING[:100]), "--algorithm", "v-detector", "--scale", "none", "--radius-rule", rule)
    spheres = load_model("m.npz").detectors
    expected = [
        naive.is_inside_a_sphere(x, spheres.centres.tolist(), spheres.radii)
        or min(x) < -0.05
        or max(x) > 1.05
        for x in later.tolist()
    ]
    assert [
        word == "anomaly" for word in detect(save("later.csv", later)).column("anomaly_status")
    ] == expected
    assert set(expected) == {True, False}


@pytest.mark.parametrize("choice, count", [("shells", 30), ("centroids", 30), ("all", 200)])
def test_positive_selection_keeps_self_rows_and_radii_give_levels(rng, choice, count):
    rows, later, radii = RING[:200], rng.random((300, 2)), (0.05, 0.1, 0.2)
    flags = ["--scale", "none", "--representatives", choice, "--max-detectors", 30, "--radii", "0.05,0.1,0.2"]
    assert train(save("self.csv", rows), *flags)["detectors"] == count
    kept = load_model("m.npz").detectors.centres.tolist()
    assert all(row in rows.tolist() for row in kept)

    found = detect(save("later.csv", later))
    levels = [naive.level(point, kept, radii) for point in later.tolist()]
    assert found.column("anomaly_level") == levels
    assert found.column("anomaly_status") == ["anomaly" if level else "normal" for level in levels]
    assert set(levels) == {"", "low", "medium", "high"}
    distances = [naive.nearest_distance(point, kept) for point in later.tolist()]
    np.testing.assert_allclose(np.array(found.column("anomaly_score"), float), distances, rtol=1e-4)


@pytest.mark.parametrize("d, r", [(None, None), (0.03, None), (None, 2), (0.05, 1), (0.002, 3)])
def test_shells_match_the_naive_choice(d, r):
    points = RING[:150]
    centres, _ = k_means(points, 4, np.random.default_rng(0), rounds=100)
    given = {"clusters": 4, "max_detectors": 40, "shell_spacing": d, "shell_rows": r}
    spheres, _ = fit(points, 2, np.random.default_rng(0), **given)
    assert spheres.centres.tolist() == naive.from_shells(points.tolist(), centres.tolist(), 40, d, r)


def test_shell_settings_come_from_flags_yaml_and_sweeps():
    # One shell holds a whole cluster, so k clusters give k × r rows.
    config = write("c.yaml", "shell-spacing: 9\nclusters: 4\n")
    assert train(save("self.csv", RING[:200]), "--config", config, "--shell-rows", 3)["detectors"] == 12
    swept = experiment("clustering-shells", "--repeats", 1, "--sweep", "shell-spacing=9")
    assert swept["detectors"].to_list() == [10, 20, 40]
    assert "above 0" in run("train", "self.csv", "-o", "m.npz", "--shell-spacing", 0, status=2).err


@pytest.mark.parametrize("choice", ["shells", "centroids"])
def test_repeated_rows_give_one_representative_each(rng, choice):
    spheres, _ = fit(np.tile(RING[:4], (25, 1)), 2, rng, representatives=choice)
    assert sorted(spheres.centres.tolist()) == sorted(RING[:4].tolist())


@pytest.mark.parametrize(
    "flags",
    [
        "--algorithm matrix",
        "--algorithm matrix --window 4 --self-radius 0",
        "--algorithm matrix --distance euclidean",
        "--algorithm v-detector --self-radius 0",
        "--algorithm v-detector --radius-rule boundary-aware",
        "--algorithm v-detector --radius-rule fixed",
    ],
)
def test_no_training_row_or_window_alarms(flags):
    # With no self radius, or none subtracted, each detector's edge runs through a training row.
    IRIS.filter(species="versicolor").drop("species").write_csv("self.csv")
    window = train("self.csv", "--max-detectors", 100, *flags.split())["window"]
    assert detect("self.csv").column("anomaly_status") == ["warm-up"] * (window - 1) + ["normal"] * (
        51 - window
    )


@pytest.mark.parametrize(
    "flags, setting",
    [
        ("--algorithm matrix --self-radius 5", "--self-radius"),
        ("--algorithm v-detector --self-radius 5", "--self-radius"),
        (
            "--algorithm v-detector --preset paper --radius-rule fixed --detector-radius 5",
            "--detector-radius",
        ),
    ],
)
def test_no_room_for_a_detector_names_the_setting(flags, setting):
    refusal = run("train", save("self.csv", RING[:20]), "-o", "m.npz", "--jobs", 1, *flags.split(), status=2)
    assert setting in refusal.err and len(refusal.err.splitlines()) == 1


def test_train_says_why_generation_stopped():
    data = save("self.csv", RING[:100])
    short = train(data, "--algorithm", "v-detector", "--max-detectors", 5)
    full = train(data, "--algorithm", "v-detector", "--scale", "none", "--coverage", 0.8)
    assert short["detectors"] == 5 and "--max-detectors" in short["stop"]
    assert full["stop"] == "coverage reached" and full["coverage"] > 0.8


@pytest.mark.parametrize("algorithm", ["v-detector", "matrix"])
def test_detectors_cover_the_share_of_non_self_that_was_asked(rng, algorithm):
    points = RING[:200] if algorithm == "v-detector" else side_by_side(rng.uniform(0.1, 0.3, (30, 2)), 2)
    distance = cdist if algorithm == "v-detector" else partial(relative, columns=2)
    probes = rng.random((4_000, points.shape[1]))
    non_self = probes[distance(probes, points).min(axis=1) > 0.05]
    true, estimated = [], []
    for seed in range(40):
        found, generation = fit(points, 2, np.random.default_rng(seed), algorithm=algorithm, coverage=0.9)
        assert generation.stop is Stop.COVERED
        radii = found.radii if algorithm == "v-detector" else found.inner - 0.05
        true.append((distance(non_self, found.centres) <= radii).any(axis=1).mean())
        estimated.append(generation.coverage)
    # At a significance of 0.05, one run in twenty may fall short.
    assert np.mean(np.array(true) < 0.9) <= 0.05
    assert np.mean(estimated) == pytest.approx(np.mean(true), abs=0.03)


def test_the_iris_figures_that_reproduce():
    results = experiment("matrix-tables-2-3", "--repeats", 10)
    whole = {(row["method"], row["self"]): row for row in results.filter(train_share=1).to_dicts()}
    assert all(row["false_alarm_rate"] == 0 for row in whole.values()) and len(whole) == 9
    # Each species has the detection rate and the detector count as printed.
    for species, rate, count in [("setosa", 0.9999, 8.5), ("virginica", 0.914, 130)]:
        assert whole["matrix", species]["detection_rate"] >= rate - 0.005
        assert whole["matrix", species]["detectors"] == pytest.approx(count, rel=0.25)
    for species, rate, count in [
        ("setosa", 0.9998, 20),
        ("versicolor", 0.8595, 153),
        ("virginica", 0.8187, 218),
    ]:
        assert whole["v-detector-naive", species]["detection_rate"] == pytest.approx(rate, abs=0.1)
        assert whole["v-detector-naive", species]["detectors"] == pytest.approx(count, rel=0.3)
    for species in ("versicolor", "virginica"):
        assert whole["matrix", species]["detectors_std"] < whole["v-detector-naive", species]["detectors_std"]
    # Even one ring alarms on 2 in 25 new windows, where the paper prints at most 0.02%.
    assert results.filter(method="matrix", train_share=0.5)["false_alarm_rate"].min() > 0.08


def test_figure_4_more_detectors_for_a_larger_radius_or_coverage():
    results = experiment("matrix-figure-4", "--repeats", 5, "--sweep", "self-radius=0.01,0.2")
    low_small, low_large, high_small, high_large = results["detectors"]
    assert low_small < low_large < high_large and low_small < high_small < high_large


def test_ring_curve_falls_with_the_radius_to_almost_no_false_alarms():
    results = experiment("clustering-ring", "--repeats", 2, "--sweep", "self-radius=0.02,0.04,0.06")
    shells = results.filter(method="shells")
    assert shells["detectors"].to_list() == [80] * 3
    assert (np.diff(shells["detection_rate"]) < 0).all() and (np.diff(shells["false_alarm_rate"]) < 0).all()
    assert shells["false_alarm_rate"][-1] < 0.01 and shells["detection_rate"][-1] > 0.8


@pytest.mark.parametrize(
    "name, sweep", [("matrix-figure-2", "self-radius=0.1"), ("matrix-figure-3", "coverage=0.5")]
)
def test_figures_2_and_3_test_20_normal_and_98_anomalous_windows(name, sweep):
    for row in experiment(name, "--repeats", 1, "--sweep", sweep).to_dicts():
        found, false = 98 * row["detection_rate"], 20 * row["false_alarm_rate"]
        assert (found, false) == pytest.approx((round(found), round(false)))
        assert row["precision"] == pytest.approx(found / (found + false))


def test_the_biomed_experiment_takes_the_users_file(rng):
    values = np.vstack([rng.normal(50, 1, (134, 4)), rng.normal(60, 1, (75, 4))])
    values[3, 2] = np.nan
    frame = pl.DataFrame(values, ["ck", "h", "pk", "ld"], nan_to_null=True)
    frame.with_columns(pl.Series("class", ["normal"] * 134 + ["carrier"] * 75)).write_csv("biomed.csv")
    results = experiment("clustering-biomed", "biomed.csv", "--repeats", 1, "--sweep", "self-radius=0.1")
    assert results.filter(method="shells").select("detectors", "detection_rate").rows() == [(40, 1), (40, 1)]
