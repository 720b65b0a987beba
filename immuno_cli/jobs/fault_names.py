"""Which fault each label names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from immuno_cli import limits
from immuno_cli.columns.encode import as_whole_numbers, category_text
from immuno_cli.columns.labels import normal_words
from immuno_cli.columns.table import Table, column_text, find_columns
from immuno_cli.errors import ImmunoError, printable
from immuno_cli.jobs.given import written_alarms
from immuno_cli.model.kinds import UNKNOWN
from immuno_cli.numeric.arrays import Ints

NO_FAULT, NORMAL = -1, "normal"


def labels_in(table: Table, column: str) -> pl.Series:
    return column_text(table, find_columns([column], table.names)[0])


def labels_of(labels: Any, count: int) -> pl.Series:
    """From a list, an array or a series of any type, for so many rows."""
    found = np.asarray(labels.to_list() if isinstance(labels, pl.Series) else labels, object)
    if found.shape not in ((count,), (count, 1)):
        raise ImmunoError(f"y must be a name, or have a label for each of the {count:,} rows of X")
    return pl.Series([None if label is None else str(label) for label in found.ravel()], dtype=pl.String)


def all_labelled(table: Table, name: str) -> pl.Series:
    """One label for all rows. Where detect has found anomalies among them, the others are only context."""
    if FaultNames(()).codes(pl.Series([name]), adding=True)[0] == NO_FAULT:
        raise ImmunoError(f"'{printable(name)}' cannot name a fault; choose another name")
    alarms = written_alarms(table)
    chosen = alarms if alarms is not None and alarms.any() else np.ones(len(table), bool)
    return pl.Series([None, name]).gather(chosen.astype(int))


class FaultNames:
    """Labels match whatever their case or padding, and a fault keeps the spelling that it first came in."""

    def __init__(self, known: Sequence[str], normal_label: str | None = None) -> None:
        self.names = list(known)
        self._codes = {key: code for code, key in enumerate(_keys(pl.Series(known, dtype=pl.String)))}
        self._codes |= dict.fromkeys([*normal_words(normal_label), NORMAL, UNKNOWN, None], NO_FAULT)

    def codes(self, labels: pl.Series, adding: bool = False) -> Ints:
        """Each label's index among the names. Without `adding`, one past the last for a new name."""
        if not len(labels := labels.fill_null("")):
            return np.zeros(0, np.intp)
        distinct = labels.unique(maintain_order=True)
        keys = _keys(distinct).to_list()
        for key, name in zip(keys, _as_meant(distinct), strict=True):
            if adding and key not in self._codes:
                self._codes[key] = len(self.names)
                self._add(name)
        found = [self._codes.get(key, len(self.names)) for key in keys]
        return labels.replace_strict(distinct, found, return_dtype=pl.Int64).to_numpy().astype(np.intp)

    def _add(self, name: str) -> None:
        if len(name) > limits.KIND_NAME:
            raise ImmunoError(
                f"'{printable(name[:20])}...' is too long for the name of a fault; "
                f"the limit is {limits.KIND_NAME} characters"
            )
        if len(self.names) == limits.KINDS:
            raise ImmunoError(f"the labels name more kinds of fault than the limit of {limits.KINDS}")
        self.names.append(name)


def _as_meant(labels: pl.Series) -> pl.Series:
    """Without the apostrophe that detect puts before a formula, or the .0 that a whole number gains."""
    text = labels.str.strip_chars().str.replace(r"^'([=+\-@])", "${1}")
    return as_whole_numbers(text)


def _keys(labels: pl.Series) -> pl.Series:
    return category_text(_as_meant(labels))
