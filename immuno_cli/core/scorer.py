"""All that is learned from one set of normal rows, short of a threshold."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.core.algorithms import FIT, AnyRepertoire
from immuno_cli.core.algorithms.protocol import Generation, SelfSet
from immuno_cli.core.arrays import Floats, Ints, Rng
from immuno_cli.core.guards import Guards
from immuno_cli.core.scaling import Scaling
from immuno_cli.core.schema import Schema
from immuno_cli.core.track import Track
from immuno_cli.core.windows import Stacked, Summaries
from immuno_cli.settings import Settings

_LEAST_CATEGORY_SPREAD = 0.5


@dataclass(frozen=True)
class Space:
    """The way from complete rows to points."""

    scaling: Scaling
    windows: Stacked | Summaries

    @classmethod
    def fit(cls, track: Track, inputs: Floats, rows: Ints, schema: Schema, settings: Settings) -> "Space":
        """Learn from the windows that end at `rows`."""
        window, seen = settings.window_rows, np.zeros(len(inputs), bool)
        for lag in range(window):
            seen[rows - lag] = True
        scaling = Scaling.fit(inputs[seen], settings.scale)
        # Or a rare category would lie so far out that no fault in a number could compete with it.
        least = _LEAST_CATEGORY_SPREAD * schema.categorical[schema.sources]
        scaling = Scaling(scaling.centre, np.maximum(scaling.spread, least))
        if settings.published or window == 1:
            return cls(scaling, Stacked(window))
        return cls(scaling, Summaries.fit(scaling.apply(inputs), track, rows, window))

    @property
    def summarised(self) -> bool:
        return isinstance(self.windows, Summaries)

    def points(self, inputs: Floats, track: Track) -> Floats:
        return self.windows.apply(self.scaling.apply(inputs), track)


@dataclass(frozen=True)
class Scorer:
    space: Space
    repertoire: AnyRepertoire
    guards: Guards

    @classmethod
    def fit(
        cls, track: Track, inputs: Floats, rows: Ints, schema: Schema, settings: Settings, rng: Rng
    ) -> tuple["Scorer", Generation]:
        space = Space.fit(track, inputs, rows, schema, settings)
        self_set = SelfSet(space.points(inputs, track)[rows], inputs.shape[1], space.summarised)
        repertoire, generation = FIT[settings.algorithm](self_set, settings, rng)
        assert isinstance(repertoire, AnyRepertoire)
        guards = (Guards.off if settings.published else Guards.fit)(track[rows], schema.categorical)
        return cls(space, repertoire, guards), generation
