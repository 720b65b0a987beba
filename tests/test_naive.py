"""The fast numeric code against slow, obvious versions."""

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.stats import norm, rankdata
from sklearn.cluster import KMeans
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.neighbors import kneighbors_graph

from immuno_cli.algorithms.protocol import SelfSet
from immuno_cli.algorithms.ranks import RankScale
from immuno_cli.algorithms.shaped import SmallRepertoires
from immuno_cli.jobs.quality import quality
from immuno_cli.model.expectation import Expectation
from immuno_cli.model.features import Summaries
from immuno_cli.model.folds import calibration_folds as folds
from immuno_cli.model.recipe import Recipe
from immuno_cli.model.track import follow
from immuno_cli.numeric.arrays import medians, quantiles
from immuno_cli.numeric.clusters import k_means, neighbourhoods, strangeness
from immuno_cli.numeric.covariance import Covariance
from immuno_cli.numeric.distances import nearest
from immuno_cli.settings import resolve


@pytest.fixture
def points(rng):
    return rng.normal(size=(400, 4)) @ rng.normal(size=(4, 4))


def dense(covariance):
    outside = np.eye(len(covariance.axes)) - covariance.axes @ covariance.axes.T
    return covariance.axes @ np.diag(covariance.variances) @ covariance.axes.T + covariance.rest * outside


def whitened(covariance, rows):
    return rows @ fractional_matrix_power(dense(covariance), -0.5).real


def self_set(points):
    return SelfSet(points[:300], points.shape[1], False, strangeness(points[:300], np.random.default_rng(1)))


def trusted(points):
    """The training rows that negative selection keeps."""
    return points[:300][~self_set(points).doubtful()]


def fitted(algorithm, points):
    rng = np.random.default_rng(1)
    recipe = Recipe.of(resolve({"algorithm": algorithm, "max_detectors": 60}))
    return recipe.place_detectors(self_set(points), rng)[0]


def test_nearest_finds_the_nearest_far_from_the_origin(points):
    winners, squares = nearest(points[:350] + 1e6, points[350:] + 1e6)
    np.testing.assert_array_equal(winners, cdist(points[:350], points[350:]).argmin(axis=1))
    np.testing.assert_allclose(np.sqrt(squares), cdist(points[:350], points[350:]).min(axis=1), atol=1e-8)


def test_covariance_is_the_sample_covariance_plus_its_floor(points):
    covariance = Covariance.fit(points, floor=0.1)
    matrix = points.T @ points / len(points) + 0.1 * np.eye(4)
    np.testing.assert_allclose(dense(covariance), matrix)
    np.testing.assert_allclose(covariance.solve(points), points @ np.linalg.inv(matrix))
    assert np.trace(dense(Covariance.fit(points, floor=0.1, rank=2))) == pytest.approx(np.trace(matrix))


@pytest.mark.parametrize("width", [4, 40])
def test_shaped_detectors(points, width, rng):
    points = np.column_stack([points, rng.normal(size=(400, width - 4))])
    found = fitted("clustered", points)
    spheres = found.spheres
    ranked = found.ranks.apply(points[300:])
    by_spheres = (cdist(ranked, spheres.centres, "sqeuclidean") + spheres.handicaps).min(axis=1)
    by_ellipsoids = [best_misfits(one, points[300:]) for one in (found.lenient, found.strict)]
    np.testing.assert_allclose(found.score(points[300:]).T ** 2, [by_spheres, *by_ellipsoids], rtol=1e-4)


def test_small_repertoires(points):
    centres = points[:24].reshape(8, 3, -1)
    expected = np.mean([cdist(points[300:], centres[:, one]).min(axis=1) for one in range(3)], axis=0)
    np.testing.assert_allclose(SmallRepertoires(centres).score(points[300:])[:, 0], expected)


def test_k_means_ends_where_scikit_learn_would_stay(points, rng):
    centres, labels = k_means(points, 7, rng, rounds=100)
    again = KMeans(len(centres), init=centres, n_init=1).fit(points)
    assert (again.labels_ == labels).all() and np.allclose(again.cluster_centers_, centres)


def test_neighbourhoods_are_the_components_of_mutual_neighbours(points):
    links = kneighbors_graph(points, 3)
    expected, found = (
        connected_components(links.multiply(links.T), directed=False)[1],
        neighbourhoods(points, 3),
    )
    assert len(set(found)) > 5 and ((found[:, None] == found) == (expected[:, None] == expected)).all()


def test_areas_under_the_curves_are_scikit_learns(rng):
    anomalous, scores = rng.random(500) < 0.2, rng.normal(size=500).round(1)
    found = quality(anomalous, scores > 1, scores + anomalous)
    assert found["roc_auc"] == pytest.approx(roc_auc_score(anomalous, scores + anomalous))
    assert found["average_precision"] == pytest.approx(average_precision_score(anomalous, scores + anomalous))


def best_misfits(ellipsoids, points):
    shapes = list(
        zip(ellipsoids.centres, ellipsoids.axes, ellipsoids.rests, ellipsoids.penalties, strict=True)
    )
    return [
        min(
            (((point - centre) ** 2).sum() / rest - ((axes @ (point - centre)) ** 2).sum() + 5) * penalty
            for centre, axes, rest, penalty in shapes
        )
        for point in whitened(ellipsoids.metric, points)
    ]


def test_the_rank_table_gives_normal_quantiles_of_the_ranks(rng):
    rows = np.column_stack([rng.lognormal(size=2000), rng.normal(size=2000)])
    ranks = RankScale.fit(rows)
    expected = norm.ppf((rankdata(rows, axis=0) - 0.5) / len(rows)) + rows * ranks.slopes
    assert np.quantile(np.abs(ranks.apply(rows) - expected), 0.99) < 0.05


def test_non_self_spheres(points):
    found = fitted("v-detector", points)
    own, others = whitened(found.metric, trusted(points)), whitened(found.metric, 2 * points[300:])
    np.testing.assert_allclose(found.radii, cdist(found.centres, own).min(axis=1), rtol=1e-4)
    depth = ((found.radii**2 - cdist(others, found.centres) ** 2) / (2 * found.radii)).max(axis=1)
    expected = 3 * np.maximum(depth, 0) + np.linalg.norm(others - own.mean(axis=0), axis=1)
    assert (depth > 0).any()
    np.testing.assert_allclose(found.score(2 * points[300:])[:, 0], expected, atol=1e-4)


def test_voting_rings(points):
    found = fitted("matrix", points)
    own, others = (
        cdist(whitened(found.metric, rows), found.centres) for rows in (trusted(points), 2 * points[300:])
    )
    inner, outer = own.min(axis=0), own.max(axis=0)
    expected = ((others - outer) / (outer - inner)).mean(axis=1) + ((inner - others) / (outer - inner)).max(
        axis=1
    ).clip(0)
    np.testing.assert_allclose(found.score(2 * points[300:])[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize("length", [2, 7, 10, 16])
def test_window_summaries(points, length):
    track = follow(points, np.zeros(400, bool), True)
    summaries = Summaries.fit(points, track, np.arange(length - 1, 400), length)
    rows = whitened(summaries.relations, points)
    windows = [rows[end - length : end] for end in range(length, 401)]
    expected = summaries.scaling.apply(np.array([np.r_[w.mean(axis=0), w.std(axis=0)] for w in windows]))
    np.testing.assert_allclose(
        summaries.apply(points, track)[length - 1 :], expected * summaries.weights, atol=5e-3
    )


def test_filling_is_the_conditional_mean(points, rng):
    expectation = Expectation.fit(points[:150], rng)
    matrix, rows = dense(expectation.within), points[150:200].copy()
    rows[:, :2] = np.nan
    shown = expectation.scaling.apply(points[150:200])[:, 2:] - expectation.centres[0, 2:]
    expected = expectation.centres[0, :2] + shown @ np.linalg.solve(matrix[2:, 2:], matrix[2:, :2])
    np.testing.assert_allclose(expectation.scaling.apply(expectation.fill(rows))[:, :2], expected, atol=1e-8)


def test_track_matches_a_row_by_row_count(rng):
    values, breaks = rng.choice([1.0, 2.0, np.nan], (300, 1)), rng.random(300) < 0.05
    first = follow(values[:111], breaks[:111], True)
    track = first.then(follow(values[111:], breaks[111:], True, first))
    last, age, repeats, absences = np.nan, 0, 0, 0
    for row, (value,) in enumerate(values):
        last, age = (np.nan, 1) if breaks[row] else (last, age + 1)
        repeats, absences = (repeats + 1) * (value == last), (absences + 1) * np.isnan(value)
        found = [track.previous[row, 0], track.age[row], track.repeats[row, 0], track.absences[row, 0]]
        np.testing.assert_array_equal(found, [last, age, repeats, absences])
        last = last if np.isnan(value) else value


@pytest.mark.parametrize("window", [1, 10])
def test_folds_hold_out_each_row_once_and_share_no_window(window, rng):
    pairs = folds(np.arange(200), window, window > 1, rng)
    assert sorted(np.concatenate([held for _, held in pairs])) == list(range(200))
    assert all(np.abs(learned[:, None] - held).min() >= window for learned, held in pairs)


@pytest.mark.parametrize("count", [1, 2, 5, 8, 30])
def test_medians_pass_over_nan(count, rng):
    values = np.where(rng.random((count, 40, 3)) < 0.3, np.nan, rng.normal(size=(count, 40, 3)))
    np.testing.assert_allclose(
        medians(values), np.ma.median(np.ma.masked_invalid(values), axis=0).filled(np.nan)
    )


@pytest.mark.parametrize("rows", [40, 120, 500])
def test_the_main_axes_of_wide_rows_are_those_of_the_svd(rows, rng):
    residuals = rng.normal(size=(rows, 6)) * [50, 30, 20, 10, 8, 6] @ rng.normal(size=(6, 400))
    residuals += rng.normal(size=residuals.shape)
    found, (_, sizes, axes) = Covariance.fit(residuals, floor=0, rank=6), np.linalg.svd(residuals)
    np.testing.assert_allclose(found.variances, sizes[:6] ** 2 / rows, rtol=1e-4)
    np.testing.assert_allclose(np.abs(axes[:6] @ found.axes), np.eye(6), atol=1e-3)


@pytest.mark.parametrize("directions", [0, 1, 3])
def test_wide_rows_with_fewer_directions_than_axes(directions, rng):
    residuals = rng.normal(size=(350, directions)) @ rng.normal(size=(directions, 400))
    expected = residuals.T @ residuals / 350 + 0.01 * np.eye(400)
    found = Covariance.fit(residuals, floor=0.01)
    np.testing.assert_allclose(found.solve(expected), np.eye(400), atol=0.02)


@pytest.mark.parametrize("count", [1, 2, 7, 200])
def test_quantiles_and_the_spread_of_ranks(count, rng):
    values = rng.lognormal(size=(count, 3)).round(1)
    np.testing.assert_allclose(
        quantiles(values, 0, 0.1, 0.75, 1), np.quantile(values, [0, 0.1, 0.75, 1], axis=0)
    )
    ranks = RankScale.fit(values)
    for sizes, spread in zip(np.abs(values - ranks.medians).T, ranks.spreads, strict=True):
        assert spread == (np.quantile(sizes[sizes > 0], 0.5, method="higher") if sizes.any() else 1)
