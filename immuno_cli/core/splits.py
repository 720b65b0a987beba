"""Training and test rows from one labelled table, such that the test tells training nothing."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from immuno_cli.core.arrays import Ints, Mask
from immuno_cli.core.labels import is_normal
from immuno_cli.core.training import Series
from immuno_cli.errors import ImmunoError


@dataclass(frozen=True)
class Labelled:
    series: Series
    # Each row's index into `label_names`; -1 where it has no label.
    labels: Ints
    label_names: tuple[str, ...]

    @classmethod
    def of(cls, series: Series, labels: pl.Series) -> "Labelled":
        names = labels.drop_nulls().unique(maintain_order=True).to_list()
        return cls(
            series, labels.replace_strict(names, range(len(names)), default=-1).to_numpy(), tuple(names)
        )


@dataclass(frozen=True)
class SplitRule:
    """The choices other than the defaults leak, and are there to repeat published protocols."""

    # auto: by time if rows are ordered, else at random. first: the first rows of the self class.
    split: str = "auto"
    # all: min-max scale over every row, test rows included.
    scale_on: str = "train"
    # all: count false alarms over the training rows too.
    false_alarms_on: str = "held-out"


@dataclass(frozen=True)
class Split:
    train: Series
    # Starts with the training rows, which fill the first windows; `counted` marks the rows to measure.
    test: Series
    anomalous: Mask
    counted: Mask
    by_time: bool


def make_split(data: Labelled, self_label: str | None, share: float, rule: SplitRule, seed: int) -> Split:
    series = data.series
    if rule.scale_on == "all":
        low, high = np.nanmin(series.values, axis=0), np.nanmax(series.values, axis=0)
        scaled = (series.values - low) / np.where(high > low, high - low, 1)
        series = replace(series, values=np.where(series.schema.categorical, series.values, scaled))
    normal = np.append(is_normal(pl.Series(data.label_names), self_label), False)[data.labels]
    anomalous = ~normal & (data.labels >= 0)
    if not anomalous.any() or not normal.any():
        raise ImmunoError("compare needs both normal and anomalous rows, and the labels show only one kind")

    by_time = rule.split == "time" or rule.split == "auto" and series.schema.time_column is not None
    if by_time:
        order, breaks, cut = np.arange(len(normal)), series.breaks, _time_cut(anomalous, share)
        learned = np.flatnonzero(normal[:cut])
        train_breaks = breaks[learned] | (np.diff(learned, prepend=0) > 1)
    else:
        series = replace(series, schema=replace(series.schema, time_column=None))
        selves = np.flatnonzero(normal)
        selves = selves if rule.split == "first" else np.random.default_rng(seed).permutation(selves)
        others = np.flatnonzero(anomalous)
        order, cut = (
            np.concatenate([selves, others[np.argsort(data.labels[others], kind="stable")]]),
            round(share * len(selves)),
        )
        breaks = np.diff(np.where(normal, -1, data.labels)[order], prepend=-1) != 0
        learned, train_breaks = order[:cut], breaks[:cut]

    counted = (normal | anomalous)[order]
    if rule.false_alarms_on == "held-out" and share < 1:
        counted[:cut] = False
    train, test = (
        Series(series.values[learned], train_breaks, series.schema),
        Series(series.values[order], breaks, series.schema),
    )
    return Split(train, test, anomalous[order], counted, by_time)


def _time_cut(anomalous: Mask, share: float) -> int:
    """Training ends at its share, or at the first anomaly if that leaves it enough."""
    cut, first = round(share * len(anomalous)), int(anomalous.argmax())
    return first if first < cut and (first >= cut / 2 or not anomalous[cut:].any()) else cut
