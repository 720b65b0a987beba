"""Sizes past which input is refused. docs/input.md lists them for users."""

RECORD_BYTES = 4 * 2**20
RECORD_LINES = 10_000
COLUMNS = 5_000
CATEGORIES = 10_000
GROUPS = 20_000
FEATURES = 20_000
WINDOW = 1_000
DETECTORS = 100_000
ACCEPTED_ROWS = 20_000
KINDS = 100
KIND_NAME = 100
MODEL_BYTES = 512 * 2**20
CONFIG_BYTES = 2**20
TOP_ROWS = 1_000_000
RUNS = 100_000
KEPT_BYTES = 2**30

# Where every row has to be kept: accept, teach, and the published verdict.
WHOLE_ROWS = 1_000_000
WHOLE_CELLS = 20_000_000
# The wide rows that --pivot makes of a whole table.
PIVOT_CELLS = 200_000_000

# Past these, train and compare do not refuse, but work on an even sample.
SAMPLE_ROWS = 100_000
SAMPLE_CELLS = 6_000_000
SAMPLE_BYTES = 256 * 2**20

# Past this, the metrics file leaves out groups that have no open incident.
LABELLED_GROUPS = 1_000
# The sample of a fleet, or of the long rows that --pivot reads, may have this many cells in all.
FLEET_SAMPLE_CELLS = 20_000_000
