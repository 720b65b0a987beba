# Li et al. (2008), Fig. 5. Name your copy of StatLib's "biomed" data (OpenML 481) as DATA: a CSV file
# with the four blood measures and a column "class". If it has other columns, pick the four with --columns.
label-column: class
normal-label: normal
# The paper learns from all 134 normal rows, so only the second share has held-out ones to alarm on.
train-share: [1, 0.8]
scale-on: all
repeats: 50

preset: paper

sweep: self-radius=0.02:0.2:0.02
variants:
  # The paper does not say how many representatives it keeps.
  shells:
    max-detectors: 40
  v-detector:
    algorithm: v-detector
