# Zhang et al. (2010), Fig. 4: the number of detectors against the self radius.
data: ../iris.csv
label-column: species
self: setosa
# 30 rows make the paper's 29 training windows, and leave 20 normal and 98 anomalous ones to test.
train-share: 0.6
split: first
scale-on: all
repeats: 50

preset: paper
algorithm: matrix
window: 2
significance: 0.05
max-detectors: 200

sweep: self-radius=0.01:0.2:0.01
variants:
  coverage-0.9:
    coverage: 0.9
  coverage-0.99:
    coverage: 0.99
