"""Numbers as people and spreadsheets write them."""

from collections.abc import Sequence

import polars as pl

from immuno_cli.columns.units import size_in, split_units
from immuno_cli.numeric.arrays import Floats

ABSENT = ["", "na", "n/a", "#n/a", "nan", "null", "\\n", "<na>"]
# In a column of numbers these mean no reading too, but elsewhere they can be categories.
NO_NUMBER = [*ABSENT, "none", "-", "--", "?", ".", "[n/a]", "undefined"]

_GROUPED_BY_COMMA = r"^[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?$"
_GROUPED_BY_POINT = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"
# 1,234 and 1.234: a thousand and more, or little more than one.
TWO_WAYS = r"[1-9]\d{0,2}[.,]\d{3}"


def tidy(cells: pl.Expr) -> pl.Expr:
    """Drop what decorates a number: padding, currency and percent signs, and spaces between thousands."""
    return (
        cells.str.normalize("NFKC")
        .str.replace_all(r"^[\s$€£¥']+|[\s$€£¥%]+$", "")
        .str.replace_all(r"(\d)[ '’](\d{3})\b", "${1}${2}")
        .str.replace_all(r"(\d)[ '’](\d{3})\b", "${1}${2}")
        .str.replace(r"^[−–-][$€£¥]?", "-")
        .str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-${1}${2}")
    )


def parse_numbers(cells: pl.Series, decimal: str = ".", units: Sequence[str] = ()) -> Floats:
    """NaN where a cell is no number. `decimal` only matters for cells that can be read two ways.

    With `units`, the cells come row by row, and each is converted to the unit of its column.
    """
    quick = cells
    if decimal == ",":
        # A point parts thousands there, and must fail the quick reading.
        pointed = cells.str.contains(".", literal=True)
        quick = (cells.set(pointed, None) if pointed.any() else cells).str.replace(",", ".", literal=True)
    numbers = quick.cast(pl.Float64, strict=False)
    if numbers.null_count():
        failed = (numbers.is_null() & (cells != "")).arg_true()
        if len(failed) and units:
            targets = pl.Series(units).gather(failed % len(units))
            numbers.scatter(failed, _parse_with_units(cells.gather(failed), decimal, targets))
        elif len(failed):
            numbers.scatter(failed, _parse_decorated(cells.gather(failed), decimal))
    return numbers.to_numpy()


def _parse_with_units(cells: pl.Series, decimal: str, targets: pl.Series) -> pl.Series:
    amounts, units = split_units(cells)
    pairs = targets + "\n" + units
    sizes = pairs.replace_strict(
        {pair: size_in(*pair.rsplit("\n", 1)) for pair in pairs.unique()}, return_dtype=pl.Float64
    )
    # What only looked like a unit may be an exponent.
    numbers = pl.Series(parse_numbers(amounts.zip_with(sizes.is_not_null(), cells), decimal))
    return (numbers * sizes).round_sig_figs(14).zip_with(sizes.fill_null(1) != 1, numbers)


def _parse_decorated(cells: pl.Series, decimal: str) -> pl.Series:
    cell = pl.col("cell")
    by_comma, by_point = cell.str.contains(_GROUPED_BY_COMMA), cell.str.contains(_GROUPED_BY_POINT)
    clear = ~cell.str.contains(f"^[+-]?{TWO_WAYS}$")
    plain = (
        pl.when(by_comma & (clear | (decimal == ".")))
        .then(cell.str.replace_all(",", "", literal=True))
        .when(by_point & (clear | (decimal == ",")))
        .then(cell.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True))
        .otherwise(cell.str.replace(",", ".", literal=True))
    )
    return cells.to_frame("cell").select(tidy(cell)).select(plain.cast(pl.Float64, strict=False)).to_series()


def is_one_of(cells: pl.Series, words: list[str]) -> pl.Series:
    return cells.fill_null("").str.strip_chars().str.to_lowercase().is_in(words)
