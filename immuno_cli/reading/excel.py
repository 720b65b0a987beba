"""A sheet of an Excel workbook, turned into CSV."""

import io
import re
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import polars as pl

from immuno_cli import limits
from immuno_cli.columns.numbers import TWO_WAYS
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.settings import Reading

_PIECE_CELLS = 50_000
# Excel's day 0, on which a time of day without a date falls.
_NO_DATE = "1899-12-31 "


def sheet_as_csv(content: bytes, reading: Reading, source: str) -> Iterator[bytes]:
    """Every cell, so that titles and units are found as in any other file."""
    import fastexcel

    def load(kind: Literal["string", "float", "boolean"]) -> pl.DataFrame:
        book = fastexcel.read_excel(content)
        name = _sheet_name(book.sheet_names, reading.sheet, source)
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars()

    _check_workbook(content, source)
    try:
        # Each reading parses the whole sheet, which is most of the time.
        with ThreadPoolExecutor(2) as pool:
            texts, numbers = pool.map(load, ("string", "float"))
        cells = pl.DataFrame([_cells(text, numbers[text.name]) for text in texts if text.count()])
        if reading.decimal == "," or any(column.str.contains(r"\d,\d").any() for column in cells):
            # Numbers that are stored as such have a truth value, and those in texts have none.
            stored = load("boolean")
            cells = pl.DataFrame([_unambiguous(own, stored[own.name].is_not_null()) for own in cells])
    except fastexcel.FastExcelError as error:
        raise ImmunoError(f"{source} cannot be read as a workbook: {str(error).splitlines()[0]}") from None
    for piece in cells.iter_slices(_PIECE_CELLS // max(cells.width, 1) + 1):
        lines = piece.select(pl.all().replace("", None)).write_csv(include_header=False)
        # An empty row is a blank line.
        yield re.sub(r"(?m)^,+$", "", lines).encode()


def _check_workbook(content: bytes, source: str) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if not any(name.startswith("xl/workbook.") for name in archive.namelist()):
            raise ImmunoError(f"{source} is a binary file, packed by zip; unpack it")
        if sum(member.file_size for member in archive.infolist()) > limits.KEPT_BYTES:
            raise ImmunoError(f"{source} unpacks to more than the limit of {limits.KEPT_BYTES >> 30} GiB")


def _sheet_name(names: list[str], sheet: str | None, source: str) -> str:
    known = {str(number): name for number, name in enumerate(names, 1)} | {
        name.lower(): name for name in names
    }
    if found := known.get((sheet or "1").lower()):
        return found
    raise ImmunoError(f"{source} has no sheet {sheet}; --sheet takes {listing(names)} or a number from 1")


def _cells(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, a number is cut to nine decimals."""
    cut = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(cut, texts.str.strip_prefix(_NO_DATE))


def _unambiguous(cells: pl.Series, is_number: pl.Series) -> pl.Series:
    """Beside texts with decimal commas, 1.234 would be more than a thousand, but 1.2340 is not."""
    return (cells + "0").zip_with(is_number & cells.str.contains(f"^-?{TWO_WAYS}$").fill_null(False), cells)
