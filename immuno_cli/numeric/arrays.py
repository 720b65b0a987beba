"""Array types, and small helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Rng = np.random.Generator


def at_most(count: int, rows: NDArray[Any], rng: Rng) -> NDArray[Any]:
    return rows if len(rows) <= count else rows[np.sort(rng.choice(len(rows), count, replace=False))]


def squared_norms(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


def middles(values: Floats) -> tuple[Floats, Floats]:
    """Along the first axis, the lower and the upper median of what is not NaN. Quicker than NumPy's."""
    ranked, counts = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0, keepdims=True)
    lower, upper = (
        np.take_along_axis(ranked, at, axis=0)[0] for at in (np.maximum(counts - 1, 0) // 2, counts // 2)
    )
    return lower, upper


def medians(values: Floats) -> Floats:
    lower, upper = middles(values)
    return lower / 2 + upper / 2
