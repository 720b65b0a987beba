# Li et al. (2008), section 2.1: r rows from each shell, every distance d from a cluster's centre.
# The paper states neither, so this tries several on its Ring data.
data: ../ring.csv
label-column: label
train-share: 0.5
repeats: 50

preset: paper
scale: none
self-radius: 0.06
# As many as there are rows, so that d and r alone decide the count.
max-detectors: 1000

sweep: shell-spacing=0.02,0.04,0.06,0.08
variants:
  r=1:
    shell-rows: 1
  r=2:
    shell-rows: 2
  r=4:
    shell-rows: 4
