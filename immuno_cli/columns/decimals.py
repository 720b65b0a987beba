"""Whether a file's numbers use a decimal point or a decimal comma."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from immuno_cli.columns.numbers import TWO_WAYS
from immuno_cli.errors import ImmunoError
from immuno_cli.stored import stored

# Signs, currency marks and padding may stand around a number.
_AROUND = r"[^\w.,]*"
_TWO_WAYS = rf"^{_AROUND}{TWO_WAYS}{_AROUND}$"
_FRACTION = rf"\d+([eE][+-]?\d+)?{_AROUND}$"
# A mark that comes twice parts thousands, so the other one is the decimal mark.
_POINT = rf"^{_AROUND}[\d\s,'’]*\.{_FRACTION}|\d,\d{{3}},\d"
_COMMA = rf"^{_AROUND}[\d\s.'’]*,{_FRACTION}|^{_AROUND}\d{{1,3}}(\.\d{{3}}){{2}}{_AROUND}$"


@stored("decimal-mark")
@dataclass
class DecimalMark:
    """The first row with a clear number decides. Only earlier rows count, so blocks make no difference."""

    mark: str | None = None
    # Whether a number like 1.234 was read with a decimal point before any row had decided.
    assumed_point: bool = False

    def settle(self, cells: pl.Series, width: int, delimiter: str, place: Callable[[int], str]) -> str:
        """The mark for these cells, which hold `width` for each row."""
        # Most files decide at once, so a short look first saves a pass over the block.
        for count in (32 * width, len(cells)):
            if self.mark is None:
                self._look(cells.head(count), width, delimiter, place)
        return self.mark or "."

    def _look(self, cells: pl.Series, width: int, delimiter: str, place: Callable[[int], str]) -> None:
        if not cells.str.contains_any([".", ","]).any():
            return
        two_ways = cells.str.contains(_TWO_WAYS).fill_null(False)
        commas = cells.str.contains(",", literal=True).fill_null(False)
        if delimiter == ";":
            two_ways &= ~commas

        def first_row(found: pl.Series) -> int:
            return int(found.arg_true()[0]) // width if found.any() else len(cells)

        clear = cells.set(two_ways, None)
        point, comma = first_row(clear.str.contains(_POINT)), first_row(clear.str.contains(_COMMA))
        decided = min(point, comma)
        open_comma, open_point = first_row(two_ways & commas), first_row(two_ways & ~commas)
        if open_comma < decided:
            cell = cells.filter(two_ways & commas)[0].strip()
            raise ImmunoError(
                f"{place(open_comma)}: '{cell}' can be read two ways; give --decimal . or --decimal ,"
            )
        if comma < point and (self.assumed_point or open_point < comma):
            raise ImmunoError(
                f"{place(comma)}: a decimal comma, after numbers like 1.234 that can be read two ways; "
                "give --decimal , or --decimal ."
            )
        self.assumed_point |= open_point < decided
        if decided < len(cells):
            self.mark = "," if comma < point else "."
