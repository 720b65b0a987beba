"""Array types, and two small helpers."""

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
