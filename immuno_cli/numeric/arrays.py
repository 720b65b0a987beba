"""Array types, and small helpers."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
# Quoted, since judging need not load numpy.random.
Rng: TypeAlias = "np.random.Generator"
_SHORT = 8
_NARROW = 32


def by_column(rows: NDArray[Any]) -> NDArray[Any]:
    """Stored column by column where columns are few. NumPy is several times slower along short rows."""
    return np.asfortranarray(rows) if rows.shape[1] < _NARROW else rows


def at_most(count: int, rows: NDArray[Any], rng: Rng) -> NDArray[Any]:
    return rows if len(rows) <= count else rows[np.sort(rng.choice(len(rows), count, replace=False))]


def squared_norms(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


def sorted_columns(rows: Floats) -> Floats:
    """Each column as a rising row. NumPy is slow to sort across memory."""
    ranked = np.moveaxis(rows, 0, -1).copy()
    ranked.sort()
    return ranked


def middles(values: Floats) -> tuple[Floats, Floats]:
    """Along the first axis, the lower and the upper median of what is not NaN. Quicker than NumPy's."""
    ranked = _ranked(values)
    if not np.isnan(ranked[-1]).any():
        return ranked[(len(ranked) - 1) // 2], ranked[len(ranked) // 2]
    counts = (~np.isnan(values)).sum(axis=0, keepdims=True)
    lower, upper = (
        np.take_along_axis(ranked, at, axis=0)[0] for at in (np.maximum(counts - 1, 0) // 2, counts // 2)
    )
    return lower, upper


def _ranked(values: Floats) -> Floats:
    """Sorted along the first axis, NaN last. NumPy is slow at many short sorts."""
    if len(values) > _SHORT or values.ndim == 1:
        return np.moveaxis(sorted_columns(values), -1, 0)
    ranked = values.copy()
    for turn in range(len(ranked)):
        low, high = ranked[turn % 2 : -1 : 2], ranked[turn % 2 + 1 :: 2]
        low[:], high[:] = np.fmin(low, high), np.maximum(low, high)
    return ranked


def medians(values: Floats) -> Floats:
    lower, upper = middles(values)
    return lower / 2 + upper / 2


def quantiles(values: Floats, *shares: float) -> list[Floats]:
    """Along the first axis, of values without NaN. NumPy's takes five times as long on a small table."""
    ranked, found = _ranked(values), []
    for place in (share * (len(values) - 1) for share in shares):
        below, above = ranked[math.floor(place)], ranked[math.ceil(place)]
        found.append(below + (above - below) * (place % 1))
    return found


def evenly(most: int, count: int) -> Ints:
    """The places of at most so many of `count` rows, spread over all of them."""
    return np.arange(count) if count <= most else np.arange(most) * count // most


def stretches_held_out(count: int, gap: int, folds: int = 5) -> list[tuple[Ints, Ints]]:
    """Pairs of places to learn from and a stretch to hold out, `gap` apart. Those without the former go."""
    places = np.arange(count)
    pairs = [
        (places[(places < held[0] - gap) | (places > held[-1] + gap)], held)
        for held in np.array_split(places, min(folds, count))
    ]
    return [pair for pair in pairs if len(pair[0])]


def rows_like(model: Floats, table: Floats, rows: Ints) -> Floats:
    """These rows of the table, stored in the same order as `model`."""
    return table.T.take(rows, axis=1).T if model.strides[0] < model.strides[1] else table.take(rows, axis=0)


def places_of(cells: Mask) -> tuple[Ints, Ints]:
    """The rows and columns of the few that are set, in the order of memory. Quicker than `np.nonzero`."""
    if cells.flags.c_contiguous:
        return np.divmod(np.flatnonzero(cells), cells.shape[1])
    return np.divmod(np.flatnonzero(cells.T), len(cells))[::-1]


def even_slices(count: int, most: int) -> list[slice]:
    step = math.ceil(count / math.ceil(count / most))
    return [slice(start, start + step) for start in range(0, count, step)]
