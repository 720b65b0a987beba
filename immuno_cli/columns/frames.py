"""Arrays and data frames as tables, so that Python's data takes the same path as a file's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from immuno_cli.columns.numbers import parse_numbers
from immuno_cli.columns.schema import Habits
from immuno_cli.columns.table import Table
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.numeric.arrays import Floats, Ints

_MOST_DIGITS = 38
# Databases write "infinity" as a date that no calendar has.
_MOST_DAYS = 3_000_000


@dataclass(frozen=True, eq=False)
class ArrayTable(Table):
    header: Sequence[str]
    array: Floats

    @property
    def names(self) -> Sequence[str]:
        return self.header

    def __getitem__(self, rows: slice) -> "ArrayTable":
        return ArrayTable(self.header, self.array[rows])

    def __len__(self) -> int:
        return len(self.array)

    def numbers(self, columns: Sequence[int], units: Sequence[str] = ()) -> Floats:
        whole = list(columns) == list(range(len(self.names)))
        return np.ascontiguousarray(self.array if whole else self.array[:, columns])

    def cells(self, rows: Ints, columns: Ints) -> pl.Series:
        return pl.Series(self.array[rows, columns]).cast(pl.String)

    def place(self, row: int) -> str:
        return f"row {row}"


@dataclass(frozen=True, eq=False)
class FrameTable(Table):
    frame: pl.DataFrame

    @classmethod
    def of(cls, frame: Any) -> "FrameTable":
        """From a Polars frame, or a pandas one. Polars's own conversion of those needs pyarrow."""
        if not isinstance(frame, pl.DataFrame):
            # An index of times is the time column, unless that is there already.
            if frame.index.dtype.kind == "M" and frame.index.name not in frame.columns:
                frame = frame.reset_index()
            if frame.columns.has_duplicates:
                raise ImmunoError(
                    f"duplicate column name {listing(frame.columns[frame.columns.duplicated()])}"
                )
            frame = pl.DataFrame([_from_pandas(str(name), column) for name, column in frame.items()])
        return cls(plain_columns(frame.lazy()).collect())

    @property
    def names(self) -> Sequence[str]:
        return self.frame.columns

    @property
    def habits(self) -> Habits:
        return Habits(
            coded=tuple(column.name for column in self.frame if column.dtype in (pl.Categorical, pl.Enum))
        )

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: slice) -> "FrameTable":
        return FrameTable(self.frame[rows])

    def numbers(self, columns: Sequence[int], units: Sequence[str] = ()) -> Floats:
        numbers = np.empty((len(columns), len(self)))
        for index, column in enumerate(map(self.frame.to_series, columns)):
            if column.dtype.is_numeric() or column.dtype == pl.Boolean:
                numbers[index] = column.cast(pl.Float64).to_numpy()
            else:
                numbers[index] = parse_numbers(column.cast(pl.String), units=units[index : index + 1])
        return np.ascontiguousarray(numbers.T)

    def cells(self, rows: Ints, columns: Ints) -> pl.Series:
        order = np.argsort(columns, kind="stable")
        wanted, starts = np.unique(columns[order], return_index=True)
        groups = zip(wanted.tolist(), np.split(rows[order], starts[1:]), strict=False)
        pieces = [self.frame.to_series(column).gather(own).cast(pl.String) for column, own in groups]
        return pl.concat([pl.Series(dtype=pl.String), *pieces]).gather(np.argsort(order))

    def place(self, row: int) -> str:
        return f"row {row}"


def is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc")


def as_pandas(frame: pl.DataFrame, index: Any) -> Any:
    import pandas

    return pandas.DataFrame({column.name: column.to_numpy(writable=True) for column in frame}, index)


def _from_pandas(name: str, column: Any) -> pl.Series:
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "fiu":
        return pl.Series(name, column.to_numpy(float, na_value=np.nan))
    text = pl.Series(name, column.astype(str).to_numpy(object, na_value="").tolist(), pl.String)
    return text.cast(pl.Categorical) if column.dtype.name == "category" else text


def plain_columns(table: pl.LazyFrame) -> pl.LazyFrame:
    """Nested objects become columns such as cpu.user. Columns that have no form in CSV are dropped."""
    while objects := [name for name, kind in table.collect_schema().items() if kind == pl.Struct]:
        table = table.unnest(pl.selectors.by_name(objects), separator=".")
    kinds = enumerate(table.collect_schema().dtypes())
    return table.select(_plain(pl.nth(place), kind) for place, kind in kinds if _has_text(kind))


def _has_text(kind: pl.DataType) -> bool:
    if isinstance(kind, pl.Decimal):
        return kind.precision <= _MOST_DIGITS
    return (
        kind.is_numeric()
        or kind.is_temporal()
        or kind in (pl.String, pl.Boolean, pl.Categorical, pl.Enum, pl.Null)
    )


def _plain(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    if kind == pl.Duration:
        return column.dt.total_seconds(fractional=True)
    if kind == pl.Date:
        return pl.when(column.to_physical().is_between(-_MOST_DAYS, _MOST_DAYS)).then(column)
    zone = re.fullmatch(r"([+-])(\d\d):?(\d\d)", getattr(kind, "time_zone", None) or "")
    if zone and isinstance(kind, pl.Datetime):
        # Polars can write times only in zones that have a name.
        offset = f"{zone[1].strip('+')}{zone[2]}h{zone[3]}m"
        shown = column.to_physical().cast(pl.Datetime(kind.time_unit)).dt.offset_by(offset)
        return shown.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{zone[0]}")
    return column
