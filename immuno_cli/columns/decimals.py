"""Whether a file's numbers use a decimal point or a decimal comma."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from immuno_cli.columns.numbers import TWO_WAYS
from immuno_cli.columns.units import UNIT
from immuno_cli.errors import ImmunoError
from immuno_cli.numeric.arrays import Mask
from immuno_cli.stored import stored

# Signs, currency marks and padding may stand around a number, and a unit after it.
_AROUND = r"[^\w.,]*"
_END = rf"{_AROUND}(?:{UNIT} *)?$"
_TWO_WAYS = rf"^{_AROUND}{TWO_WAYS}{_END}"
_HUNDREDS = rf"^{_AROUND}[1-9]\d\d{_END}"
_FRACTION = rf"\d+([eE][+-]?\d+)?{_END}"
# A mark that comes twice parts thousands, so the other one is the decimal mark.
_POINT = rf"^{_AROUND}[\d\s,'’]*\.{_FRACTION}|\d,\d{{3}},\d"
_COMMA = rf"^{_AROUND}[\d\s.'’]*,{_FRACTION}|^{_AROUND}\d{{1,3}}(\.\d{{3}}){{2}}{_END}"


@stored("decimal-mark")
@dataclass
class DecimalMark:
    """The first row with a clear number decides. Only earlier rows count, so blocks make no difference."""

    mark: str | None = None
    # Whether a number like 1.234 was read with a decimal point before any row had decided.
    assumed_point: bool = False
    # Whether the model learned from decimal commas, so that no point is assumed.
    doubts_point: bool = False
    # The columns that have had such a number, and those that have had one like 910.
    dotted_columns: tuple[int, ...] = ()
    hundreds_columns: tuple[int, ...] = ()

    def settle(
        self, cells: pl.Series, columns: Sequence[int], delimiter: str, place: Callable[[int], str]
    ) -> str:
        """The mark for these cells, which come row by row."""
        # Most files decide at once, so a short look first saves a pass over the block.
        for count in (32 * len(columns), len(cells)):
            if self.mark is None:
                self._look(cells.head(count), columns, delimiter, place)
        return self.mark or "."

    def _look(
        self, cells: pl.Series, columns: Sequence[int], delimiter: str, place: Callable[[int], str]
    ) -> None:
        def matching(pattern: str) -> Mask:
            return cells.str.contains(pattern).fill_null(False).to_numpy().reshape(-1, len(columns))

        def first_row(found: Mask) -> int:
            return int(found.any(axis=1).argmax()) if found.any() else len(cells)

        if not cells.str.contains_any([".", ","]).any():
            if delimiter != ",":
                hundreds = matching(_HUNDREDS)
                self._refuse(self._mixed(np.zeros_like(hundreds), hundreds, columns), cells, place)
            return
        two_ways, commas = matching(_TWO_WAYS), matching(",")
        if delimiter == ";":
            two_ways = two_ways & ~commas
        point, comma = first_row(matching(_POINT) & ~two_ways), first_row(matching(_COMMA) & ~two_ways)
        decided = min(point, comma)
        dotted, doubtful = (two_ways & ~commas)[:decided], (two_ways & commas)[:decided]
        if delimiter != ",":
            mixed = self._mixed(dotted, matching(_HUNDREDS)[:decided], columns)
            doubtful = doubtful | mixed | (dotted & self.doubts_point)
        self._refuse(doubtful, cells, place)
        self.assumed_point |= bool(dotted.any())
        if comma < point and self.assumed_point:
            raise ImmunoError(
                f"{place(comma)}: a decimal comma, after numbers like 1.234 that can be read two ways; "
                "give --decimal , or --decimal ."
            )
        if decided < len(cells):
            self.mark = "," if comma < point else "."

    @staticmethod
    def _refuse(doubtful: Mask, cells: pl.Series, place: Callable[[int], str]) -> None:
        for index in np.flatnonzero(doubtful)[:1].tolist():
            cell, where = cells[index].strip(), place(index // doubtful.shape[1])
            what = f"'{cell}'" if re.search("[.,]", cell) else f"'{cell}' follows numbers like 1.234, which"
            raise ImmunoError(f"{where}: {what} can be read two ways; give --decimal . or --decimal ,")

    def _mixed(self, dotted: Mask, hundreds: Mask, columns: Sequence[int]) -> Mask:
        """Cells from which on a column has both 910 and 1.090, so that the point may part thousands."""
        had_dotted = np.logical_or.accumulate(dotted) | np.isin(columns, self.dotted_columns)
        had_hundreds = np.logical_or.accumulate(hundreds) | np.isin(columns, self.hundreds_columns)
        self.dotted_columns = _with_found(self.dotted_columns, dotted, columns)
        self.hundreds_columns = _with_found(self.hundreds_columns, hundreds, columns)
        return (dotted | hundreds) & had_dotted & had_hundreds


def _with_found(known: tuple[int, ...], found: Mask, columns: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted({*known, *np.array(columns)[found.any(axis=0)].tolist()}))
