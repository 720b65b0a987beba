"""Array types, and the shape notes by which stored models are checked."""

from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Rng = np.random.Generator


def shaped(*sizes: str, kind: str = "f", finite: bool = True) -> Any:
    """Declare an array field. A size in capitals holds across the model, others within the one object."""
    return field(metadata={"sizes": sizes, "kind": kind, "finite": finite})


def at_most(count: int, rows: NDArray[Any], rng: Rng) -> NDArray[Any]:
    return rows if len(rows) <= count else rows[np.sort(rng.choice(len(rows), count, replace=False))]


def squared_norms(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)
