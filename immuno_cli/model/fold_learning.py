"""Learning one fold: features, detectors and guards from some rows, and what they say of others."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from immuno_cli.algorithms import AnyRepertoire
from immuno_cli.algorithms.protocol import Generation, SelfSet
from immuno_cli.model.features import Features
from immuno_cli.model.folds import Pair
from immuno_cli.model.guards import Guards, Readings
from immuno_cli.model.relations import Relations
from immuno_cli.model.training_set import TrainingSet
from immuno_cli.numeric.arrays import Floats, Ints, Rng, at_most

# A scan places detectors for every fold while its user waits, so each fold takes a sample.
_MOST_UNVETTED = 4_000


@dataclass(frozen=True)
class Fold:
    features: Features
    detectors: AnyRepertoire
    guards: Guards
    generation: Generation
    # The rows that it has scored, and for each its point, the detectors' views and the guards' readings.
    held: Ints
    points: Floats
    views: Floats
    readings: Readings


def learn_folds(training: TrainingSet, pairs: list[Pair], jobs: int) -> list[Fold]:
    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(partial(_learn, training), range(len(pairs)), pairs))


def one_thread() -> AbstractContextManager[Any]:
    """Folds use the cores. Threads within one would crowd them, and make sums depend on their number."""
    limit: AbstractContextManager[Any] = _thread_pools().limit(limits=1)
    return limit


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _learn(training: TrainingSet, number: int, pair: Pair) -> Fold:
    track, schema, recipe, inputs = training.track, training.schema, training.recipe, training.inputs
    learned, held = pair
    # With a generator of its own, a fold is the same whichever thread comes first.
    rng = np.random.default_rng([recipe.seed, number])
    with one_thread():
        features = Features.fit(track, inputs, learned, schema, recipe)
        points = features.points(inputs, track)
        shaping = learned if recipe.vetted else at_most(_MOST_UNVETTED, learned, rng)
        self_set = SelfSet(
            points[shaping],
            inputs.shape[1],
            features.summarised,
            training.strangeness[shaping],
            recipe.vetted,
            np.resize(schema.categorical[schema.sources], points.shape[1]),
        )
        detectors, generation = recipe.place_detectors(self_set, rng)
        assert isinstance(detectors, AnyRepertoire)
        guards = _guards(training, learned, rng)
        views, readings = detectors.score(points[held]), guards.read(track, schema, held)
    return Fold(
        features, detectors, guards, generation, held, points[held].astype(np.float32), views, readings
    )


def _guards(training: TrainingSet, rows: Ints, rng: Rng) -> Guards:
    track, schema, recipe = training.track, training.schema, training.recipe
    if not recipe.guards:
        return Guards.off(track, rows, schema.categorical)
    relations = None
    if recipe.relates_cells:
        values, inputs = track.values[rows], training.inputs[rows]
        relations = Relations.fit(values, inputs, schema, rng, always=not recipe.vetted)
    return Guards.fit(track, rows, schema.categorical, relations)
