"""Negative selection's detector generation: Table 1 of the matrix paper, a batch at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from immuno_cli.algorithms.protocol import Generation, Options, SelfSet, Stop
from immuno_cli.errors import ImmunoError
from immuno_cli.numeric.arrays import Floats, Mask, Rng
from immuno_cli.numeric.covariance import Covariance

_BATCH = 128
_MOST_ROWS = 10_000
_MOST_DRAWS = 50_000
_DRAWS_PER_DETECTOR = 50


@dataclass(frozen=True)
class Placement(Options):
    self_radius: float | None
    candidates: str
    scale: str
    coverage: float
    stop: str
    significance: float

    def idle(self) -> set[str]:
        return {"significance"} if self.stop == "naive" else set()


def whitened_self(self_set: SelfSet, rng: Rng) -> tuple[Covariance, Floats]:
    """For the default forms: the metric in which detectors are round, and the self points in it."""
    self_set = self_set.at_most(_MOST_ROWS, rng)
    points = self_set.points
    if self_set.summarised:
        return Covariance.identity(points.shape[1]), points
    points = points[~self_set.doubtful()]
    centred = points - points.mean(axis=0)
    metric = Covariance.fit(centred, floor=0.01 * float((centred**2).mean()) + 1e-6)
    return metric, metric.whiten(points)


def draw_candidates(points: Floats, options: Placement, rng: Rng) -> Floats:
    size = (_BATCH, points.shape[1])
    if options.candidates == "uniform":
        if options.scale == "standard":
            return rng.uniform(points.min(axis=0), points.max(axis=0), size)
        return rng.random(size)
    # In many dimensions uniform candidates miss the data, so these start on it and step off at many scales.
    steps = np.exp(rng.uniform(np.log(0.3), np.log(3), (_BATCH, 1)))
    return points[rng.integers(len(points), size=_BATCH)] + steps * rng.standard_normal(size)


def generate(
    draw: Callable[[], Floats],
    radii_of: Callable[[Floats], Floats],
    distances: Callable[[Floats, Floats], Floats],
    options: Placement,
) -> tuple[Floats, Floats, Generation]:
    """Keep each candidate that is outside self (its radius is not negative) and not yet covered."""
    centres, radii, trials = draw()[:0], np.zeros(0), np.zeros(0, bool)
    stop = Stop.NO_CANDIDATES
    for _ in range(max(_MOST_DRAWS, _DRAWS_PER_DETECTOR * options.max_detectors) // _BATCH):
        batch = draw()
        covered: Mask = (distances(batch, centres) <= radii).sum(axis=1) > 0
        batch_radii = np.full(len(batch), -1.0)
        batch_radii[~covered] = radii_of(batch[~covered])
        kept = _keep_in_order(batch, batch_radii, covered, distances)

        counted = np.flatnonzero(covered | kept)
        before = len(trials)
        trials = np.concatenate([trials, covered[counted]])
        passed = _coverage_reached(trials, options)[before:]
        ends = np.flatnonzero(passed | (np.cumsum(~trials)[before:] >= options.max_detectors))
        if len(ends):
            kept[counted[ends[0]] + 1 :] = False
            trials = trials[: before + ends[0] + 1]
            stop = Stop.COVERED if passed[ends[0]] else Stop.FULL
        centres, radii = np.vstack([centres, batch[kept]]), np.concatenate([radii, batch_radii[kept]])
        if len(ends):
            break
    if not len(centres):
        also = " or --detector-radius" if "detector_radius" in options.read() else ""
        raise ImmunoError(f"no detector fits outside the normal rows; lower --self-radius{also}")
    # Early trials met few detectors, so the latest tell best what the finished set covers.
    return centres, radii, Generation(stop, float(trials[-max(len(trials) // 4, 1) :].mean()))


def _keep_in_order(
    batch: Floats, radii: Floats, covered: Mask, distances: Callable[[Floats, Floats], Floats]
) -> Mask:
    """Which candidates become detectors. Marks in `covered` those that earlier ones cover."""
    kept = np.zeros(len(batch), bool)
    free = np.flatnonzero(radii >= 0)
    covers = distances(batch[free], batch) <= radii[free, None]
    for index, inside in zip(free, covers, strict=True):
        if not covered[index]:
            kept[index] = True
            covered[index + 1 :] |= inside[index + 1 :]
    return kept


def _coverage_reached(trials: Mask, options: Placement) -> Mask:
    """For each trial, whether generation may stop there."""
    p, drawn = options.coverage, np.arange(1, len(trials) + 1)
    if options.stop == "naive":
        in_a_row = drawn - np.maximum.accumulate(np.where(trials, 0, drawn))
        return in_a_row >= math.ceil(round(1 / (1 - p), 6))
    z = (np.cumsum(trials) - drawn * p) / np.sqrt(drawn * p * (1 - p))
    enough = drawn >= round(max(5 / p, 5 / (1 - p)), 6)
    return trials & enough & (z >= NormalDist().inv_cdf(1 - options.significance))
