"""Bytes as lines of text, and what makes a line unreadable in any format."""

import codecs

import polars as pl

from immuno_cli import limits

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


def whole_lines(data: bytes, ended: bool) -> bytes:
    """Without a last line that may yet grow. One that is too long already is not waited for."""
    size = max(map(data.rfind, LINE_ENDS)) + 1
    return data if ended or len(data) - size > limits.RECORD_BYTES else data[:size]


def decode(data: bytes) -> str:
    return data.decode(errors=MARK_UNDECODED)


def split_lines(text: str) -> pl.Series:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = pl.Series([text]).str.split("\n")[0]
    return lines if lines[-1] else lines[:-1]


def find_faults(records: pl.Series, text: str) -> tuple[pl.Series, pl.Series]:
    """The records of this text, fit to be written out, and why each cannot be read, or null."""
    too_long = records.str.len_bytes() > limits.RECORD_BYTES
    if "\0" not in text and UNDECODED not in text and not too_long.any():
        return records, records.clear(len(records))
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
