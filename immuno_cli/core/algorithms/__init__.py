"""The immune algorithms. They see points, never column names."""

from collections.abc import Callable

from immuno_cli.core.algorithms import clustered, matrix, vdetector
from immuno_cli.core.algorithms.protocol import Generation, Repertoire, SelfSet
from immuno_cli.core.arrays import Rng
from immuno_cli.settings import Settings

# The kinds that a model file may hold.
AnyRepertoire = (
    clustered.Spheres
    | clustered.Shaped
    | vdetector.SpheresInCube
    | vdetector.SpheresWithHorizon
    | matrix.Rings
)
FIT: dict[str, Callable[[SelfSet, Settings, Rng], tuple[Repertoire, Generation]]] = {
    "clustered": clustered.fit,
    "v-detector": vdetector.fit,
    "matrix": matrix.fit,
}
