# Zhang et al. (2010), Fig. 3: detection and false alarms against the coverage.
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

sweep: coverage=0.01:0.99:0.05
variants:
  self-radius-0.01:
    self-radius: 0.01
  self-radius-0.11:
    self-radius: 0.11
