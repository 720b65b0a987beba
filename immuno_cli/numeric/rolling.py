"""Means and peaks over the last rows, by doubling, so that each depends on its own rows alone."""

import numpy as np

from immuno_cli.numeric.arrays import Floats


def fourfold(means: Floats, width: int) -> Floats:
    """From the means over `width` rows, those over four times as many. The first 3 × width rows get none."""
    sums = means[width:] + means[:-width]
    sums = sums[2 * width :] + sums[: -2 * width]
    sums *= 0.25
    return sums


def highest(values: Floats, width: int) -> Floats:
    """Over each `width` rows in a row, passing over NaN."""
    span = 1
    while span < width:
        more = min(span, width - span)
        values, span = np.fmax(values[more:], values[:-more]), span + more
    return values
