"""Which inputs are most responsible for an anomaly, and what they should have read.

Both ways of blaming take the input that a guard has named for each row, or NOBODY. They give a row of
inputs for each, the most responsible first and padded with NOBODY, and the values expected of them.
"""

import numpy as np

from immuno_cli.model.expectation import Expectation
from immuno_cli.numeric.arrays import Floats, Ints, Mask

NOBODY = -1
_MOST = 3
# A further input is named when it is this many squared deviations off.
_CLEAR = 20.0
# In spreads beyond the training range.
IMPOSSIBLE = 2.0
_PLAUSIBLE = 4.0


def blame_rows(expectation: Expectation, excess: Floats, inputs: Floats, named: Ints) -> tuple[Ints, Floats]:
    """Mend the most surprising input, then look again at what is left. `excess` is from `beyond_range`."""
    blamed, expected = np.full((len(inputs), _MOST), NOBODY), np.empty((len(inputs), _MOST))
    surprises = expectation.surprises(inputs)
    blamed[:, 0] = np.where(named == NOBODY, _most_suspect(surprises, excess)[0], named)
    partners = np.where(named == NOBODY, _partners(excess <= 0, surprises, blamed[:, 0]), NOBODY)

    rows = np.arange(len(inputs))
    for count in range(1, _MOST + 1):
        so_far = blamed[rows, :count]
        mended = expectation.without(inputs[rows], so_far)
        expected[rows, :count] = np.take_along_axis(mended, so_far, axis=1)
        if count == _MOST:
            break
        surprises, left = expectation.surprises(mended), excess[rows]
        for cells in (surprises, left):
            np.put_along_axis(cells, so_far, 0, axis=1)
        worst, clear = _most_suspect(surprises, left)
        rows = rows[clear]
        if not len(rows):
            break
        blamed[rows, count] = worst[clear]

    if len(rows := np.flatnonzero((partners != NOBODY) & (blamed[:, 1] == NOBODY))):
        blamed[rows, 1] = partners[rows]
        mended = expectation.without(inputs[rows], blamed[rows, 1:2])
        expected[rows, 1] = mended[np.arange(len(rows)), partners[rows]]
    return blamed, expected


def beyond_range(expectation: Expectation, low: Floats, high: Floats, inputs: Floats) -> Floats:
    """How far each input lies outside the training range, in its spreads."""
    points, (low, high) = expectation.scaled(inputs), expectation.scaled(np.stack([low, high]))
    if expectation.warp:
        # Amounts are about normal on their scale, so a few zeros in training do not make zero possible.
        reach = np.where(expectation.warp.knees > 0, _PLAUSIBLE, np.inf)
        low, high = np.maximum(low, -reach), np.minimum(high, reach)
    return np.maximum(points - high, low - points)


def _most_suspect(surprises: Floats, excess: Floats) -> tuple[Ints, Mask]:
    """For each row an input, and whether it is clearly wrong.

    Inputs that are wrong together agree with each other, and make a sound one seem the odd one out. So those
    that are wrong whatever the others read come first.
    """
    impossible = excess.max(axis=1) > IMPOSSIBLE
    worst = np.where(impossible, excess.argmax(axis=1), surprises.argmax(axis=1))
    return worst, impossible | (surprises.max(axis=1) > _CLEAR)


def _partners(in_range: Mask, surprises: Floats, worst: Ints) -> Ints:
    """The other side of a broken relation: where the worst input is in range, either could be at fault."""
    rows, others = np.arange(len(worst)), surprises.copy()
    others[rows, worst] = -np.inf
    second = others.argmax(axis=1)
    return np.where(
        in_range[rows, worst] & (others[rows, second] > surprises[rows, worst] / 2), second, NOBODY
    )


def blame_windows(
    expectation: Expectation, inputs: Floats, surprises: Floats, named: Ints
) -> tuple[Ints, Floats]:
    """Name the inputs whose part of the window is the most surprising, given each feature's surprise."""
    surprises = surprises.reshape(len(inputs), -1, inputs.shape[1]).max(axis=1)
    # Whitening spreads a fault over related inputs, so a further one must rival the worst.
    least = np.maximum(surprises.max(axis=1) / 2, _CLEAR / 2)
    rows, blamed = np.arange(len(inputs)), np.empty((len(inputs), _MOST), int)
    blamed[:, 0] = worst = np.where(named == NOBODY, surprises.argmax(axis=1), named)
    for rank in range(1, _MOST):
        surprises[rows, worst] = -np.inf
        worst = surprises.argmax(axis=1)
        blamed[:, rank] = np.where(surprises[rows, worst] >= least, worst, NOBODY)
    hidden = np.where(blamed == NOBODY, blamed[:, :1], blamed)
    return blamed, np.take_along_axis(expectation.without(inputs, hidden), hidden, axis=1)
