"""Sizes past which input is refused. docs/input.md lists them for users."""

RECORD_BYTES = 4 * 2**20
COLUMNS = 5_000
CATEGORIES = 10_000
FEATURES = 20_000
WINDOW = 1_000
DETECTORS = 100_000
ACCEPTED_ROWS = 20_000
MODEL_BYTES = 512 * 2**20
CONFIG_BYTES = 2**20
RUNS = 100_000
