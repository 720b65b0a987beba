"""Training and test rows from one labelled table, such that the test tells training nothing."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from immuno_cli.core.arrays import Floats, Ints, Mask
from immuno_cli.core.encoding import Table, encode, encode_times
from immuno_cli.core.labels import is_normal, read_labels
from immuno_cli.core.schema import UNSEEN, Schema
from immuno_cli.core.times import gap_limit, gaps
from immuno_cli.core.training import Series
from immuno_cli.errors import ImmunoError


@dataclass(frozen=True)
class Labelled:
    """A whole table, encoded. Its breaks are those between files; each split finds the gaps in time."""

    series: Series
    times: Floats | None
    # Each row's index into `label_names`; -1 where it has no label.
    labels: Ints
    label_names: tuple[str, ...]

    @classmethod
    def read(cls, table: Table, breaks: Mask, schema: Schema, label_column: str) -> "Labelled":
        labels = read_labels(table, label_column)
        names = labels.drop_nulls().unique(maintain_order=True).to_list()
        numbers = labels.replace_strict(names, range(len(names)), default=-1, return_dtype=pl.Int64)
        series = Series(encode(table, schema), breaks, schema)
        return cls(series, encode_times(table, schema), numbers.to_numpy(), tuple(names))


@dataclass(frozen=True)
class SplitRule:
    # time: the earlier rows train. random, first: a random share, or the first share, of the normal rows.
    split: str = "random"
    # "all" leaks, in both of these, and is there to repeat published protocols.
    scale_on: str = "train"
    false_alarms_on: str = "held-out"


@dataclass(frozen=True)
class Split:
    train: Series
    # Starts with the training rows, which fill the first windows; `counted` marks the rows to measure.
    test: Series
    anomalous: Mask
    counted: Mask


def make_split(data: Labelled, self_label: str | None, share: float, rule: SplitRule, seed: int) -> Split:
    # Rows without a label have the index -1, which finds the appended False.
    normal = np.append(is_normal(pl.Series(data.label_names), self_label), False)[data.labels]
    anomalous = ~normal & (data.labels >= 0)
    if not anomalous.any() or not normal.any():
        raise ImmunoError("compare needs both normal and anomalous rows, and the labels show only one kind")

    order: Ints
    if rule.split == "time":
        order, cut = np.arange(len(normal)), _time_cut(anomalous, share)
        test = _in_time_order(data, cut)
    else:
        order, cut = _class_order(data, normal, rule.split == "random", seed), round(share * normal.sum())
        classes = np.where(normal, -1, data.labels)[order]
        schema = replace(data.series.schema, time_column=None)
        test = Series(data.series.values[order], np.diff(classes, prepend=-1) != 0, schema)

    learned = np.flatnonzero(normal[order][:cut])
    if not len(learned):
        raise ImmunoError(
            "the split leaves no normal row to learn from; change train-share or split in --config"
        )
    test = _with_categories_of(test, learned)
    if rule.scale_on == "all":
        test = _in_unit_cube(test)
    after_skipped_rows = np.diff(learned, prepend=0) > 1
    train = Series(test.values[learned], test.breaks[learned] | after_skipped_rows, test.schema)

    counted = (normal | anomalous)[order]
    if rule.false_alarms_on == "held-out" and share < 1:
        counted[:cut] = False
    return Split(train, test, anomalous[order], counted)


def _time_cut(anomalous: Mask, share: float) -> int:
    """Training ends at its share, or short of the first anomaly if it keeps enough or the test needs that.

    Rows after a fault are often still recovering, so the test should also hold healthy rows from before one.
    """
    cut, early = round(share * len(anomalous)), int(anomalous.argmax()) * 3 // 4
    return early if early < cut and (early >= cut / 2 or not anomalous[cut:].any()) else cut


def _in_time_order(data: Labelled, cut: int) -> Series:
    """All rows, broken at each step in time that the rows before `cut` show to be a gap."""
    series = data.series
    if data.times is None or (limit := gap_limit(data.times[:cut], series.breaks[:cut])) is None:
        return series
    breaks = series.breaks | gaps(data.times, limit)
    return Series(series.values, breaks, replace(series.schema, gap_limit=limit))


def _class_order(data: Labelled, normal: Mask, shuffled: bool, seed: int) -> Ints:
    """The normal rows, then each other class in turn, as the matrix paper forms its windows."""
    selves, others = np.flatnonzero(normal), np.flatnonzero(~normal & (data.labels >= 0))
    if shuffled:
        selves = np.random.default_rng(seed).permutation(selves)
    return np.concatenate([selves, others[np.argsort(data.labels[others], kind="stable")]])


def _with_categories_of(series: Series, learned: Ints) -> Series:
    """Number the categories as `train` would on these rows alone. Those that they lack become unseen."""
    values, columns = series.values.copy(), list(series.schema.columns)
    for index in np.flatnonzero(series.schema.categorical):
        column, codes = columns[index], series.values[:, index]
        seen, counts = np.unique(codes[learned][codes[learned] >= 0].astype(int), return_counts=True)
        if not len(seen):
            values[:, index] = np.nan
            continue
        names = [column.categories[code] for code in seen]
        frequent_first = np.lexsort((np.array(names), -counts))
        new_codes = np.full(len(column.categories), UNSEEN)
        new_codes[seen[frequent_first]] = np.arange(len(seen))
        values[codes >= 0, index] = new_codes[codes[codes >= 0].astype(int)]
        categories = tuple(names[place] for place in frequent_first)
        columns[index] = replace(column, categories=categories, slots=min(column.slots, len(seen)))
    return Series(values, series.breaks, replace(series.schema, columns=tuple(columns)))


def _in_unit_cube(series: Series) -> Series:
    finite = np.ma.masked_invalid(series.values)
    low, high = finite.min(axis=0).filled(0), finite.max(axis=0).filled(0)
    scaled = (series.values - low) / np.where(high > low, high - low, 1)
    return replace(series, values=np.where(series.schema.categorical, series.values, scaled))
