"""The verdicts of one block, filled in series by series and slice by slice."""

from dataclasses import replace

import numpy as np

from immuno_cli.judging.causes import Causes, Suspects, explain
from immuno_cli.judging.results import Kinds
from immuno_cli.model.model import Model, Status, Verdicts
from immuno_cli.model.parts import Part
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints, end_to_end, even_slices

_SLICE_CELLS = 200_000
_LEAST_SLICE_ROWS = 768


def slice_rows(model: Model) -> int:
    """Few enough for the cache."""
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
            most, waiting = slice_rows(model), list[Suspects]()
            for rows in (own[some] for some in even_slices(len(own), most)):
                track = part.track_of(rows)
                verdicts, lead = model.judge(track), len(track) - len(rows)
                judged.append((rows, verdicts.values[lead:]))
                if len(odd := self._note(model, track, verdicts, part.places[rows])) and self._explains:
                    waiting.append(Suspects.among(model, verdicts, lead + odd, part.first + rows[odd]))
                # Explaining a few rows takes as long as a few hundred, and holds Python's lock throughout.
                if waiting and (rows[-1] == own[-1] or sum(len(some.rows) for some in waiting) > most / 2):
                    found, waiting = explain(model, part.followed.track, end_to_end(waiting)), []
                    self.causes.append(replace(found, rows=part.places[found.rows - part.first]))
        return judged

    def _note(self, model: Model, track: Track, verdicts: Verdicts, places: Ints) -> Ints:
        """Keep the last verdicts, one for each of the places. Gives those of them that deserve a reason."""
        lead = len(track) - len(places)
        self.scores[places] = scores = verdicts.scores[lead:]
        self.status[places] = status = verdicts.status[lead:]
        self.p_values[places] = p_values = model.calibration.p_values(scores)
        odd = status == Status.ANOMALY
        self.levels[places[odd]] = model.levels(scores[odd])
        if self.kinds and odd.any():
            self.kinds.codes[places[odd]] = model.kinds_of(track, verdicts, lead + np.flatnonzero(odd))
        if self._explained_share:
            odd |= (p_values <= self._explained_share) & (status == Status.NORMAL)
        return np.flatnonzero(odd)
