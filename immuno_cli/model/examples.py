"""Rows of a fault, in a form that any group of a fleet can read as its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import Schema
from immuno_cli.model.guards import Guard
from immuno_cli.model.model import Model
from immuno_cli.model.parts import recoded
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints, Mask

# In spreads. A smaller deviation is noise, which a column that is constant in another group does not have.
_NOISE = 4
# A guard that reads less has nothing to say.
_QUIET = 0.5


@dataclass(frozen=True, eq=False)
class Examples:
    # The examples, each after the rows that it looks back on.
    track: Track
    rows: Ints
    # The cells with a category that their own group knows.
    familiar: Mask

    @classmethod
    def of(cls, model: Model, track: Track, rows: Ints, lookback: int) -> "Examples":
        needed = np.zeros(len(track), bool)
        for lag in range(lookback):
            needed[np.maximum(rows - lag, 0)] = True
        track = replace(track[needed], readings=None, stretch=None, shift=None)
        return cls(track, np.cumsum(needed)[rows] - 1, _familiar(model, track.values))

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        if len(parts) == 1:
            return parts[0]
        first, second = cls.joined(parts[: len(parts) // 2]), cls.joined(parts[len(parts) // 2 :])
        return cls(
            first.track.then(second.track),
            np.append(first.rows, len(first.track) + second.rows),
            np.vstack([first.familiar, second.familiar]),
        )

    def leaving(self, own: Model, fleet: Schema) -> "Examples":
        """In spreads from their group's level, and with the fleet's numbers for categories."""
        assert own.normals
        track, columns = self.track, own.normals.columns

        def moved(values: Floats) -> Floats:
            return _recoded(columns.apply(values), own.schema, fleet)

        track = replace(track, values=moved(track.values))
        if track.ordered:
            # Runs that are usual for this group must not pass for part of the fault in another.
            track = replace(
                track,
                previous=moved(track.previous),
                repeats=track.repeats * (track.repeats * own.guards.weights[Guard.STUCK] > _QUIET),
                absences=track.absences * (track.absences * own.guards.weights[Guard.MISSING] > _QUIET),
            )
        return replace(self, track=track)

    def entering(self, own: Model, fleet: Schema) -> "Examples":
        """As that group would have shown them."""
        assert own.normals
        track, columns, categorical = self.track, own.normals.columns, fleet.categorical
        constant = (own.guards.low == own.guards.high) & ~categorical

        def moved(values: Floats) -> Floats:
            values = np.where(constant & (np.abs(values) < _NOISE), 0, values)
            return _recoded(columns.undo(values), fleet, own.schema)

        values = moved(track.values)
        # What is merely another group's habit becomes this one's most frequent category.
        values[self.familiar & ~_familiar(own, values)] = 0
        previous = moved(track.previous) if track.ordered else track.previous
        return replace(self, track=replace(track, values=values, previous=previous))


def _recoded(values: Floats, schema: Schema, other: Schema) -> Floats:
    return recoded(Rows.of(values), schema, other).values


def _familiar(model: Model, values: Floats) -> Mask:
    familiar, (columns, codes) = np.zeros(values.shape, bool), model.guards.known_categories.T
    for column in np.unique(columns):
        familiar[:, column] = np.isin(values[:, column], codes[columns == column])
    return familiar
