"""The stretches of training rows that were not learned."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.model.fit import Fitted
from immuno_cli.model.screening import episodes
from immuno_cli.numeric.arrays import Ints, medians


@dataclass(frozen=True, eq=False)
class PastFault:
    rows: Ints
    # The column that shows it most, if one does, and its farthest reading.
    column: int | None = None
    reading: float = 0.0
    is_rate: bool = False
    group: str | None = None


def past_faults(fitted: Fitted) -> list[PastFault]:
    far, readings, model = fitted.prepared.far, fitted.prepared.readings, fitted.model
    rows = np.flatnonzero(far.any(axis=1))
    rows = np.union1d(rows, fitted.screening.faults) if fitted.screening else rows
    faults, usual = [], medians(readings) if len(rows) else np.zeros(0)
    for own in np.split(rows, episodes(rows, model.ordered))[1:]:
        if not far[own].any():
            faults.append(PastFault(own))
            continue
        column = int(far[own].sum(axis=0).argmax())
        reading = readings[own[np.nan_to_num(np.abs(readings[own, column] - usual[column])).argmax()], column]
        faults.append(PastFault(own, column, float(reading), column in model.schema.counters))
    return faults
