"""Puts a model together from its folds and their held-out rows."""

import hashlib
from dataclasses import replace

import numpy as np

from immuno_cli.model.calibration import Calibration
from immuno_cli.model.cuts import RateCut
from immuno_cli.model.excursions import Excursions
from immuno_cli.model.expectation import Expectation
from immuno_cli.model.fold_learning import Fold
from immuno_cli.model.held_out import HeldOut
from immuno_cli.model.hindsight import Hindsight
from immuno_cli.model.indifference import Indifference
from immuno_cli.model.model import Folds, Model
from immuno_cli.model.normals import NormalSample
from immuno_cli.model.norms import Norms
from immuno_cli.model.signals import sources
from immuno_cli.model.tolerance import Tolerance
from immuno_cli.model.training_set import TrainingSet
from immuno_cli.numeric.arrays import Floats, Ints, Rng, at_most

# Samples, which bound the time that the tolerance takes to fit and to apply.
_MOST_FOR_METRIC, _MOST_MODE_DETECTORS = 10_000, 300
# A rare mode scores like the strangest 5% of normal rows: normal at usual rates, yet ranked as unusual.
_MODE_RATE = 0.05


def trained_model(
    training: TrainingSet,
    final: Fold,
    folds: list[Fold],
    held_out: HeldOut,
    norms: Norms | None,
    indifference: Indifference | None,
    rng: Rng,
) -> Model:
    modes = training.screening.modes if training.screening else []
    model = _model_of(training, final, held_out, norms, indifference, modes, rng)
    if model.norms:
        shown = _shown(training, model.norms, held_out)[:, training.rows]
        model = replace(model, excursions=Excursions.fit(shown, model.norms, _alone(training, model.norms)))
    if len(held_out.rows) > 1:
        # Summaries are whitened, which flatters the rows that were learned. The folds' are of unseen rows.
        unseen = np.vstack([fold.points for fold in folds]) if final.features.summarised else final.points
        normals = NormalSample.of(
            training.track.values, training.schema.categorical, held_out.rows, unseen, held_out.scores
        )
        model = replace(model, normals=normals)
    return model


def scanning_model(
    training: TrainingSet,
    folds: list[Fold],
    held_out: HeldOut,
    norms: Norms | None,
    indifference: Indifference | None,
    rng: Rng,
) -> Model:
    # To a scan, a rare mode is among the things to be found, so none is tolerated.
    model = _model_of(training, folds[0], held_out, norms, indifference, [], rng)
    if model.norms:
        shown = _shown(training, model.norms, held_out)
        sound = np.setdiff1d(training.rows, held_out.rows[~held_out.normal])
        hindsight = Hindsight.fit(shown, model.norms, _alone(training, model.norms), sound=sound)
        model = replace(model, excursions=hindsight)
    judges = tuple(
        replace(
            model,
            features=fold.features,
            detectors=fold.detectors,
            guards=fold.guards.turned_down(held_out.factors),
        )
        for fold in folds
    )
    return replace(model, folds=Folds(judges, len(training.track) if training.track.ordered else None))


def _model_of(
    training: TrainingSet,
    fold: Fold,
    held_out: HeldOut,
    norms: Norms | None,
    indifference: Indifference | None,
    modes: list[Ints],
    rng: Rng,
) -> Model:
    """The parts that training and a scan have in common."""
    schema, recipe, prepared, track = training.schema, training.recipe, training.prepared, training.track
    rows, points = training.rows, fold.features.points(training.inputs, track)
    calibration = Calibration.of(held_out.scores[held_out.normal])
    model = Model(
        id=_identity(training, fold, calibration),
        schema=schema,
        ordered=track.ordered,
        gap_limit=prepared.gap_limit,
        filler=training.filler,
        features=fold.features,
        detectors=fold.detectors,
        guards=fold.guards.turned_down(held_out.factors),
        calibration=calibration,
        cut=recipe.cut,
        tolerance=Tolerance.none(points[at_most(_MOST_FOR_METRIC, rows, rng)], fold.features.summarised),
        blend=held_out.blend,
        rates=prepared.rates,
        rhythm=prepared.rhythm,
        indifference=indifference,
        outage_limit=prepared.outage_limit,
        norms=norms,
    )
    for mode in modes:
        model = _tolerating(model, training, points, at_most(_MOST_MODE_DETECTORS, mode, rng))
    if recipe.window_rows > 1:
        model = replace(model, window_expectation=Expectation.fit(points[rows], rng))
    return model


def _identity(training: TrainingSet, fold: Fold, calibration: Calibration) -> str:
    schema, recipe = training.schema, training.recipe
    traits = repr((schema.names, schema.time_column, recipe.window, recipe.options)).encode()
    learned = calibration.held_out.tobytes() + fold.features.scaling.centre.tobytes()
    return hashlib.sha256(traits + learned).hexdigest()


def _tolerating(model: Model, training: TrainingSet, points: Floats, mode: Ints) -> Model:
    """The model, with these rows of a rare operating mode as normal."""
    assert isinstance(model.cut, RateCut)
    guards = model.guards.knowing(training.track.values[mode])
    by_guards = guards.read(training.track, training.schema, mode).scores(len(mode))
    ceiling = model.calibration.threshold(max(_MODE_RATE, 2 * model.cut.rate))
    tolerance = model.tolerance.adding(points[mode], by_guards, ceiling, one_group=True)
    return replace(model, guards=guards, tolerance=tolerance)


def _shown(training: TrainingSet, norms: Norms, held_out: HeldOut) -> Floats:
    """What incidents watch, for every row. One that was not held out gets a score between its neighbours'."""
    order = np.argsort(held_out.rows)
    scores = np.interp(np.arange(len(training.track)), held_out.rows[order], held_out.scores[order])
    return sources(norms, training.prepared.all_values, training.prepared.readings, scores)


def _alone(training: TrainingSet, norms: Norms) -> bool:
    """Whether the model has one column only, and that of numbers."""
    return len(training.schema.columns) == len(norms.columns) == 1
