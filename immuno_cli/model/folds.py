"""Who learns which rows, and who scores them."""

import math

import numpy as np

from immuno_cli.errors import ImmunoError, counted
from immuno_cli.model.recipe import Recipe
from immuno_cli.model.screening import most_faults
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints, Rng, at_most

FOLDS = 5
# Of a table. So many rows give a false alarm rate of 1% to within about a tenth of itself.
_ENOUGH_HELD_OUT = 7_500
# A model keeps a score for each held-out row. So many set any usual rate closely.
_MOST_HELD_OUT = 50_000
# A fixed cut needs no threshold, and from so many rows one fold gives p-values enough.
_ENOUGH_FOR_ONE_FOLD = 5_000
# Rows to learn from, and rows to hold out.
Pair = tuple[Ints, Ints]


def training_pairs(rows: Ints, ordered: bool, recipe: Recipe, rng: Rng) -> list[Pair]:
    if not recipe.holds_out:
        return []
    pairs = _thinned(calibration_folds(rows, recipe.window_rows, ordered, rng), rng)
    return pairs[-1:] if not recipe.calibrated and len(rows) >= _ENOUGH_FOR_ONE_FOLD else pairs


def scan_pairs(rows: Ints, track: Track, window: int, rng: Rng) -> list[Pair]:
    pairs = series_folds(rows, len(track), window) if track.ordered else table_folds(rows, track.values)
    if not all(len(learned) for learned, _ in pairs):
        raise ImmunoError(f"{counted(len(rows), 'usable row')} are too few to judge each by the others")
    return _thinned(pairs, rng)


def _thinned(pairs: list[Pair], rng: Rng) -> list[Pair]:
    """Those that have rows to learn from, each with its share of the rows that are held out."""
    return [
        (learned, at_most(_MOST_HELD_OUT // len(pairs), held, rng)) for learned, held in pairs if len(learned)
    ]


def calibration_folds(rows: Ints, window: int, ordered: bool, rng: Rng) -> list[Pair]:
    """Neighbours in a series are alike, so its folds are contiguous, with a window's gap on each side."""
    pairs, needed = [], FOLDS if ordered else max(math.ceil(_ENOUGH_HELD_OUT * FOLDS / len(rows)), 2)
    for held in np.array_split(rows if ordered else rng.permutation(rows), min(FOLDS, len(rows)))[:needed]:
        apart = (rows <= held[0] - window) | (rows >= held[-1] + window) if ordered else ~np.isin(rows, held)
        pairs.append((rows[apart], held))
    return pairs


def series_folds(rows: Ints, count: int, window: int) -> list[Pair]:
    """For a scan of `count` rows. A fault may reach into the next fold, so the gap is a quarter of one."""
    folds, gap, pairs = fold_by_place(rows, count), max(window, count // FOLDS // 4), []
    for fold in range(FOLDS):
        start, stop = fold * count / FOLDS, (fold + 1) * count / FOLDS
        pairs.append((rows[(rows < start + 1 - gap) | (rows >= stop - 1 + gap)], rows[folds == fold]))
    return pairs


def fold_by_place(rows: Ints, count: int) -> Ints:
    return np.minimum(rows * FOLDS // count, FOLDS - 1)


def table_folds(rows: Ints, values: Floats) -> list[Pair]:
    """For a scan.

    Copies of a row share a fold and cannot vouch for each other, unless they are too many for a fault.
    """
    prints = _fingerprints(values[rows])
    _, which, copies = np.unique(prints, return_inverse=True, return_counts=True)
    recurs, folds = copies[which] > most_faults(len(rows), series=False), prints % FOLDS
    return [(rows[(folds != fold) | recurs], rows[folds == fold]) for fold in range(FOLDS)]


def fold_by_content(values: Floats) -> Ints:
    return _fingerprints(values) % FOLDS


def _fingerprints(values: Floats) -> Ints:
    """A hash of each row, so that it finds its fold in any order and in any sample."""
    bits = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
    factors = np.random.default_rng(0).integers(2**62, size=values.shape[1], dtype=np.uint64) * 2 + 1
    # Round numbers differ only in their high bits, which a product would lose.
    return (((bits ^ (bits >> 32)) * factors).sum(axis=1) >> 16).astype(np.int64)
