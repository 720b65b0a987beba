"""Whether a column holds numbers with a unit, and in which unit to read them."""

import re

import numpy as np
import polars as pl

from immuno_cli.columns.numbers import parse_numbers
from immuno_cli.columns.units import KNOWN_UNIT, common_unit, split_units

_MOST_CODES = 10


def unit_of(present: pl.Series) -> str | None:
    """The unit of these cells, empty for bare numbers. None if they are no numbers."""
    amounts, units = split_units(present)
    # Zero is often written without a unit.
    unit = common_unit(units.filter(np.abs(parse_numbers(amounts)) > 0))
    is_number = ~np.isnan(parse_numbers(present, units=[unit]))
    numbers, words = present.filter(is_number).n_unique(), present.filter(~is_number).n_unique()
    if numbers > _MOST_CODES:
        # A sensor that mostly says "off" is still one, if its numbers are many and its words few.
        return unit if is_number.mean() > 0.5 or words <= 3 else None
    if (~np.isnan(parse_numbers(present))).mean() > 0.5:
        return unit
    # A few values such as 2xx or 4G may be names.
    apart = present.str.ends_with(f" {unit}").any()
    return unit if is_number.mean() > 0.95 and (apart or re.fullmatch(KNOWN_UNIT, unit)) else None
