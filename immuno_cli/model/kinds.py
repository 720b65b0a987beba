"""Which taught fault an anomaly resembles.

A fault is known by the direction in which it leaves normal, far more than by its size: a leak may be large or
small. So each kind is an ellipsoid around the directions of its examples.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from immuno_cli.numeric.arrays import Floats, Ints, squared_norms, stretches_held_out
from immuno_cli.numeric.covariance import Covariance
from immuno_cli.stored import shaped, stored

UNKNOWN = "unknown"
NO_SYMPTOM = 0
# The next three are frozen by the model format.
# How much the logarithm of a fault's size counts beside its direction.
_SIZE_WEIGHT = 0.15
# Every step makes a window restless, up or down, so its deviations say less than its means.
_UNREST_WEIGHT = 0.5
# The scatter that any kind is granted, over all features together, however alike its examples are.
_LEAST_SCATTER = 0.1
# Misfits are squared distances between unit vectors: 1 is an angle of 60°. A kind reaches this far, a kind of
# one example further, and any kind as far as nearly all of its own held-out examples lie.
_REACH, _LONE_REACH, _MOST_REACH = 0.2, 0.7, 1.0
_OWN_SHARE = 0.9
# A symptom is usual if it comes this often beside the most frequent one.
_SYMPTOM_SHARE = 0.2
_MOST_AXES = 128


def signatures(deviations: Floats, summarised: bool) -> Floats:
    """Of points as their whitened deviations from normal: the direction, and the size as a last column."""
    if summarised:
        deviations = deviations * np.repeat([1, _UNREST_WEIGHT], deviations.shape[1] // 2)
    sizes = np.sqrt(squared_norms(deviations))[:, None] + 1e-9
    return np.hstack([deviations / sizes, _SIZE_WEIGHT * np.log1p(sizes)])


@stored("kind-shape")
@dataclass(frozen=True, eq=False)
class Shape:
    scatter: Covariance
    centre: Floats = shaped("width")

    @classmethod
    def fit(cls, examples: Floats, window: int) -> "Shape":
        count, width = examples.shape
        # The more examples there are for each feature, the more their own scatter can be believed.
        floor = _LEAST_SCATTER / width * min(width * window / count, 1) ** 2
        centre = examples.mean(axis=0)
        return cls(Covariance.fit(examples - centre, floor, min(count, _MOST_AXES)), centre)

    def misfits(self, found: Floats) -> Floats:
        """The squared distance, in which the ways that the examples differ from each other count less."""
        floor, own = _LEAST_SCATTER / len(self.centre), self.scatter
        lenient = Covariance(max(own.rest, floor), own.axes, np.maximum(own.variances, floor))
        return squared_norms(lenient.whiten(found - self.centre)) * floor

    def costs(self, found: Floats) -> Floats:
        """Rises as the likelihood falls, so that of two kinds that fit, the narrower one wins."""
        squares = squared_norms(self.scatter.whiten(found - self.centre))
        return squares / len(self.centre) + self.scatter.mean_log_variance()


@stored("kind")
@dataclass(frozen=True, eq=False)
class Kind:
    shape: Shape
    reach: float
    # What the guards often say of its examples, NO_SYMPTOM included. A stuck sensor has no direction.
    usual_symptoms: Ints = shaped("usual", kind="i")
    # The examples, which later teaching adds to.
    points: Floats = shaped("examples", "FEATURES")
    symptoms: Ints = shaped("examples", kind="i")

    @classmethod
    def fit(cls, points: Floats, symptoms: Ints, found: Floats, window: int) -> "Kind":
        """`found` has the signatures of the points."""
        reach = _REACH + (_LONE_REACH - _REACH) * min(window / len(points), 1) ** 0.5
        if pairs := stretches_held_out(len(points), window - 1):
            own = np.concatenate(
                [Shape.fit(found[learned], window).misfits(found[held]) for learned, held in pairs]
            )
            reach = float(np.clip(np.quantile(own, _OWN_SHARE), reach, _MOST_REACH))
        seen, counts = np.unique(symptoms, return_counts=True)
        usual = seen[counts >= _SYMPTOM_SHARE * counts.max()]
        return cls(Shape.fit(found, window), reach, usual, points.astype(np.float32), symptoms)


def nearest_kinds(kinds: Sequence[Kind], found: Floats, symptoms: Ints) -> Ints:
    """For each signature, the index of its kind; one past the last where it resembles none."""
    misfits = np.array([kind.shape.misfits(found) for kind in kinds])
    costs = np.array([kind.shape.costs(found) for kind in kinds])
    reaches = np.array([kind.reach if NO_SYMPTOM in kind.usual_symptoms else -1 for kind in kinds])
    by_symptom = np.array([np.isin(symptoms, kind.usual_symptoms) for kind in kinds]) & (
        symptoms != NO_SYMPTOM
    )
    fitting = np.where(by_symptom.any(axis=0), by_symptom, misfits <= reaches[:, None])
    return np.where(fitting.any(axis=0), np.where(fitting, costs, np.inf).argmin(axis=0), len(kinds))
