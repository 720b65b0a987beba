"""Which series of a fleet each row belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from immuno_cli.columns.rows import Groups
from immuno_cli.columns.schema import Habits
from immuno_cli.columns.table import Table, column_text, find_columns
from immuno_cli.numeric.arrays import Floats, Ints


def groups_of(table: Table, columns: Sequence[str]) -> Groups:
    """A group's name is its cells, with a slash between them. Names come in the order of their first rows."""
    cells = [
        column_text(table, place).fill_null("").alias(str(place))
        for place in find_columns(columns, table.names)
    ]
    distinct = pl.DataFrame(cells).unique(maintain_order=True)
    # A data frame may hold host 7 as 7.0.
    tidy = pl.all().str.strip_chars().str.replace(r"^(\d+)\.0$", "${1}")
    names = distinct.select(pl.concat_str(tidy, separator="/")).to_series()
    unique = names.unique(maintain_order=True).to_list()
    coded = distinct.with_columns(
        code=names.replace_strict(unique, range(len(unique)), return_dtype=pl.Int64)
    )
    codes = (
        pl.DataFrame(cells)
        .join(coded, distinct.columns, "left", maintain_order="left")["code"]
        .cast(pl.Int64)
        .to_numpy()
    )
    return Groups(
        unique, codes if table.flaws is None else np.where(table.flaws.is_null().to_numpy(), codes, -1)
    )


@dataclass(frozen=True, eq=False)
class Selection(Table):
    """Some of a table's rows, in any order."""

    table: Table
    rows: Ints

    @property
    def names(self) -> Sequence[str]:
        return self.table.names

    @property
    def habits(self) -> Habits:
        return self.table.habits

    @property
    def flaws(self) -> pl.Series | None:
        return None if self.table.flaws is None else self.table.flaws.gather(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def numbers(self, columns: Sequence[int], units: Sequence[str] = ()) -> Floats:
        return self.table.numbers(columns, units)[self.rows]

    def cells(self, rows: Ints, columns: Ints) -> pl.Series:
        return self.table.cells(self.rows[rows], columns)

    def place(self, row: int) -> str:
        return self.table.place(int(self.rows[row]))
