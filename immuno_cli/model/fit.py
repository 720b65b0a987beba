"""From encoded rows to a calibrated model: the steps of training, and those of a scan."""

import warnings
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from immuno_cli import limits
from immuno_cli.algorithms.protocol import Generation
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import Schema
from immuno_cli.errors import ImmunoError, counted
from immuno_cli.model.assembly import scanning_model, trained_model
from immuno_cli.model.fold_learning import learn_folds
from immuno_cli.model.folds import FOLDS, scan_pairs, training_pairs
from immuno_cli.model.held_out import calibrate, calibrate_scan
from immuno_cli.model.indifference import Indifference
from immuno_cli.model.model import Model
from immuno_cli.model.preparation import Prepared, prepare
from immuno_cli.model.recipe import Recipe
from immuno_cli.model.screening import Screening
from immuno_cli.model.track import follow
from immuno_cli.model.training_set import TrainingSet
from immuno_cli.model.window_choice import WindowChoice, choose_window
from immuno_cli.numeric.arrays import Rng
from immuno_cli.numeric.threads import one_thread


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model, and what was decided on the way to it."""

    model: Model
    window: WindowChoice
    generation: Generation
    prepared: Prepared
    screening: Screening | None


def fit_model(rows: Rows, schema: Schema, recipe: Recipe, jobs: int = 1) -> Fitted:
    with one_thread(), warnings.catch_warnings():
        # Columns that are empty within a fold, and clusters that merge, are expected and handled.
        warnings.simplefilter("ignore")
        prepared = prepare(rows, schema, recipe)
        ready, timed = prepared.rows, schema.time_column is not None
        window = choose_window(ready, schema, recipe)
        # Without a time column or a chosen window, rows are neighbours by chance, and no break means
        # anything.
        breaks = ready.breaks & (timed or recipe.window is not None)
        track = follow(ready.values, breaks, timed or window.rows > 1, None, rows.values, prepared.readings)
        ends = np.flatnonzero((track.age >= window.rows) & ~np.isnan(ready.values).all(axis=1))
        recipe = replace(recipe, window=window.rows)
        _check_size(len(ends), len(rows), len(schema.sources), recipe)
        indifference = Indifference.of(recipe.direction, recipe.tolerance, schema)
        rng = np.random.default_rng(recipe.seed)
        training = TrainingSet.of(schema, recipe, prepared, track, ends, rng)
        fit = _fit_vetted if recipe.vetted else _fit_for_scan
        pool = ThreadPoolExecutor(jobs)
        try:
            model, generation = fit(training, indifference, rng, pool)
        finally:
            # After an error or Ctrl-C, the folds that have not begun need not.
            pool.shutdown(cancel_futures=True)
    return Fitted(model, window, generation, prepared, training.screening)


def _fit_vetted(
    training: TrainingSet, indifference: Indifference | None, rng: Rng, pool: Executor
) -> tuple[Model, Generation]:
    """The model learns all rows. The folds only show how it will score rows that it has not seen."""
    pairs = training_pairs(training.rows, training.track.ordered, training.recipe, rng)
    all_held = np.concatenate([training.rows[:0], *(held for _, held in pairs)])
    norms = pool.submit(training.norms)
    final, *folds = learn_folds(training, [(training.rows, all_held), *pairs], pool)
    held_out = calibrate(training, folds, final)
    return trained_model(
        training, final, folds, held_out, norms.result(), indifference, rng
    ), final.generation


def _fit_for_scan(
    training: TrainingSet, indifference: Indifference | None, rng: Rng, pool: Executor
) -> tuple[Model, Generation]:
    """The folds themselves judge, each the rows that it has not learned."""
    pairs = scan_pairs(training.rows, training.track, training.recipe.window_rows, rng)
    norms = pool.submit(training.norms)
    folds = learn_folds(training, pairs, pool)
    held_out = calibrate_scan(training, folds)
    return scanning_model(training, folds, held_out, norms.result(), indifference, rng), folds[0].generation


def least_rows(window: int) -> int:
    """A window for each fold, with room for the gaps between the folds."""
    return FOLDS + 4 * (window - 1)


def _check_size(windows: int, rows: int, inputs: int, recipe: Recipe) -> None:
    window = recipe.window_rows
    if windows + window - 1 < least_rows(window):
        hint = f" in a row for a window of {window}; give more, or a smaller --window" if window > 1 else ""
        if window == 1 and windows < rows:
            hint = f" with usable values; {rows - windows:,} are empty, or hold a number far from all others"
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
