"""From encoded normal rows to a calibrated model."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from immuno_cli import limits
from immuno_cli.core.algorithms.protocol import Generation
from immuno_cli.core.arrays import Floats, Ints, Mask, at_most
from immuno_cli.core.calibration import FOLDS, Blend, Calibration, folds
from immuno_cli.core.expectation import Expectation
from immuno_cli.core.filling import Filler
from immuno_cli.core.guards import Guards, Readings, turning_down
from immuno_cli.core.model import Facts, Model
from immuno_cli.core.modes import rare_modes
from immuno_cli.core.schema import Schema
from immuno_cli.core.scorer import Scorer, Space
from immuno_cli.core.tolerance import Tolerance
from immuno_cli.core.track import Track, follow
from immuno_cli.errors import ImmunoError, counted
from immuno_cli.settings import Settings

_MOST_HELD_OUT_EACH = 10_000
_ONE_FOLD_ROWS = 5_000
_MOST_MODE_DETECTORS = 300
# A rare mode scores like the strangest 5% of normal rows: normal at usual rates, yet ranked as unusual.
_MODE_RATE = 0.05


@dataclass(frozen=True)
class _Fold:
    """What was learned from some rows, and what it says of others."""

    scorer: Scorer
    generation: Generation
    views: Floats
    readings: Readings


def fit_model(
    values: Floats, breaks: Mask, schema: Schema, settings: Settings, jobs: int = 1, calibrate: bool = True
) -> Model:
    """`settings.window` must be set. Only a published verdict can do without `calibrate`."""
    window = settings.window_rows
    track = follow(values, breaks, ordered=window > 1 or schema.time_column is not None)
    rows = np.flatnonzero((track.age >= window) & ~np.isnan(values).all(axis=1))
    _check_size(len(rows), len(values), len(schema.sources), settings)
    with _one_thread(), warnings.catch_warnings():
        # Columns that are empty within a fold, and clusters that merge, are expected and handled.
        warnings.simplefilter("ignore")
        return _fit(track, rows, schema, settings, jobs, calibrate or not settings.published)


def least_rows(window: int) -> int:
    return FOLDS + 4 * (window - 1)


def _check_size(windows: int, rows: int, inputs: int, settings: Settings) -> None:
    window = settings.window_rows
    if windows + window - 1 < least_rows(window):
        hint = f" in a row for a window of {window}; give more, or a smaller --window" if window > 1 else ""
        raise ImmunoError(
            f"{counted(rows, 'row')} to learn from, and at least {least_rows(window)} are needed{hint}"
        )
    features = inputs * (window if settings.published else min(window, 2))
    if features > limits.FEATURES:
        raise ImmunoError(f"columns and window make {features:,} features; the limit is {limits.FEATURES:,}")
    if max(settings.max_detectors, rows * settings.published) * features * 8 > limits.MODEL_BYTES:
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


def _fit(track: Track, rows: Ints, schema: Schema, settings: Settings, jobs: int, calibrate: bool) -> Model:
    rng = np.random.default_rng(settings.seed)
    filler = Filler.fit(track, schema, rng)
    inputs = filler.complete(track, schema)
    modes = []
    if not settings.published:
        all_points = Space.fit(track, inputs, rows, schema, settings).points(inputs, track)[rows]
        modes = [rows[mode] for mode in rare_modes(all_points, rng)]
    # Left in, a mode would score high when held out, and raise the threshold for everything else.
    rows = np.setdiff1d(rows, np.concatenate([rows[:0], *modes]))

    def learn(fold: int, learned: Ints, held: Ints) -> _Fold:
        with _one_thread():
            fold_rng = np.random.default_rng([settings.seed, fold])
            scorer, generation = Scorer.fit(track, inputs, learned, schema, settings, fold_rng)
            views = scorer.repertoire.score(scorer.space.points(inputs, track)[held])
            return _Fold(scorer, generation, views, scorer.guards.read(track[held]))

    pairs = folds(rows, settings.window_rows, track.ordered, rng) if calibrate else []
    pairs = [(learned, at_most(_MOST_HELD_OUT_EACH, held, rng)) for learned, held in pairs if len(learned)]
    if settings.published and len(rows) >= _ONE_FOLD_ROWS:
        # The published verdict needs no threshold, and one large fold gives p-values enough.
        pairs = pairs[-1:]
    held_rows = np.concatenate([rows[:0], *(held for _, held in pairs)])
    final, *held_out = Parallel(jobs, backend="threading")(
        delayed(learn)(fold, *pair) for fold, pair in enumerate([(rows, held_rows), *pairs])
    )
    guards, blend, calibration = _calibrate(final, held_out, settings.published)

    points = final.scorer.space.points(inputs, track)
    tolerance = Tolerance.none(at_most(_MOST_HELD_OUT_EACH, points[rows], rng), final.scorer.space.summarised)
    for mode in (at_most(_MOST_MODE_DETECTORS, mode, rng) for mode in modes):
        guards = guards.knowing(track.values[mode])
        ceiling = calibration.threshold(max(_MODE_RATE, 2 * settings.false_alarm_rate))
        tolerance = tolerance.adding(points[mode], guards.scores(track[mode]), ceiling, one_group=True)

    stop, coverage = final.generation.stop, final.generation.coverage
    facts = Facts(len(track), len(track), stop, coverage, mode_rows=tuple(map(len, modes)))
    windows = Expectation.fit(points[rows], rng) if settings.window_rows > 1 else None
    scorer = replace(final.scorer, guards=guards)
    model = Model(settings, schema, facts, filler, scorer, blend, calibration, tolerance, windows)
    if not calibrate:
        return model
    rate = float((calibration.held_out > np.float32(model.threshold())).mean())
    return replace(model, facts=replace(facts, held_out_rate=rate))


def _calibrate(final: _Fold, held_out: list[_Fold], published: bool) -> tuple[Guards, Blend, Calibration]:
    guards, views = final.scorer.guards, np.vstack([final.views[:0], *(fold.views for fold in held_out)])
    if published:
        scores = np.maximum(views, final.views)[:, 0]
        return guards, Blend.plain(), Calibration.of(scores)
    readings = Readings.joined([(fold.readings, len(fold.views)) for fold in held_out])
    factors, blend = turning_down(readings, len(views), len(guards.low)), Blend.fit(views, final.views)
    # A value that training holds many times must not alarm because the final detectors score it a shade
    # higher than the folds' did.
    scores = np.vstack(
        [blend.score(views), blend.score(final.views), readings.scaled(factors).scores(len(views))]
    )
    return replace(guards, weights=guards.weights * factors), blend, Calibration.of(scores.max(axis=0))
