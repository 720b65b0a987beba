"""All that the model of one series has been taught."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.model.guards import Guard, Readings
from immuno_cli.model.kinds import NO_SYMPTOM, Kind
from immuno_cli.model.recall import Recall
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints, Mask
from immuno_cli.stored import stored

# The faults that a point does not show.
_UNSEEN_BY_POINTS = np.array([Guard.NOVELTY, Guard.STUCK, Guard.MISSING])
# A symptom is one number made of a category, a column and a guard. Frozen by the model format.
_PER_COLUMN, _PER_CATEGORY = 2**4, 2**24


@stored("taught")
@dataclass(frozen=True)
class Taught:
    # In a fleet, every group has the same names in the same order.
    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    # None if the guards find all of the examples, and their points say nothing.
    recall: Recall | None = None

    def rescore(self, scores: Floats, points: Floats, whole: Mask) -> None:
        """In place, for the points that rest on a whole window."""
        if self.recall and whole.any():
            scores[whole] = self.recall.scores(points[whole], scores[whole])


def symptoms_of(track: Track, readings: Readings, over: Mask, rows: Ints, categorical: Mask) -> Ints:
    """For each of the rows: which column is stuck, missing or new, and which category it is that is new.

    `over` says, for each guard and each of the rows, whether it alarms.
    """
    symptoms, over = np.full(len(rows), NO_SYMPTOM), over[_UNSEEN_BY_POINTS]
    these = np.asarray(over.any(axis=0))
    guards = _UNSEEN_BY_POINTS[over[:, these].argmax(axis=0)]
    columns = readings.columns_of(guards, rows[these])
    codes = np.where((guards == Guard.NOVELTY) & categorical[columns], track.values[rows[these], columns], -1)
    symptoms[these] = (codes.astype(int) + 1) * _PER_CATEGORY + columns * _PER_COLUMN + guards
    return symptoms
