"""Training and test rows from one labelled table, such that the test tells training nothing."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from immuno_cli.columns.encode import encode, with_own_categories
from immuno_cli.columns.labels import is_normal, read_labels
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import Schema
from immuno_cli.columns.table import Table
from immuno_cli.columns.times import one_clock
from immuno_cli.errors import ImmunoError
from immuno_cli.model.parts import recoded
from immuno_cli.numeric.arrays import Ints, Mask


@dataclass(frozen=True, eq=False)
class Labelled:
    """A whole table, encoded."""

    rows: Rows
    schema: Schema
    label_names: tuple[str, ...]
    # Each row's index into `label_names`; -1 where it has no label.
    labels: Ints

    @classmethod
    def read(cls, table: Table, breaks: Mask | None, schema: Schema, label_column: str) -> "Labelled":
        labels = read_labels(table, label_column)
        names = labels.drop_nulls().unique(maintain_order=True).to_list()
        numbers = labels.replace_strict(names, range(len(names)), default=-1, return_dtype=pl.Int64)
        rows, order = encode(table, schema, breaks), np.arange(len(table))
        # However a fleet's file is sorted, its earlier rows are to train.
        if rows.groups and rows.times is not None:
            order = np.argsort(one_clock(rows.times, schema.month_first), kind="stable")
        return cls(rows[order], schema, tuple(names), numbers.to_numpy()[order])


@dataclass(frozen=True)
class SplitRule:
    # time: the earlier rows train. random, first: a random share, or the first share, of the normal rows.
    split: str = "random"
    # "all" leaks, in both of these, and is there to repeat published protocols.
    scale_on: str = "train"
    false_alarms_on: str = "held-out"


@dataclass(frozen=True, eq=False)
class Split:
    schema: Schema
    train: Rows
    # Starts with the training rows, which fill the first windows; `counted` marks the rows to measure.
    test: Rows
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
        test, schema = data.rows, data.schema
    else:
        order, cut = _class_order(data, normal, rule.split == "random", seed), round(share * normal.sum())
        classes = np.where(normal, -1, data.labels)[order]
        schema = replace(data.schema, time_column=None)
        test = replace(data.rows[order], breaks=np.diff(classes, prepend=-1) != 0, times=None, clock=None)

    learned = np.flatnonzero(normal[order][:cut])
    if not len(learned):
        raise ImmunoError(
            "the split leaves no normal row to learn from; change train-share or split in --config"
        )
    schema = with_own_categories(test.values[learned], whole := schema)
    test = recoded(test, whole, schema)
    if rule.scale_on == "all":
        test = _in_unit_cube(test, schema)
    train = test.only(learned)

    counted = (normal | anomalous)[order]
    if rule.false_alarms_on == "held-out" and share < 1:
        counted[:cut] = False
    return Split(schema, train, test, anomalous[order], counted)


def _time_cut(anomalous: Mask, share: float) -> int:
    """Training ends at its share, or short of the first anomaly if it keeps enough or the test needs that.

    Rows after a fault are often still recovering, so the test should also hold healthy rows from before one.
    """
    cut, early = round(share * len(anomalous)), int(anomalous.argmax()) * 3 // 4
    return early if early < cut and (early >= cut / 2 or not anomalous[cut:].any()) else cut


def _class_order(data: Labelled, normal: Mask, shuffled: bool, seed: int) -> Ints:
    """The normal rows, then each other class in turn, as the matrix paper forms its windows."""
    selves, others = np.flatnonzero(normal), np.flatnonzero(~normal & (data.labels >= 0))
    if shuffled:
        selves = np.random.default_rng(seed).permutation(selves)
    return np.concatenate([selves, others[np.argsort(data.labels[others], kind="stable")]])


def _in_unit_cube(rows: Rows, schema: Schema) -> Rows:
    finite = np.ma.masked_invalid(rows.values)
    low, high = finite.min(axis=0).filled(0), finite.max(axis=0).filled(0)
    scaled = (rows.values - low) / np.where(high > low, high - low, 1)
    return replace(rows, values=np.where(schema.categorical, rows.values, scaled))
