"""Clustered positive selection: detectors describe self, and a point far from all of them is strange."""

from dataclasses import dataclass

import numpy as np

from immuno_cli import limits
from immuno_cli.algorithms import representatives
from immuno_cli.algorithms.protocol import Generation, Options, SelfSet, Stop
from immuno_cli.algorithms.shaped import Shaped, Spheres, fit_shaped
from immuno_cli.errors import ImmunoError
from immuno_cli.numeric.arrays import Rng
from immuno_cli.numeric.clusters import k_means

_MOST_ROWS = 16_000
_MOST_WINDOW_SPHERES = 128


@dataclass(frozen=True)
class Selection(Options):
    representatives: str
    clusters: int
    shell_spacing: float | None
    shell_rows: int | None

    def idle(self) -> set[str]:
        of_shells = {"clusters", "shell_spacing", "shell_rows"}
        return {"shells": set(), "all": of_shells | {"max_detectors"}}.get(self.representatives, of_shells)


def fit(self_set: SelfSet, options: Selection, rng: Rng) -> tuple[Spheres | Shaped, Generation]:
    points, most = self_set.points, options.max_detectors
    if options.representatives == "all":
        if len(points) > limits.DETECTORS:
            raise ImmunoError(f"--representatives all keeps at most {limits.DETECTORS:,} rows")
        return Spheres(points, np.zeros(len(points))), Generation(Stop.KEPT_ALL)
    self_set = self_set.at_most(max(_MOST_ROWS, 4 * most), rng)
    points = self_set.points
    if options.representatives == "shells":
        centres = representatives.from_shells(
            points, most, options.clusters, options.shell_spacing, options.shell_rows, rng
        )
    elif options.representatives == "centroids":
        centres = representatives.nearest_to_centroids(points, most, rng)
    elif self_set.summarised or most < 3:
        centres, _ = k_means(points, min(most, _MOST_WINDOW_SPHERES), rng)
    else:
        return fit_shaped(self_set, most, rng), Generation()
    return Spheres(centres, np.zeros(len(centres))), Generation()
