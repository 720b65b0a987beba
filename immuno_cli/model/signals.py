"""What incidents are found from: five views of each numeric column, and three of the score."""

from enum import IntEnum

import numpy as np

from immuno_cli.model.norms import Norms
from immuno_cli.numeric.arrays import Floats, Mask
from immuno_cli.numeric.rolling import fourfold


class View(IntEnum):
    DEVIATION = 0
    MEAN_OF_4 = 1
    MEAN_OF_16 = 2
    # With its rhythm left in: a record is worth knowing of at any hour.
    READING = 3
    # The mean size of the reading's last 8 steps, which shows a spike on a wandering level.
    ROUGHNESS = 4


# How many rows each view averages over. A row is in two steps, so eight steps count as four rows.
WIDTHS = np.array([1, 4, 16, 1, 4], np.float32)[:, None]
# The earlier rows that the views reach back to.
LEAD = 15
# Two steps of a coarse reading never stand out, nor does rounding noise in a constant.
_GRAINS, _LEAST_HEIGHT = 2.1, 1e-4


def empty_lead(columns: int) -> Floats:
    """What stands before a series' first row, in the form of `sources`: no deviation, and no reading."""
    return np.full((2, LEAD, columns), [[[0]], [[np.nan]]], np.float32)


def least_heights(grain: Floats, widths: Floats | float = 1.0) -> Floats:
    """What a view that averages over `widths` rows must pass, whatever the series has shown."""
    return np.maximum(_GRAINS * grain / widths, _LEAST_HEIGHT)


def sources(norms: Norms, values: Floats, readings: Floats, scores: Floats) -> Floats:
    """For each row: the deviations and the readings, each with the score as a last column."""
    rows = np.empty((2, len(values), len(norms.columns) + 1), np.float32)
    rows[0, :, :-1], rows[1, :, :-1] = norms.deviations(values), norms.deviations(readings, of_readings=True)
    # Scores have a far heavier tail than the deviations that they come from.
    rows[:, :, -1] = np.log1p(np.maximum(scores, 0))
    if (unknown := np.isnan(rows[0])).any():
        rows[0, unknown], rows[1, unknown] = 0, np.nan
    return rows


def watched(columns: int, alone: bool) -> Mask:
    """By side, view and column. Of a column that is `alone`, the score tells nothing more."""
    mask = np.ones((2, len(View), columns), bool)
    mask[1, View.ROUGHNESS] = mask[1, :, -1] = mask[0, View.READING :, -1] = False
    mask[:, :, -1] &= not alone
    return mask


def views(rows: Floats, size: int) -> list[Floats]:
    """For each view, the rows after the lead in blocks of this size. The last block is filled up with NaN."""
    _, count, columns = rows.shape
    deviations, readings = np.concatenate(
        [rows, np.full((2, (LEAD - count) % size, columns), np.nan, np.float32)], axis=1
    )
    four, steps = fourfold(deviations, 1), np.abs(np.diff(readings, axis=0))
    found = (deviations, four, fourfold(four, 4), readings, fourfold((steps[1:] + steps[:-1]) / 2, 2))
    return [view[LEAD - len(readings) :].reshape(-1, size, columns) for view in found]


def peaks_of(blocks: list[Floats]) -> Floats:
    """By block, side, view and column. The low side has its sign turned, so both are treated alike."""
    peaks = np.empty((len(blocks[0]), 2, len(View), blocks[0].shape[2]), np.float32)
    for view, one in enumerate(blocks):
        by_row = np.ascontiguousarray(one.swapaxes(0, 1))
        peaks[:, 0, view], peaks[:, 1, view] = np.fmax.reduce(by_row), -np.fmin.reduce(by_row)
    return peaks
