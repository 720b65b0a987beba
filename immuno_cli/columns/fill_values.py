"""Numbers such as -9999 that a logger writes where it has no reading."""

import re

import numpy as np

from immuno_cli.columns.rows import LARGEST_NUMBER
from immuno_cli.numeric.arrays import Floats

_LEAST_SHARE, _LEAST_ROWS = 0.02, 3
_MOST_TRIED = 4
_LEAST_DISTINCT = 5
_NINES = re.compile(r"-?\d?9{3,}(\.9+)?")
# The ends of integer types, also in tenths.
_TYPE_LIMITS = (32767, 32768, 65535, 3276.7, 3276.8, 6553.5, 2**31 - 1, 2**31, 2**32 - 1)
# Climate and instrument formats fill with 1e20, 9.9e37 and the like.
_HUGE = 1e20


def find_fill_values(numbers: Floats) -> tuple[float, ...]:
    """Those that come often, look made up, and lie far from all readings."""
    finite = numbers[np.isfinite(numbers)]
    values, counts = np.unique(finite, return_counts=True)
    often = counts >= max(_LEAST_SHARE * len(finite), _LEAST_ROWS)
    frequent: list[float] = values[often][np.argsort(-counts[often], kind="stable")].tolist()
    notorious = list(filter(_is_notorious, frequent))
    # Zero and round positive numbers are real: a machine that is off, a timeout, a full load.
    negative = [value for value in frequent if value < 0 and re.fullmatch(r"-\d+(\.9+)?", f"{value:.10g}")]
    return tuple(
        value
        for value in sorted({*notorious, *negative[:_MOST_TRIED]})
        if _lies_apart(value, finite[~np.isin(finite, [value, *notorious])])
    )


def _is_notorious(value: float) -> bool:
    return bool(_NINES.fullmatch(f"{value:.10g}")) or abs(value) in _TYPE_LIMITS or abs(value) >= _HUGE


def _lies_apart(value: float, readings: Floats) -> bool:
    distinct = np.unique(readings)
    if len(distinct) < _LEAST_DISTINCT:
        return value < 0 and _is_notorious(value)
    bounded = np.clip(readings, -LARGEST_NUMBER, LARGEST_NUMBER)
    low, quarter, middle, high = np.quantile(bounded, [0.005, 0.25, 0.5, 0.995])
    step = np.median(np.diff(distinct))
    if value > middle:
        return bool(_is_notorious(value) and value - high > 3 * max(high - middle, step))
    # Where nothing else is negative, less distance is proof enough.
    reach = quarter - low if value < 0 <= low else 3 * (middle - low)
    return bool(low - value > max(reach, 3 * step))
