"""The verdicts of one block, filled in series by series and slice by slice."""

from dataclasses import replace

import numpy as np

from immuno_cli.judging.causes import Causes, explain
from immuno_cli.judging.results import Kinds
from immuno_cli.model.model import Model, Status
from immuno_cli.model.parts import Part
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints, even_slices

_SLICE_CELLS = 400_000
_LEAST_SLICE_ROWS = 768


def slice_rows(model: Model) -> int:
    """The most rows that are judged at once, which bounds the memory. A file's block is mostly one slice."""
    return max(_SLICE_CELLS // len(model.schema.sources), _LEAST_SLICE_ROWS, 8 * model.lookback)


class Scoring:
    def __init__(self, count: int, taught: tuple[str, ...], explains: bool, explained_share: float) -> None:
        self.scores, self.p_values = np.full(count, np.nan, np.float32), np.full(count, np.nan)
        self.status, self.levels = np.full(count, Status.INVALID, np.int8), np.full(count, -1)
        self.kinds = Kinds.none(taught, count)
        self.causes: list[Causes] = []
        self._explains, self._explained_share = explains, explained_share

    def add(self, part: Part) -> list[tuple[Ints, Floats]]:
        """Gives the values that count towards incidents, in pieces that each come with their rows."""
        judged = []
        for model, own in part.judges():
            for some in even_slices(len(own), slice_rows(model)):
                rows = own[some]
                judged.append((rows, self._judge(model, part.track_of(rows), part.places[rows])))
        return judged

    def _judge(self, model: Model, track: Track, places: Ints) -> Floats:
        """The last rows of the track, one for each of the places."""
        verdicts, lead = model.judge(track), len(track) - len(places)
        self.scores[places] = scores = verdicts.scores[lead:]
        self.status[places] = status = verdicts.status[lead:]
        self.p_values[places] = p_values = model.calibration.p_values(scores)
        odd = status == Status.ANOMALY
        self.levels[places[odd]] = model.levels(scores[odd])
        if self.kinds and odd.any():
            self.kinds.codes[places[odd]] = model.kinds_of(track, verdicts, lead + np.flatnonzero(odd))
        if self._explained_share:
            odd |= (p_values <= self._explained_share) & (status == Status.NORMAL)
        if self._explains and odd.any():
            found = explain(model, track, verdicts, lead + np.flatnonzero(odd))
            self.causes.append(replace(found, rows=places[found.rows - lead]))
        return verdicts.values[lead:]
