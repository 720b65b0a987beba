"""Logistic regression between two sets of points."""

import numpy as np

from immuno_cli.numeric.arrays import Floats

_STEPS, _SETTLED = 15, 1e-3


def separating(usual: Floats, others: Floats, penalty: float) -> Floats:
    """The direction in which `others` lie. Both sets weigh the same, however few the others are."""
    points = np.vstack([usual, others])
    if points.shape[1] > len(points):
        # The answer lies in the space that the points span, which is smaller.
        basis, inner = np.linalg.qr(points.T)
        return basis @ separating(inner.T[: len(usual)], inner.T[len(usual) :], penalty)
    points = np.column_stack([points, np.ones(len(points))])
    wanted = np.arange(len(points)) >= len(usual)
    weights = np.where(wanted, 0.5 / len(others), 0.5 / len(usual))
    penalties = np.append(np.full(points.shape[1] - 1, penalty), 1e-6)
    found = np.zeros(points.shape[1])
    # Newton's method.
    for _ in range(_STEPS):
        chances = 0.5 + 0.5 * np.tanh(points @ found / 2)
        slope = points.T @ (weights * (chances - wanted)) + penalties * found
        curvature = (points.T * (weights * chances * (1 - chances))) @ points + np.diag(penalties)
        step = np.linalg.solve(curvature, slope)
        found -= step
        if np.abs(step).max() < _SETTLED:
            break
    return found[:-1]
