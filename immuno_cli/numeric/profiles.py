"""Means of groups of rows, and of the slots of a cycle. NaN stands for nothing."""

import numpy as np

from immuno_cli.numeric.arrays import Floats, Ints


def group_means(values: Floats, groups: Ints, count: int) -> Floats:
    """One row for each of `count` groups."""
    means, sizes = np.empty((count, values.shape[1])), np.bincount(groups, minlength=count)
    for column, own in enumerate(values.T):
        counts = sizes
        if (missing := np.isnan(own)).any():
            own, counts = np.where(missing, 0, own), sizes - np.bincount(groups[missing], minlength=count)
        means[:, column] = np.bincount(groups, own, count) / np.where(counts, counts, np.nan)
    return means


def around(profiles: Floats, reach: int) -> Floats:
    """The mean of each slot and those within reach, round the cycle. Slots are the last axis but one."""
    count = profiles.shape[-2]
    wrapped = profiles.take(np.arange(-reach - 1, count + reach), axis=-2, mode="wrap")
    known = ~np.isnan(wrapped)
    sums, counts = (
        total[..., -count:, :] - total[..., :count, :]
        for total in (np.where(known, wrapped, 0).cumsum(axis=-2), known.cumsum(axis=-2))
    )
    return sums / np.where(counts, counts, np.nan)


def filled_in(profiles: Floats) -> Floats:
    """Empty slots get the mean of the nearest ones that are not, or 0 if all are."""
    profiles, reach = np.where(np.isnan(profiles).all(axis=-2, keepdims=True), 0, profiles), 1
    while np.isnan(profiles).any() and reach <= 2 * profiles.shape[-2]:
        profiles, reach = np.where(np.isnan(profiles), around(profiles, reach), profiles), 2 * reach
    return profiles
