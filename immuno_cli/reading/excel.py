"""A sheet of an Excel workbook, turned into CSV."""

import io
import zipfile
from collections.abc import Iterator

import polars as pl

from immuno_cli import limits
from immuno_cli.errors import ImmunoError, listing

_PIECE_CELLS = 50_000
# Excel's day 0, on which a time of day without a date falls.
_NO_DATE = "1899-12-31 "


def sheet_as_csv(content: bytes, sheet: str | None, source: str) -> Iterator[bytes]:
    """Every cell, so that titles and units are found as in any other file."""
    import fastexcel

    _check_workbook(content, source)
    try:
        book = fastexcel.read_excel(content)
        name = _sheet_name(book.sheet_names, sheet, source)
        texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        raise ImmunoError(f"{source} cannot be read as a workbook: {str(error).splitlines()[0]}") from None
    if columns := [_cells(text, numbers[text.name]) for text in texts if text.count()]:
        cells = pl.DataFrame(columns)
        for piece in cells.iter_slices(_PIECE_CELLS // cells.width + 1):
            lines = piece.select(pl.all().replace("", None)).write_csv(include_header=False)
            # An empty row is a blank line.
            yield pl.Series([lines]).str.replace_all(r"(?m)^,+$", "")[0].encode()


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
