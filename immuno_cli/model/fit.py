"""From encoded normal rows to a calibrated model."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from immuno_cli import limits
from immuno_cli.algorithms import AnyRepertoire
from immuno_cli.algorithms.protocol import Generation, SelfSet
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import Schema
from immuno_cli.errors import ImmunoError, counted
from immuno_cli.model.calibration import FOLDS, Blend, Calibration, folds
from immuno_cli.model.cuts import RateCut
from immuno_cli.model.expectation import Expectation
from immuno_cli.model.features import Features
from immuno_cli.model.filling import Filler
from immuno_cli.model.gaps import find_breaks, gap_limit
from immuno_cli.model.guards import Guards, Readings, turning_down
from immuno_cli.model.model import Model
from immuno_cli.model.rare_modes import rare_modes
from immuno_cli.model.recipe import Recipe
from immuno_cli.model.tolerance import Tolerance
from immuno_cli.model.track import Track, follow
from immuno_cli.model.window_choice import WindowChoice, choose_window
from immuno_cli.numeric.arrays import Floats, Ints, Mask, Rng, at_most
from immuno_cli.numeric.scaling import wild_cells

_MOST_HELD_OUT_EACH = 10_000
_ONE_FOLD_ROWS = 5_000
_MOST_MODE_DETECTORS = 300
# A rare mode scores like the strangest 5% of normal rows: normal at usual rates, yet ranked as unusual.
_MODE_RATE = 0.05
# Sums of squares of anything larger would overflow.
LARGEST = 1e150


@dataclass(frozen=True)
class Fitted:
    """A model, and what was decided on the way to it."""

    model: Model
    window: WindowChoice
    generation: Generation
    mode_rows: tuple[int, ...]
    # The cells that were left out for lying far from all others.
    unlearned: Mask


@dataclass(frozen=True)
class _Fold:
    """What was learned from some rows, and what it says of others."""

    features: Features
    detectors: AnyRepertoire
    guards: Guards
    generation: Generation
    views: Floats
    readings: Readings


def fit_model(rows: Rows, schema: Schema, recipe: Recipe, jobs: int = 1) -> Fitted:
    unlearned, limit = _unusable(rows.values, schema, recipe), gap_limit(rows)
    rows = replace(rows, values=np.where(unlearned, np.nan, rows.values), breaks=find_breaks(rows, limit))
    window, timed = choose_window(rows, schema, recipe), schema.time_column is not None
    # Without a time column or a chosen window, rows are neighbours by chance, and no break means anything.
    breaks = rows.breaks & (timed or recipe.window is not None)
    track, recipe = follow(rows.values, breaks, timed or window.rows > 1), replace(recipe, window=window.rows)
    ends = np.flatnonzero((track.age >= window.rows) & ~np.isnan(rows.values).all(axis=1))
    _check_size(len(ends), len(rows), len(schema.sources), recipe)
    with _one_thread(), warnings.catch_warnings():
        # Columns that are empty within a fold, and clusters that merge, are expected and handled.
        warnings.simplefilter("ignore")
        model, generation, mode_rows = _fit(track, ends, schema, recipe, jobs)
    return Fitted(replace(model, gap_limit=limit), window, generation, mode_rows, unlearned)


def _unusable(values: Floats, schema: Schema, recipe: Recipe) -> Mask:
    huge = np.abs(values) > LARGEST
    if not recipe.cleans:
        return huge
    return huge | wild_cells(np.where(huge, np.nan, values)) & ~schema.categorical


def least_rows(window: int) -> int:
    return FOLDS + 4 * (window - 1)


def _check_size(windows: int, rows: int, inputs: int, recipe: Recipe) -> None:
    window = recipe.window_rows
    if windows + window - 1 < least_rows(window):
        hint = f" in a row for a window of {window}; give more, or a smaller --window" if window > 1 else ""
        raise ImmunoError(
            f"{counted(rows, 'row')} to learn from, and at least {least_rows(window)} are needed{hint}"
        )
    features = inputs * (min(window, 2) if recipe.summarises else window)
    if features > limits.FEATURES:
        raise ImmunoError(f"columns and window make {features:,} features; the limit is {limits.FEATURES:,}")
    if max(recipe.options.max_detectors, 0 if recipe.samples else rows) * features * 8 > limits.MODEL_BYTES:
        raise ImmunoError(
            f"{features:,} features with so many detectors or rows pass the limit of "
            f"{limits.MODEL_BYTES >> 20} MiB; lower --max-detectors or --window"
        )


@cache
def _thread_pools() -> Any:
    import sklearn.cluster  # noqa: F401  (loads the libraries whose threads are to be limited)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def _one_thread() -> Iterator[None]:
    """Folds use the cores. Threads within one would crowd them, and make sums depend on their number."""
    with _thread_pools().limit(limits=1):
        yield


def _fit(
    track: Track, rows: Ints, schema: Schema, recipe: Recipe, jobs: int
) -> tuple[Model, Generation, tuple[int, ...]]:
    rng = np.random.default_rng(recipe.seed)
    filler = Filler.fit(track, schema, rng)
    inputs = filler.complete(track, schema)
    modes = []
    if recipe.cleans:
        all_points = Features.fit(track, inputs, rows, schema, recipe).points(inputs, track)[rows]
        modes = [rows[mode] for mode in rare_modes(all_points, rng)]
    # Left in, a mode would score high when held out, and raise the threshold for everything else.
    rows = np.setdiff1d(rows, np.concatenate([rows[:0], *modes]))

    def learn(fold: int, learned: Ints, held: Ints) -> _Fold:
        with _one_thread():
            features = Features.fit(track, inputs, learned, schema, recipe)
            points = features.points(inputs, track)
            self_set = SelfSet(points[learned], inputs.shape[1], features.summarised)
            detectors, generation = recipe.place_detectors(
                self_set, np.random.default_rng([recipe.seed, fold])
            )
            assert isinstance(detectors, AnyRepertoire)
            guards = (Guards.fit if recipe.guards else Guards.off)(track[learned], schema.categorical)
            views = detectors.score(points[held])
            return _Fold(features, detectors, guards, generation, views, guards.read(track[held]))

    pairs = _pairs(rows, track.ordered, recipe, rng)
    held_rows = np.concatenate([rows[:0], *(held for _, held in pairs)])
    final, *held_out = Parallel(jobs, backend="threading")(
        delayed(learn)(fold, *pair) for fold, pair in enumerate([(rows, held_rows), *pairs])
    )
    guards, blend, calibration = _calibrate(final, held_out, recipe)

    points = final.features.points(inputs, track)
    tolerance = Tolerance.none(at_most(_MOST_HELD_OUT_EACH, points[rows], rng), final.features.summarised)
    for mode in (at_most(_MOST_MODE_DETECTORS, mode, rng) for mode in modes):
        assert isinstance(recipe.cut, RateCut)
        guards = guards.knowing(track.values[mode])
        ceiling = calibration.threshold(max(_MODE_RATE, 2 * recipe.cut.rate))
        tolerance = tolerance.adding(points[mode], guards.scores(track[mode]), ceiling, one_group=True)

    traits = repr((schema.names, schema.time_column, recipe.window, recipe.options)).encode()
    model = Model(
        id=hashlib.sha256(
            traits + calibration.held_out.tobytes() + final.features.scaling.centre.tobytes()
        ).hexdigest(),
        schema=schema,
        ordered=track.ordered,
        gap_limit=None,
        filler=filler,
        features=final.features,
        detectors=final.detectors,
        guards=guards,
        calibration=calibration,
        cut=recipe.cut,
        tolerance=tolerance,
        blend=blend,
        window_expectation=Expectation.fit(points[rows], rng) if recipe.window_rows > 1 else None,
    )
    return model, final.generation, tuple(map(len, modes))


def _pairs(rows: Ints, ordered: bool, recipe: Recipe, rng: Rng) -> list[tuple[Ints, Ints]]:
    """For each fold, the rows to learn from and those to score."""
    pairs = folds(rows, recipe.window_rows, ordered, rng) if recipe.holds_out else []
    pairs = [(learned, at_most(_MOST_HELD_OUT_EACH, held, rng)) for learned, held in pairs if len(learned)]
    # A fixed cut needs no threshold, and one large fold gives p-values enough.
    return pairs[-1:] if not recipe.calibrated and len(rows) >= _ONE_FOLD_ROWS else pairs


def _calibrate(
    final: _Fold, held_out: list[_Fold], recipe: Recipe
) -> tuple[Guards, Blend | None, Calibration]:
    guards, views = final.guards, np.vstack([final.views[:0], *(fold.views for fold in held_out)])
    if not recipe.calibrated:
        return guards, None, Calibration.of(np.maximum(views, final.views)[:, 0])
    readings = Readings.joined([(fold.readings, len(fold.views)) for fold in held_out])
    factors, blend = turning_down(readings, len(views), len(guards.low)), Blend.fit(views, final.views)
    # A value that training holds many times must not alarm because the final detectors score it a shade
    # higher than the folds' did.
    scores = np.vstack(
        [blend.score(views), blend.score(final.views), readings.scaled(factors).scores(len(views))]
    )
    return replace(guards, weights=guards.weights * factors), blend, Calibration.of(scores.max(axis=0))
