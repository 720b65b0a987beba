"""The one look at whether training rows can be trusted.

Rows that stand apart from all others are a past fault, and are not learned, unless they recur: then they are
a rare mode. They can stand apart in one column, or as a tight group in all. In a series, neighbouring rows
are one episode; in a table, each row is. Of the remaining rows, the strangest few are doubtful, and shape no
detector.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from immuno_cli.algorithms.ranks import RankScale
from immuno_cli.model.features import trust
from immuno_cli.numeric.arrays import Floats, Ints, Mask, Rng, medians, quantiles, sorted_columns
from immuno_cli.numeric.clusters import neighbourhoods, strangeness
from immuno_cli.numeric.distances import nearest

_LEAST_ROWS = 10
# More episodes than this recur: at least 3, and one more for so many rows of a table or a series, up to 24.
_ROWS_PER_FAULT = {False: 100, True: 1_000}
_LEAST_GROUP = 25
# The gap below a fault, in widths of its column: a shift needs 3 deviations of normal noise, and a spike 10.
_APART = 0.6
# Rows of a series that are at most this far from each other are one episode.
_NEAR = 5
_TAIL_ROWS = 6
# In upper quartiles of the score: 4 deviations, if it were normal.
_HIGH = 6
# In upper quartiles of a column: about 2.7 deviations, if it is normal. A fault may take up to a fifth of the
# rows without moving that far.
_RAISED = 4
_CANDIDATE_SHARE, _MOST_CANDIDATES, _NEIGHBOURS = 0.07, 7_000, 10


@dataclass(frozen=True, eq=False)
class Screening:
    faults: Ints
    modes: list[Ints]
    # For each point. Algorithms leave out the highest.
    strangeness: Floats


def episodes(rows: Ints, series: bool) -> Ints:
    """Where each episode starts among these rising row numbers."""
    return np.flatnonzero(np.diff(rows, prepend=-np.inf) > (_NEAR if series else 0))


def most_faults(count: int, series: bool) -> int:
    return int(np.clip(count // _ROWS_PER_FAULT[series], 3, _LEAST_GROUP - 1))


def _is_fault(rows: Ints, count: int, series: bool) -> bool:
    """A change that has lasted until the end of a series may well be the new normal."""
    return not (series and len(rows) >= _NEAR and rows[-1] >= count - _NEAR)


def far_cells(values: Floats, series: bool) -> Mask:
    """The cells of the few episodes that stand apart in their column."""
    far = np.zeros(values.shape, bool)
    centres = medians(values)
    for column in range(len(centres)) if series else np.flatnonzero(_have_gaps(values, centres)):
        centre, known = centres[column], np.flatnonzero(~np.isnan(values[:, column]))
        for side in (1, -1) if len(known) >= _LEAST_ROWS else ():
            for rows in _far_episodes(side * (values[known, column] - centre), abs(centre), series):
                far[known[rows], column] = True
    return far


def _have_gaps(values: Floats, centres: Floats) -> Mask:
    """A quick look at all columns of a table, which spares most of them the close one."""
    ranked = sorted_columns(np.nan_to_num(values - centres))
    ends = np.stack([-ranked[:, :_LEAST_GROUP], ranked[:, : -_LEAST_GROUP - 1 : -1]])
    return np.asarray((ends[..., :-1] > (1 + _APART) * ends[..., 1:]).any(axis=(0, 2)))


def _far_episodes(deviations: Floats, level: float, series: bool) -> list[Ints]:
    """On the upper side. `level` is the size of the usual reading."""
    count, heights = len(deviations), deviations
    bar = _RAISED * quantiles(deviations, 0.75)[0]
    if series:
        # What lasts counts double.
        around = sliding_window_view(np.pad(deviations, _NEAR - 1, "reflect"), 2 * _NEAR - 1)
        heights = np.maximum(deviations, 2 * np.sort(around)[:, _NEAR - 1])
    raised = np.flatnonzero(heights > bar)
    if not len(raised):
        return []
    edges = np.append(episodes(raised, series), len(raised))
    peaks = np.maximum.reduceat(heights[raised], edges[:-1])
    order = np.argsort(-peaks, kind="stable")
    ranked = np.concatenate([peaks[order], -np.sort(-heights[heights <= bar])])
    width = np.ptp(quantiles(deviations[heights <= bar], 0.02, 0.98))
    for found in range(min(most_faults(count, series), count // _LEAST_ROWS, len(peaks)), 0, -1):
        rest, deeper = ranked[found], ranked[min(found + _TAIL_ROWS, len(ranked) - 1)]
        # In a heavy tail, wide gaps are usual. How fast the tail grows below the gap tells how wide.
        usual_gap = _APART * max(rest, width) * (rest / deeper if deeper > 0 else 1) ** 2
        gap = ranked[found - 1] - rest
        if gap > usual_gap and not (
            series and _may_have_wandered(deviations, heights > rest, gap / max(usual_gap, 1e-300))
        ):
            spans = [_span(raised[edges[one] : edges[one + 1]], heights, rest) for one in order[:found]]
            # A few rows may be one step of a coarse sensor or, among equal readings, a rare event.
            least = rest + 2 * _APART * max(rest, width) if bar > 0 else 100 * max(level, rest, 1)
            spans = [rows for rows in spans if len(rows) >= _NEAR or heights[rows].max() > least]
            return [rows for rows in spans if _is_fault(rows, count, series)]
    return []


def _may_have_wandered(deviations: Floats, apart: Mask, gaps: float) -> bool:
    """A wandering column has shown little of its range. But it does not leap, and then stay."""
    steps, edges = np.abs(np.diff(deviations)), np.diff(apart)
    leaps = (
        apart.sum() >= _NEAR * len(episodes(np.flatnonzero(apart), True))
        and steps[edges].max() > np.ptp(deviations[~apart]) / 2
    )
    return not leaps and gaps * trust(deviations[~apart, None])[0] ** 0.5 <= 1


def _span(rows: Ints, heights: Floats, rest: float) -> Ints:
    """From the first to the last of an episode's rows that is beyond all the rest."""
    beyond = rows[heights[rows] > rest]
    return np.arange(beyond[0], beyond[-1] + 1)


def screen(points: Floats, rows: Ints, series: bool, rng: Rng) -> Screening:
    """Look for tight groups that stand apart. `rows` are the points' row numbers, and so are the results."""
    # On ranks, so that a few heavy tails do not decide alone.
    strange = strangeness(RankScale.fit(points).apply(points), rng)
    count = min(int(_CANDIDATE_SHARE * len(points)), _MOST_CANDIDATES)
    faults, modes = [rows[:0]], list[Ints]()
    if count >= _LEAST_GROUP:
        order = np.argsort(-strange, kind="stable")
        candidates, others = np.sort(order[:count]), points[order[count:]]
        # Copies of one row would fill each other's lists of neighbours.
        distinct, copies = np.unique(points[candidates], axis=0, return_inverse=True)
        labels = neighbourhoods(distinct, _NEIGHBOURS)[copies.ravel()]
        for label in np.flatnonzero(np.bincount(labels) >= _LEAST_GROUP):
            members = candidates[labels == label]
            if _stands_apart(points[members], others):
                rare = len(episodes(rows[members], series)) <= most_faults(len(rows), series)
                (faults if rare and _is_fault(rows[members], rows[-1], series) else modes).append(
                    rows[members]
                )
    return Screening(np.concatenate(faults), modes, strange)


def _stands_apart(group: Floats, others: Floats) -> bool:
    """Whether the way to the nearest other row is long beside the group's own width. A tail's is not."""
    centre = group.mean(axis=0)
    winner, square = nearest(centre[None], others)
    gap = np.sqrt(square[0])
    along = (group - centre) @ (others[winner[0]] - centre) / max(gap, 1e-12)
    return bool(gap > max(3 * along.std(), np.sqrt(group.var(axis=0).sum()), 1))


def within_categories(strange: Floats, codes: Floats) -> Floats:
    """How much stranger each row is than others of its categories. A minority is no fault."""
    strange = strange.copy()
    for column in codes.T:
        _, kinds, sizes = np.unique(column, return_inverse=True, return_counts=True)
        ranked = strange[np.lexsort((strange, kinds))]
        usual = ranked[sizes.cumsum() - sizes + sizes // 2] - np.median(strange)
        strange -= np.where(sizes >= _LEAST_ROWS, usual, 0)[kinds]
    return strange


def lasting_highs(scores: Floats, window: int) -> Mask:
    """In a series whose median score is 0: the rows of stretches that stay far above the rest.

    Each is a fault, though no column need show it. Left in, a few would be all of the strangest 1%.
    """
    raised = np.flatnonzero(scores > _HIGH * max(float(np.quantile(scores, 0.75)), 1e-3))
    lasting = np.zeros(len(scores), bool)
    for rows in np.split(raised, episodes(raised, series=True))[1:]:
        lasting[rows] = len(rows) >= max(2 * window, _LEAST_ROWS)
    return lasting
