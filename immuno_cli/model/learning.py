"""One series' model learns faults from examples."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from immuno_cli.model.examples import Examples
from immuno_cli.model.kinds import NO_SYMPTOM, Kind
from immuno_cli.model.model import Model
from immuno_cli.model.recall import Recall
from immuno_cli.model.taught import Taught
from immuno_cli.numeric.arrays import Floats, Ints, Mask, evenly
from immuno_cli.numeric.surprise import Surprise

# Normal rows have a mean surprise of 1, give or take 1. Examples must lie so many standard errors above that.
# No more of them count than this, or any faint difference would do in a long log.
_ERRORS, _MOST_COUNTED = 1.7, 5
# Or this share of them must be plain anomalies, as where labels take in much of the time around a fault.
_PLAIN_SHARE, _LEAST_PLAIN = 0.05, 3
# A handful of rows were picked one by one. Of more, only so many are learned that this share may be normal.
_HANDFUL, _IMPURITY = 10, 0.2


@dataclass(frozen=True, eq=False)
class Seen:
    """Examples as a model sees them, whatever it has been taught or has accepted."""

    points: Floats
    scores: Floats
    guards: Floats
    symptoms: Ints

    @classmethod
    def by(cls, model: Model, examples: Examples) -> "Seen":
        plain, rows = replace(model, taught=None, tolerance=model.tolerance.keeping(slice(0))), examples.rows
        verdicts = plain.judge(examples.track)
        return cls(
            verdicts.points[rows],
            np.nan_to_num(verdicts.scores[rows], nan=model.calibration.median),
            verdicts.guards[:, rows].T,
            plain.symptoms(examples.track, verdicts, rows),
        )

    def __getitem__(self, rows: Mask) -> "Seen":
        return Seen(self.points[rows], self.scores[rows], self.guards[rows], self.symptoms[rows])


def telling(model: Model, seen: Seen) -> Mask:
    """Which examples of one kind differ from normal rows. None do if, taken together, they do not.

    Each is scored by what the others teach, so a fault counts that only teaching brings out.
    """
    scores = _recall(model, [seen.points]).held_out_scores(seen.points, seen.scores, model.window)
    if model.taught and model.taught.recall:
        scores = np.maximum(scores, model.taught.recall.scores(seen.points, seen.scores))
    surprises = Surprise.fit(model.calibration.held_out).of(scores)
    alarms = seen.scores > model.threshold
    plain = (alarms & (model.levels(seen.scores) > 0)).sum() >= max(_PLAIN_SHARE * len(scores), _LEAST_PLAIN)
    if plain and len(scores) > _HANDFUL:
        # Benjamini and Hochberg's rule: the more of them stand out, the less each has to.
        ranked = np.sort(surprises)[::-1]
        passing = ranked[np.exp(-ranked) <= _IMPURITY * np.arange(1, len(ranked) + 1) / len(ranked)]
        kept = alarms | (surprises >= passing.min(initial=np.inf))
        # Labels on a series take in the rows around a fault. Those of a table are trusted if most hold.
        return kept | (not model.ordered and kept.mean() > 0.5)
    counted = np.clip(len(scores) / model.window, 1, _MOST_COUNTED)
    differ = plain or alarms.mean() > 0.5 or surprises.mean() >= 1 + _ERRORS / np.sqrt(counted)
    return np.full(len(scores), differ)


def no_longer_tolerating(model: Model, seen: Seen) -> Model:
    """The later word counts: what was accepted around these examples is a fault after all."""
    tolerated = model.tolerance.apply(seen.scores.copy(), seen.points, seen.guards.T)
    faults = seen.points[tolerated[seen.scores[tolerated] > model.threshold]]
    return replace(model, tolerance=model.tolerance.keeping(~model.tolerance.covering(faults)))


def learn(model: Model, lessons: Mapping[str, Seen], room: int) -> Model:
    """With these examples added to their kinds, of which each keeps at most `room`."""
    kinds = dict(zip(model.taught.names, model.taught.kinds, strict=True)) if model.taught else {}
    for name, seen in lessons.items():
        points, symptoms = seen.points, seen.symptoms
        if old := kinds.get(name):
            # The new examples get half of the room if they need it, however many the old ones are.
            new = evenly(max(room // 2, room - len(old.points)), len(points))
            kept = evenly(room - len(new), len(old.points))
            points = np.vstack([old.points[kept], points[new]])
            symptoms = np.append(old.symptoms[kept], symptoms[new])
        kinds[name] = Kind.fit(points, symptoms, model.signatures(points), model.window)
    shown = [kind.points[kind.symptoms == NO_SYMPTOM] for kind in kinds.values()]
    shown = [points for points in shown if len(points)]
    recall = _recall(model, shown) if shown else None
    return replace(model, taught=Taught(tuple(kinds), tuple(kinds.values()), recall))


def _recall(model: Model, kinds: list[Floats]) -> Recall:
    assert model.normals
    return Recall.fit(kinds, model.normals, model.calibration, model.window, model.features.summarised)
