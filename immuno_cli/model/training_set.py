"""The rows that a model is fitted to: complete, and cleared of those that stand apart."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.columns.schema import Schema
from immuno_cli.model.features import Features
from immuno_cli.model.filling import Filler
from immuno_cli.model.norms import Norms
from immuno_cli.model.preparation import Prepared
from immuno_cli.model.recipe import Recipe
from immuno_cli.model.screening import Screening, screen, within_categories
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints, Rng


@dataclass(frozen=True, eq=False)
class TrainingSet:
    schema: Schema
    recipe: Recipe
    prepared: Prepared
    track: Track
    filler: Filler
    # For each row of the track: its inputs with missing cells filled, and how far it stands from the rest.
    inputs: Floats
    strangeness: Floats
    # The rows to learn from. Each ends a whole window.
    rows: Ints
    screening: Screening | None

    @classmethod
    def of(
        cls, schema: Schema, recipe: Recipe, prepared: Prepared, track: Track, rows: Ints, rng: Rng
    ) -> "TrainingSet":
        filler = Filler.fit(track, schema, rng, warps=recipe.relates_cells)
        inputs = filler.complete(track, schema)
        screening, strangeness = None, np.zeros(len(track))
        if recipe.cleans:
            points = Features.fit(track, inputs, rows, schema, recipe).points(inputs, track)[rows]
            screening = screen(points, rows, track.ordered, rng)
            categories = track.values[rows][:, schema.categorical]
            strangeness[rows] = within_categories(screening.strangeness, categories)
            # Left in, a mode would score high when held out, and raise the threshold for everything else.
            rows = np.setdiff1d(rows, np.concatenate([screening.faults, *screening.modes]))
        return cls(schema, recipe, prepared, track, filler, inputs, strangeness, rows, screening)

    def norms(self) -> Norms | None:
        if not self.recipe.calibrated:
            return None
        return Norms.fit(
            self.track, self.rows, self.prepared.readings, self.schema.categorical, self.prepared.step
        )
