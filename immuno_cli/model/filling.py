"""Stand-ins for missing cells, chosen so that they make a row no stranger than its other cells do."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.columns.schema import Schema
from immuno_cli.model.expectation import Expectation
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Mask, Rng
from immuno_cli.stored import shaped, stored

# Of normal noise: its standard deviation over its mean size.
_DEVIATION_PER_MEAN = 1.25


@stored("filler")
@dataclass(frozen=True, eq=False)
class Filler:
    expectation: Expectation
    # Inputs that move so slowly that the last reading is a better guess than the other columns give.
    holds_last: Mask = shaped("INPUTS", kind="b")
    # False in models of format 1.
    whole_categories: bool = False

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
            return cls(expectation, np.zeros(inputs.shape[1], bool), whole_categories=True)
        steps = np.abs(inputs - schema.inputs(track.previous))
        usual_step = (
            _DEVIATION_PER_MEAN * np.nansum(steps, axis=0) / np.maximum((~np.isnan(steps)).sum(axis=0), 1)
        )
        usual = expectation.unscaled(np.zeros(len(usual_step)))
        return cls(
            expectation,
            usual_step < expectation.deviations(np.arange(len(usual)), usual),
            whole_categories=True,
        )

    def complete(self, track: Track, schema: Schema) -> Floats:
        inputs = schema.inputs(track.values)
        if not np.isnan(inputs).any():
            return inputs
        holed = np.flatnonzero(np.isnan(inputs).any(axis=1))
        rows = inputs[holed]
        if track.ordered:
            rows = np.where(np.isnan(rows) & self.holds_last, schema.inputs(track.previous[holed]), rows)
        inputs = inputs.copy()
        filled = self.expectation.fill(rows)
        if self.whole_categories:
            _choose_categories(filled, np.isnan(rows), schema)
        inputs[holed] = filled
        return inputs


def _choose_categories(filled: Floats, missing: Mask, schema: Schema) -> None:
    """In place. A little of each category is far from all real rows, so the likeliest stands in."""
    for column in np.flatnonzero(schema.categorical):
        slots = np.flatnonzero(schema.sources == column)
        rows = np.flatnonzero(missing[:, slots[0]])[:, None]
        filled[rows, slots] = slots == slots[filled[rows, slots].argmax(axis=1), None]
