"""Bytes as lines of text, and what makes a line unreadable in any format."""

import codecs
import re
from collections.abc import Iterator

import polars as pl

from immuno_cli import limits
from immuno_cli.columns.table import no_texts

BOM = "\ufeff"
LINE_ENDS = (b"\n", b"\r")
# Stands for bytes that are no text. Unicode keeps it for a program's own use, while U+FFFD occurs in files.
UNDECODED = "\uffff"
MARK_UNDECODED = "immuno.mark"
codecs.register_error(MARK_UNDECODED, lambda error: (UNDECODED, error.end))

NOT_TEXT = "bytes that are no text; for another encoding give --encoding, such as cp1252 or utf-16"
TOO_LONG = f"line is longer than the limit of {limits.RECORD_BYTES >> 20} MiB"
_SHOWN_CHARACTERS = 200
# A crash leaves NULs in place of text. A few at the end of a cell are only its padding.
_HOLE = r'^\x00|\x00[^\x00,;\t|" ]|\x00{256}'


def whole_lines(data: bytes, ended: bool) -> memoryview:
    """Without a last line that may yet grow. One that is too long already is not waited for."""
    size = data.rfind(b"\n") + 1
    size = max(size, data.rfind(b"\r", size) + 1)
    return memoryview(data)[: None if ended or len(data) - size > limits.RECORD_BYTES else size]


def each_line(data: memoryview) -> Iterator[bytes]:
    """With its end. For the first few of many."""
    return (line[0] for line in re.finditer(rb"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+", data))


def decode(data: bytes | memoryview) -> str:
    return str(data, errors=MARK_UNDECODED)


def split_lines(text: str) -> pl.Series:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # As a CSV of one column. `str.split` would reserve 16 bytes for each character, and never free all of
    # them.
    # The header keeps Polars from taking the first bytes for the mark of a format.
    lines = pl.read_csv(
        f"line\n{text}".encode(),
        separator="\r",
        quote_char=None,
        schema={"line": pl.String},
        empty_string_is_null=False,
    )
    return lines.to_series().rechunk()


def find_faults(records: pl.Series, text: str) -> tuple[pl.Series, pl.Series]:
    """The records of this text, fit to be written out, and why each cannot be read, or null."""
    too_long = records.str.len_bytes() > limits.RECORD_BYTES
    if "\0" not in text and UNDECODED not in text and not too_long.any():
        return records, no_texts(len(records))
    record = pl.when(too_long).then(pl.first().str.head(_SHOWN_CHARACTERS)).otherwise(pl.first())
    fault = pl.coalesce(
        pl.when(record.str.contains(_HOLE)).then(pl.lit("line holds NUL bytes")),
        pl.when(too_long).then(pl.lit(TOO_LONG)),
        pl.when(record.str.contains(UNDECODED, literal=True)).then(pl.lit(NOT_TEXT)),
    )
    shown = (
        pl.when(fault.is_null())
        .then(record)
        .otherwise(record.str.replace_all(f"\\x00+|{UNDECODED}", "\ufffd"))
    )
    found = records.to_frame().select(record=shown, fault=fault)
    return found["record"], found["fault"]
