"""The immune algorithms. They see points, never column names."""

from immuno_cli.core.algorithms import clustered, matrix, vdetector

FIT = {"clustered": clustered.fit, "v-detector": vdetector.fit, "matrix": matrix.fit}
AnyRepertoire = (
    clustered.Spheres
    | clustered.Shaped
    | vdetector.SpheresInCube
    | vdetector.SpheresWithHorizon
    | matrix.Rings
)
