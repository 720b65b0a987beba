"""Which rows a label column calls normal."""

from dataclasses import dataclass, field

import polars as pl

from immuno_cli.columns.encode import category_text
from immuno_cli.columns.table import Table, column_text, find_columns
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.numeric.arrays import Mask

_NORMAL = ["0", "false", "no", "normal"]
_ANOMALOUS = ["1", "true", "yes", "anomaly", "anomalous", "abnormal"]


@dataclass
class LabelSet:
    """Reads labels block by block, and keeps enough of them to check the set at the end."""

    column: str
    normal_label: str | None
    found: set[str] = field(default_factory=set)

    def read(self, table: Table) -> tuple[Mask, Mask]:
        """Which rows are normal, and which have a label."""
        labels = read_labels(table, self.column)
        normal = is_normal(labels, self.normal_label)
        self.found.update(labels.filter(normal).unique())
        if len(self.found) < 100:
            self.found.update(labels.drop_nulls().unique().head(100))
        return normal, labels.is_not_null().to_numpy()

    def check(self) -> None:
        check_labels(self.found, self.normal_label)


def read_labels(table: Table, column: str) -> pl.Series:
    """Each row's label in one spelling; null where it has none."""
    return category_text(column_text(table, find_columns([column], table.names)[0]))


def normal_words(normal_label: str | None) -> list[str]:
    return (
        _NORMAL if normal_label is None else category_text(pl.Series([normal_label])).drop_nulls().to_list()
    )


def is_normal(labels: pl.Series, normal_label: str | None) -> Mask:
    return labels.is_in(normal_words(normal_label)).fill_null(False).to_numpy()


def check_labels(found: set[str], normal_label: str | None) -> None:
    """Refuse a set of labels that leaves it open which rows are normal."""
    normal = found & set(normal_words(normal_label))
    listed = listing(sorted(found)) or "none"
    if normal_label is not None and not normal:
        raise ImmunoError(f"no row is labelled '{normal_label}'; the labels are {listed}")
    # Among numbered classes 0 is just one more, and of -1 and 1 either may be the normal one.
    if normal_label is None and not ("normal" in found or found and found <= {*_NORMAL, *_ANOMALOUS}):
        raise ImmunoError(f"the labels are {listed}; say which is normal with --normal-label")
