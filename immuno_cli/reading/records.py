"""The grammar of a table's text: bytes into records, and records into cells.

A quote is special only at the start of a cell, as in spreadsheets, so 5" of pipe is plain text.
"""

import re

import numpy as np
import polars as pl

from immuno_cli import limits
from immuno_cli.errors import ImmunoError
from immuno_cli.numeric.arrays import Ints

SPACES = " "
_QUOTED = r'"(?:[^"]|"")*'
# Between aligned columns a date and its time of day stay one cell.
WORD = rf'{_QUOTED}"|\d+[-/.]\d+[-/.]\d+ \d+:\d\d\S*|\S+'


def _escaped(delimiter: str) -> str:
    """The separator as a regular expression."""
    return f"\\x{ord(delimiter):02x}"


def totals_pattern(delimiter: str) -> str:
    """Matches a record whose first cell announces totals."""
    return rf'^ *"?(?i:(?:grand |sub-?)?totals?|sum|summe|gesamt|average|mean):?"? *{_escaped(delimiter)}'


def whole_lines(data: bytes) -> bytes:
    return data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]


def decode(data: bytes, source: str, line: int) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line += len(re.findall(rb"\r\n?|\n", data[: error.start]))
        raise ImmunoError(
            f"{source}, line {line}: not UTF-8 text; for another encoding give --encoding, such as cp1252 or "
            "utf-16; a binary file must be saved as CSV first"
        ) from None


def check_length(size: int, source: str, line: int, quoted: bool) -> None:
    if size > limits.RECORD_BYTES:
        hint = "; is a quote left unclosed?" if quoted else ""
        limit = f"{limits.RECORD_BYTES >> 20} MiB"
        raise ImmunoError(f"{source}, line {line}: a record is longer than the limit of {limit}{hint}")


def split_records(text: str, delimiter: str, source: str, line: int) -> tuple[pl.Series, Ints, str]:
    """Split whole lines. Returns the records, the line on which each starts and the next would, and what
    is left over because a quote is still open."""
    if '"' not in text:
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        # The blank first line keeps Polars from taking the text's first bytes for a sign of compression.
        records = pl.read_lines(b"\n" + text.encode()).to_series().rechunk()[1:]
        return records, line + np.arange(len(records) + 1), ""

    mark = _escaped(delimiter)
    cell = rf'(?: *{_QUOTED}(?:"[^{mark}\r\n]*|\z)|[^{mark}\r\n]*)'
    # The added letter makes sure that the last match is the unfinished record, and nothing else.
    found = pl.Series([text + "x"]).str.extract_all(rf"{cell}(?:{mark}{cell})*(?:\r\n|\r|\n|\z)")[0]
    records, rest = found[:-1].str.strip_chars_end("\r\n"), found[-1][:-1]
    inner_lines = np.zeros(len(records), int)
    broken = records.str.contains(r"[\r\n]").arg_true().to_numpy()
    inner_lines[broken] = records.gather(broken).str.count_matches(r"\r\n?|\n").to_numpy()
    lines = line + np.concatenate([[0], np.cumsum(inner_lines + 1)])

    # Two stray quotes would otherwise swallow the rows between them.
    strict = rf'(?: *{_QUOTED}" *|[^{mark}"]*)'
    stray = ~records.gather(broken).str.contains(rf"\A{strict}(?:{mark}{strict})*\z").to_numpy()
    if stray.any():
        raise ImmunoError(f"{source}, line {lines[broken[stray][0]]}: unclosed quote")
    return records, lines, rest


def split_cells(records: pl.Series, delimiter: str) -> tuple[pl.Series, Ints]:
    """All cells in one flat series, without their quotes, and how many each record has."""
    quoted = records.str.contains('"', literal=True).any()
    if delimiter == SPACES:
        lists = records.str.extract_all(WORD)
    elif quoted:
        mark = _escaped(delimiter)
        lists = (records + delimiter).str.extract_all(rf'(?: *{_QUOTED}"[^{mark}]*|[^{mark}]*){mark}')
    else:
        lists = records.str.split(delimiter)
    cells = lists.explode()
    if quoted:
        cells = cells.str.strip_suffix(delimiter)
        places = cells.str.contains('^ *"').arg_true()
        inside = cells.gather(places).str.strip_chars(" ").str.strip_prefix('"').str.strip_suffix('"')
        cells = cells.scatter(places, inside.str.replace_all('""', '"', literal=True))
    return cells, lists.list.len().to_numpy().astype(np.int64)
