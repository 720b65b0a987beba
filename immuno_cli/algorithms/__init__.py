"""The immune algorithms. They see points, never column names."""

from immuno_cli.algorithms import clustered, matrix, shaped, vdetector
from immuno_cli.algorithms.protocol import Algorithm

ALGORITHMS = {
    "clustered": Algorithm(clustered.Selection, clustered.fit, clustered.fit, positive=True),
    "v-detector": Algorithm(vdetector.SpherePlacement, vdetector.fit, vdetector.fit_published),
    "matrix": Algorithm(matrix.RingPlacement, matrix.fit, matrix.fit_published, least_window=2),
}
# The kinds that a model file may hold.
AnyRepertoire = (
    shaped.Spheres | shaped.Shaped | vdetector.SpheresInCube | vdetector.SpheresWithHorizon | matrix.Rings
)
