# Zhang et al. (2010), Tables 2 and 3: each Iris species in turn is self.
data: ../iris.csv
label-column: species
self: each
train-share: [1, 0.5]
split: first
# The paper does not say how it scales. Scaling over all 150 rows leaks test data into training.
scale-on: all
repeats: 50

preset: paper
self-radius: 0.05
coverage: 0.97
significance: 0.05
max-detectors: 400

variants:
  matrix:
    algorithm: matrix
    window: 2
  v-detector:
    algorithm: v-detector
  # Not the settings that the paper states: its V-detector rows, with up to 443 detectors, fit these.
  v-detector-naive:
    algorithm: v-detector
    stop: naive
    self-radius: 0.1
    coverage: 0.99
    max-detectors: 1000
