"""Arrays and data frames as tables, so that Python's data takes the same path as a file's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from immuno_cli.core.arrays import Floats, Ints
from immuno_cli.core.numbers import parse_numbers


@dataclass(frozen=True)
class ArrayTable:
    names: Sequence[str]
    array: Floats

    def __len__(self) -> int:
        return len(self.array)

    def numbers(self, columns: Sequence[int]) -> Floats:
        whole = list(columns) == list(range(len(self.names)))
        return np.ascontiguousarray(self.array if whole else self.array[:, columns])

    def cells(self, rows: Ints, columns: Ints) -> pl.Series:
        return pl.Series(self.array[rows, columns]).cast(pl.String)

    def place(self, row: int) -> str:
        return f"row {row}"


@dataclass(frozen=True)
class FrameTable:
    frame: pl.DataFrame

    @classmethod
    def of(cls, frame: Any) -> "FrameTable":
        """From a Polars frame, or a pandas one. Polars's own conversion of those needs pyarrow."""
        if isinstance(frame, pl.DataFrame):
            return cls(frame)
        columns = [
            pl.Series(str(name), column.to_numpy(float, na_value=np.nan))
            if column.dtype.kind in "fiu"
            else pl.Series(str(name), column.astype(str).to_numpy(object, na_value="").tolist(), pl.String)
            for name, column in frame.items()
        ]
        return cls(pl.DataFrame(columns))

    @property
    def names(self) -> Sequence[str]:
        return self.frame.columns

    def __len__(self) -> int:
        return len(self.frame)

    def numbers(self, columns: Sequence[int]) -> Floats:
        numbers = np.empty((len(columns), len(self)))
        for index, column in enumerate(map(self.frame.to_series, columns)):
            typed = column.dtype.is_numeric() or column.dtype == pl.Boolean
            numbers[index] = (
                column.cast(pl.Float64).to_numpy() if typed else parse_numbers(column.cast(pl.String))
            )
        return np.ascontiguousarray(numbers.T)

    def cells(self, rows: Ints, columns: Ints) -> pl.Series:
        order = np.argsort(columns, kind="stable")
        wanted, starts = np.unique(columns[order], return_index=True)
        groups = zip(wanted.tolist(), np.split(rows[order], starts[1:]), strict=False)
        pieces = [self.frame.to_series(column).gather(own).cast(pl.String) for column, own in groups]
        return pl.concat([pl.Series(dtype=pl.String), *pieces]).gather(np.argsort(order))

    def place(self, row: int) -> str:
        return f"row {row}"
