"""Learning one fold: features, detectors and guards from some rows, and what they say of others."""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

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


@dataclass(frozen=True, eq=False)
class Fold:
    # The rows that it has scored. `points`, `views` and `readings` are theirs.
    held: Ints
    features: Features
    detectors: AnyRepertoire
    generation: Generation
    points: Floats
    views: Floats
    guards: Guards
    readings: Readings


def learn_folds(training: TrainingSet, pairs: list[Pair], pool: Executor) -> list[Fold]:
    """Detectors and guards are learned apart, since a few long jobs would leave cores idle."""
    # With generators of its own, a fold is the same whichever thread comes first.
    rngs = [np.random.default_rng([training.recipe.seed, number]) for number in range(len(pairs))]
    others = [rng.spawn(1)[0] for rng in rngs]
    detectors = pool.map(partial(_detectors, training), pairs, rngs)
    guards = pool.map(partial(_guards, training), pairs, others)
    return [Fold(held, *one, *other) for (_, held), one, other in zip(pairs, detectors, guards, strict=True)]


def _detectors(
    training: TrainingSet, pair: Pair, rng: Rng
) -> tuple[Features, AnyRepertoire, Generation, Floats, Floats]:
    track, schema, recipe, inputs = training.track, training.schema, training.recipe, training.inputs
    learned, held = pair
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
    return features, detectors, generation, points[held].astype(np.float32), detectors.score(points[held])


def _guards(training: TrainingSet, pair: Pair, rng: Rng) -> tuple[Guards, Readings]:
    track, schema, recipe = training.track, training.schema, training.recipe
    (learned, held), relations = pair, None
    if recipe.guards and recipe.relates_cells:
        values, inputs = track.values[learned], training.inputs[learned]
        relations = Relations.fit(values, inputs, schema, rng, always=not recipe.vetted)
    if recipe.guards:
        guards = Guards.fit(track, learned, schema.categorical, relations)
    else:
        guards = Guards.off(track, learned, schema.categorical)
    return guards, guards.read(track, schema, held)
