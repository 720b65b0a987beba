"""Deviations that the user does not care about: those to the harmless side, and those too small to matter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from immuno_cli.columns.schema import Schema, column_key
from immuno_cli.errors import ImmunoError, listing, suggestion
from immuno_cli.model.expectation import Expectation
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Mask
from immuno_cli.stored import shaped, stored


@stored("indifference")
@dataclass(frozen=True, eq=False)
class Indifference:
    # How far a reading may lie below and above the expected one, in its own unit: from 0 to infinity.
    below: Floats = shaped("COLUMNS", finite=False)
    above: Floats = shaped("COLUMNS", finite=False)

    @classmethod
    def of(cls, direction: Sequence[str], tolerance: Sequence[str], schema: Schema) -> "Indifference | None":
        """From the settings of those names."""
        below, above = np.zeros((2, len(schema.columns)))
        for column, amount in _by_column("--tolerance", tolerance, schema):
            below[column] = above[column] = float(amount)
        for column, side in _by_column("--direction", direction, schema):
            (below if side == "up" else above)[column] = np.inf
        return cls(below, above) if below.any() or above.any() else None

    def cells(self, track: Track, schema: Schema, expectation: Expectation) -> Mask:
        """Those whose deviation from what the other columns imply is of no concern."""
        columns = np.flatnonzero((self.below > 0) | (self.above > 0))
        inputs, places = schema.inputs(track.values).copy(), schema.sources.searchsorted(columns)
        inputs[:, places] = np.nan
        deviations = track.values[:, columns] - expectation.fill(inputs)[:, places]
        if track.stretch is not None:
            deviations *= track.stretch[:, columns]
        cells = np.zeros(track.values.shape, bool)
        cells[:, columns] = (deviations >= -self.below[columns]) & (deviations <= self.above[columns])
        return cells


def _by_column(flag: str, pairs: Sequence[str], schema: Schema) -> Iterator[tuple[int, str]]:
    numeric = {
        column_key(name): place for place, name in enumerate(schema.names) if not schema.categorical[place]
    }
    for name, _, text in (pair.rpartition("=") for pair in pairs):
        if column_key(name) not in numeric:
            names = [schema.names[place] for place in numeric.values()]
            hint = suggestion(name, names) or f"; they are {listing(names)}"
            raise ImmunoError(f"{flag}: '{name}' is none of the numeric columns that are watched{hint}")
        yield numeric[column_key(name)], text.strip().lower()
