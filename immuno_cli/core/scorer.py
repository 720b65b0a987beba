"""All that is learned from one set of normal rows, short of a threshold."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.core.algorithms import FIT, AnyRepertoire
from immuno_cli.core.algorithms.protocol import Generation, SelfSet
from immuno_cli.core.arrays import Floats, Ints, Mask, Rng
from immuno_cli.core.guards import Guards
from immuno_cli.core.scaling import Scaling
from immuno_cli.core.track import Track
from immuno_cli.core.windows import Stacked, Summaries
from immuno_cli.settings import Settings


@dataclass(frozen=True)
class Space:
    """The way from complete rows to points."""

    scaling: Scaling
    windows: Stacked | Summaries

    @classmethod
    def fit(cls, inputs: Floats, rows: Ints, window: int, settings: Settings) -> "Space":
        """Learn from the windows that end at `rows`."""
        if settings.published or window == 1:
            # The first rows end no window, but they are part of one.
            seen = np.unique(rows[:, None] - np.arange(window))
            return cls(Scaling.fit(inputs[seen], settings.scale), Stacked(window))
        scaling = Scaling.fit(inputs[rows], settings.scale)
        return cls(scaling, Summaries.fit(scaling.apply(inputs), rows, window))

    def points(self, inputs: Floats) -> Floats:
        return self.windows.apply(self.scaling.apply(inputs))


@dataclass(frozen=True)
class Scorer:
    space: Space
    repertoire: AnyRepertoire
    guards: Guards

    @classmethod
    def fit(
        cls, track: Track, inputs: Floats, rows: Ints, categorical: Mask, settings: Settings, rng: Rng
    ) -> tuple["Scorer", Generation]:
        window = settings.window or 1
        space = Space.fit(inputs, rows, window, settings)
        self_set = SelfSet(space.points(inputs)[rows], inputs.shape[1], isinstance(space.windows, Summaries))
        repertoire, generation = FIT[settings.algorithm](self_set, settings, rng)
        return cls(space, repertoire, Guards.fit(track[rows], categorical)), generation
