"""Stand-ins for missing cells, chosen so that they make a row no stranger than its other cells do."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.columns.schema import Schema
from immuno_cli.model.expectation import Expectation
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Mask, Rng
from immuno_cli.stored import shaped, stored


@stored("filler")
@dataclass(frozen=True)
class Filler:
    expectation: Expectation
    # Inputs that move so slowly that the last reading is a better guess than the other columns give.
    holds_last: Mask = shaped("INPUTS", kind="b")

    @classmethod
    def fit(cls, track: Track, schema: Schema, rng: Rng, warps: bool) -> "Filler":
        inputs = schema.inputs(track.values)
        missing = np.isnan(inputs)
        if missing.any():
            rough = np.where(missing, np.nan_to_num(np.nanmedian(inputs, axis=0)), inputs)
            # Medians blur the relations between columns, so whole rows are preferred where there are enough.
            whole = ~missing.any(axis=1)
            expectation = Expectation.fit(inputs[whole] if whole.mean() > 0.5 else rough, rng, warps)
        else:
            expectation = Expectation.fit(inputs, rng, warps)
        if not track.ordered:
            return cls(expectation, np.zeros(inputs.shape[1], bool))
        steps = np.abs(inputs - schema.inputs(track.previous))
        usual_step = 1.25 * np.nansum(steps, axis=0) / np.maximum((~np.isnan(steps)).sum(axis=0), 1)
        usual = expectation.unscaled(np.zeros(len(usual_step)))
        return cls(expectation, usual_step < expectation.deviations(np.arange(len(usual)), usual))

    def complete(self, track: Track, schema: Schema) -> Floats:
        inputs = schema.inputs(track.values)
        if not np.isnan(inputs).any():
            return inputs
        holed = np.flatnonzero(np.isnan(inputs).any(axis=1))
        rows = inputs[holed]
        if track.ordered:
            rows = np.where(np.isnan(rows) & self.holds_last, schema.inputs(track.previous[holed]), rows)
        inputs = inputs.copy()
        inputs[holed] = self.expectation.fill(rows)
        return inputs
