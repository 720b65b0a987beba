# Li et al. (2008), Fig. 4: 80 representatives of 1,000 points in a ring, against the self radius.
# For the other shapes, name cross.csv, intersection.csv or pentagram.csv as DATA.
data: ../ring.csv
label-column: label
train-share: 0.5
repeats: 50

preset: paper
scale: none
max-detectors: 80

sweep: self-radius=0.01:0.1:0.01
variants:
  shells:
    representatives: shells
  centroids:
    representatives: centroids
  every-row:
    representatives: all
  v-detector:
    algorithm: v-detector
    max-detectors: 400
  v-detector-80:
    algorithm: v-detector
