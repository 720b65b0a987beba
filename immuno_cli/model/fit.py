"""From encoded normal rows to a calibrated model."""

import hashlib
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from immuno_cli import limits
from immuno_cli.algorithms import AnyRepertoire
from immuno_cli.algorithms.protocol import Generation, SelfSet
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import Schema
from immuno_cli.errors import ImmunoError, counted
from immuno_cli.model.calibration import Blend, Calibration
from immuno_cli.model.cuts import RateCut
from immuno_cli.model.excursions import Excursions
from immuno_cli.model.expectation import Expectation
from immuno_cli.model.features import Features
from immuno_cli.model.filling import Filler
from immuno_cli.model.folds import FOLDS, Pair, calibration_folds, series_folds, table_folds
from immuno_cli.model.guards import Guards, Readings, turning_down
from immuno_cli.model.hindsight import Hindsight
from immuno_cli.model.indifference import Indifference
from immuno_cli.model.model import Folds, Model
from immuno_cli.model.normals import NormalSample
from immuno_cli.model.norms import Norms
from immuno_cli.model.preparation import Prepared, prepare
from immuno_cli.model.recipe import Recipe
from immuno_cli.model.relations import Relations
from immuno_cli.model.screening import Screening, far_cells, lasting_highs, screen, within_categories
from immuno_cli.model.signals import sources
from immuno_cli.model.tolerance import Tolerance
from immuno_cli.model.track import Track, follow
from immuno_cli.model.window_choice import WindowChoice, choose_window
from immuno_cli.numeric.arrays import Floats, Ints, Mask, Rng, at_most

_MOST_HELD_OUT, _MOST_FOR_METRIC = 50_000, 10_000
_ONE_FOLD_ROWS = 5_000
_MOST_MODE_DETECTORS = 300
# A rare mode scores like the strangest 5% of normal rows: normal at usual rates, yet ranked as unusual.
_MODE_RATE = 0.05
_MOST_UNVETTED = 4_000
# The share of held-out rows that may trip one guard, by whether they are vetted.
_MAY_TRIP = {True: 0.002, False: 0.02}
# In a scan, a row with this score from a guard is a fault, and has no say in the threshold.
_GROSS = 4


@dataclass(frozen=True)
class Fitted:
    """A model, and what was decided on the way to it."""

    model: Model
    window: WindowChoice
    generation: Generation
    prepared: Prepared
    screening: Screening | None


@dataclass(frozen=True)
class _Fold:
    """What was learned from some rows, and what it says of others."""

    features: Features
    detectors: AnyRepertoire
    guards: Guards
    generation: Generation
    views: Floats
    readings: Readings
    points: Floats


def fit_model(rows: Rows, schema: Schema, recipe: Recipe, jobs: int = 1) -> Fitted:
    with _one_thread(), warnings.catch_warnings():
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
        model, generation, screening = _fit(track, ends, prepared, schema, recipe, jobs)
    return Fitted(model, window, generation, prepared, screening)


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
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def _one_thread() -> Iterator[None]:
    """Folds use the cores. Threads within one would crowd them, and make sums depend on their number."""
    with _thread_pools().limit(limits=1):
        yield


def _fit(
    track: Track, rows: Ints, prepared: Prepared, schema: Schema, recipe: Recipe, jobs: int
) -> tuple[Model, Generation, Screening | None]:
    rng, by_rows = np.random.default_rng(recipe.seed), recipe.guards and recipe.window_rows == 1
    indifference = Indifference.of(recipe.direction, recipe.tolerance, schema)
    filler = Filler.fit(track, schema, rng, warps=by_rows)
    inputs = filler.complete(track, schema)
    screening, strangeness = None, np.zeros(len(track))
    if recipe.cleans:
        all_points = Features.fit(track, inputs, rows, schema, recipe).points(inputs, track)[rows]
        screening = screen(all_points, rows, track.ordered, rng)
        strangeness[rows] = within_categories(
            screening.strangeness, track.values[rows][:, schema.categorical]
        )
        # Left in, a mode would score high when held out, and raise the threshold for everything else.
        rows = np.setdiff1d(rows, np.concatenate([screening.faults, *screening.modes]))

    def learn(fold: int, learned: Ints, held: Ints) -> _Fold:
        with _one_thread():
            own_rng = np.random.default_rng([recipe.seed, fold])
            features = Features.fit(track, inputs, learned, schema, recipe)
            points = features.points(inputs, track)
            shaping = learned if recipe.vetted else at_most(_MOST_UNVETTED, learned, own_rng)
            self_set = SelfSet(
                points[shaping],
                inputs.shape[1],
                features.summarised,
                strangeness[shaping],
                recipe.vetted,
                np.resize(schema.categorical[schema.sources], points.shape[1]),
            )
            detectors, generation = recipe.place_detectors(self_set, own_rng)
            assert isinstance(detectors, AnyRepertoire)
            guards = Guards.off(track, learned, schema.categorical)
            if recipe.guards:
                relations = (
                    Relations.fit(
                        track.values[learned], inputs[learned], schema, own_rng, always=not recipe.vetted
                    )
                    if by_rows
                    else None
                )
                guards = Guards.fit(track, learned, schema.categorical, relations)
            views, readings = detectors.score(points[held]), guards.read(track, schema, held)
            return _Fold(
                features, detectors, guards, generation, views, readings, points[held].astype(np.float32)
            )

    pairs = _pairs(rows, track, recipe, rng)
    held_rows = np.concatenate([rows[:0], *(held for _, held in pairs)])
    # A scan has no use for detectors that have learned all rows.
    tasks = [(rows, held_rows)] * recipe.vetted + pairs
    with ThreadPoolExecutor(jobs) as pool:
        learned = list(pool.map(learn, range(len(tasks)), *zip(*tasks, strict=True)))
    final, held_out = learned[0], learned[recipe.vetted :]
    factors, blend, scores, normal = _calibrate(final, held_out, recipe, track.ordered)
    guards = final.guards.turned_down(factors)
    calibration, norms = Calibration.of(scores[normal]), None
    excursions: Excursions | Hindsight | None = None
    if recipe.calibrated:
        norms = Norms.fit(track, rows, prepared.readings, schema.categorical, prepared.step)
        order, alone = np.argsort(held_rows), len(schema.columns) == len(norms.columns) == 1
        all_scores = np.interp(np.arange(len(track)), held_rows[order], scores[order])
        shown = sources(norms, prepared.all_values, prepared.readings, all_scores)
        if recipe.vetted:
            excursions = Excursions.fit(shown[:, rows], norms, alone)
        else:
            excursions = Hindsight.fit(shown, norms, alone, sound=np.setdiff1d(rows, held_rows[~normal]))

    points = final.features.points(inputs, track)
    normals = None
    if recipe.vetted and len(held_rows) > 1:
        # Summaries are whitened, which flatters the rows that were learned. The folds' are of unseen rows.
        unseen = np.vstack([fold.points for fold in (held_out if final.features.summarised else [final])])
        normals = NormalSample.of(track.values, schema.categorical, held_rows, unseen, scores)
    tolerance = Tolerance.none(points[at_most(_MOST_FOR_METRIC, rows, rng)], final.features.summarised)
    # To a scan, a rare mode is among the things to be found.
    modes = screening.modes if screening and recipe.vetted else ()
    for mode in (at_most(_MOST_MODE_DETECTORS, mode, rng) for mode in modes):
        assert isinstance(recipe.cut, RateCut)
        guards = guards.knowing(track.values[mode])
        ceiling = calibration.threshold(max(_MODE_RATE, 2 * recipe.cut.rate))
        tolerance = tolerance.adding(
            points[mode], guards.read(track, schema, mode).scores(len(mode)), ceiling, one_group=True
        )

    traits = repr((schema.names, schema.time_column, recipe.window, recipe.options)).encode()
    model = Model(
        id=hashlib.sha256(
            traits + calibration.held_out.tobytes() + final.features.scaling.centre.tobytes()
        ).hexdigest(),
        schema=schema,
        ordered=track.ordered,
        gap_limit=prepared.gap_limit,
        filler=filler,
        features=final.features,
        detectors=final.detectors,
        guards=guards,
        calibration=calibration,
        cut=recipe.cut,
        tolerance=tolerance,
        blend=blend,
        rates=prepared.rates,
        rhythm=prepared.rhythm,
        indifference=indifference,
        outage_limit=prepared.outage_limit,
        norms=norms,
        excursions=excursions,
        normals=normals,
        window_expectation=Expectation.fit(points[rows], rng) if recipe.window_rows > 1 else None,
    )
    if not recipe.vetted:
        folds = (
            replace(
                model,
                features=fold.features,
                detectors=fold.detectors,
                guards=fold.guards.turned_down(factors),
            )
            for fold in held_out
        )
        model = replace(model, folds=Folds(tuple(folds), len(track) if track.ordered else None))
    return model, final.generation, screening


def _pairs(rows: Ints, track: Track, recipe: Recipe, rng: Rng) -> list[Pair]:
    if recipe.vetted:
        pairs = calibration_folds(rows, recipe.window_rows, track.ordered, rng) if recipe.holds_out else []
    else:
        pairs = (
            series_folds(rows, len(track), recipe.window_rows)
            if track.ordered
            else table_folds(rows, track.values)
        )
        if not all(len(learned) for learned, _ in pairs):
            raise ImmunoError(f"{counted(len(rows), 'usable row')} are too few to judge each by the others")
    pairs = [
        (learned, at_most(_MOST_HELD_OUT // len(pairs), held, rng)) for learned, held in pairs if len(learned)
    ]
    # A fixed cut needs no threshold, and one large fold gives p-values enough.
    return pairs[-1:] if recipe.vetted and not recipe.calibrated and len(rows) >= _ONE_FOLD_ROWS else pairs


def _calibrate(
    final: _Fold, held_out: list[_Fold], recipe: Recipe, ordered: bool
) -> tuple[Floats | float, Blend | None, Floats, Mask]:
    """What the held-out rows set: factors for the guards and the blend.

    Then their scores, and which are normal.
    """
    views = np.vstack([final.views[:0], *(fold.views for fold in held_out)])
    # A value that training holds many times must not alarm because the final detectors score it a shade
    # higher than the folds' did.
    own, count = final.views if recipe.vetted else views, len(views)
    if not recipe.calibrated:
        return 1.0, None, np.maximum(views, own)[:, 0], np.ones(count, bool)
    readings = Readings.joined([(fold.readings, len(fold.views)) for fold in held_out])
    factors = turning_down(readings, count, len(final.guards.low), int(count * _MAY_TRIP[recipe.vetted]))
    by_guards = readings.scaled(factors).scores(count).max(axis=0)
    normal = (by_guards < _GROSS) | recipe.vetted
    if not recipe.vetted:
        rough = Blend.fit(views, views).score(views)
        normal &= ~(
            lasting_highs(rough, recipe.window_rows)
            if ordered
            else far_cells(rough[:, None], series=False)[:, 0] & (rough > 0)
        )
    blend = Blend.fit(views[normal], own[normal])
    return factors, blend, np.maximum.reduce([blend.score(views), blend.score(own), by_guards]), normal
