# The published positive selection, with Setosa as self and three radii to grade the anomalies.
#   immuno train sample_data/iris.csv -o setosa.npz --config sample_data/iris.yaml
#   immuno evaluate setosa.npz sample_data/iris.csv --config sample_data/iris.yaml
label-column: species
normal-label: setosa
preset: paper
max-detectors: 20
radii: [0.5, 4, 6]
