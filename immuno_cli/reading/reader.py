"""The one reader: a file or a pipe as blocks of whole rows."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from immuno_cli.columns.decimals import DecimalMark
from immuno_cli.columns.schema import Schema
from immuno_cli.errors import ImmunoError
from immuno_cli.reading.blocks import Block
from immuno_cli.reading.dialect import Layout, find_layout
from immuno_cli.reading.records import check_length, decode, split_records, totals_pattern, whole_lines
from immuno_cli.reading.sources import gather, read_bytes, source_name
from immuno_cli.settings import Reading

EDGE_BYTES = 4096
_BOM = "\ufeff"
# The head, from which the layout is found, ends at whichever of these comes first.
_HEAD_LINES, _HEAD_BYTES = 100, 2**20


@dataclass
class Position:
    """How far a source has been read, and all that is needed to go on from there."""

    offset: int = 0
    line: int = 1
    layout: Layout | None = None
    decimal: DecimalMark = field(default_factory=DecimalMark)
    # The first and the last bytes read, by which the same file is known again.
    head: bytes = b""
    tail: bytes = b""

    def advance(self, data: bytes) -> None:
        self.offset += len(data)
        self.head += data[: EDGE_BYTES - len(self.head)]
        self.tail = (self.tail + data[-EDGE_BYTES:])[-EDGE_BYTES:]

    def fingerprint(self) -> str:
        return hashlib.sha256(self.head + self.tail).hexdigest()


class TableReader:
    def __init__(
        self,
        path: str,
        reading: Reading,
        schema: Schema | None = None,
        position: Position | None = None,
        progress: Callable[[int], None] = lambda size: None,
    ) -> None:
        self.progress = progress
        self.path, self.source, self.reading, self.schema = path, source_name(path), reading, schema
        self.position = position or Position(decimal=DecimalMark(reading.decimal))
        self._unread = b""

    def blocks(self, growing: bool = False) -> Iterator[Block]:
        """In a growing file a last line without a line end is taken to be half written, and left."""
        pieces = read_bytes(self.path, self.reading.encoding, self.position.offset, self._expect_plain_csv)
        return self.blocks_of(gather(pieces), growing)

    def blocks_of(self, pieces: Iterable[bytes], growing: bool = False) -> Iterator[Block]:
        for piece in pieces:
            self.progress(len(piece))
            self._unread += piece
            yield from self._whole_rows(final=False, growing=growing)
        if self._unread and not growing and not self._unread.endswith(b"\n"):
            self._unread += b"\n"
        yield from self._whole_rows(final=True, growing=growing)
        if self._unread.strip() and not growing and self.position.layout:
            raise ImmunoError(f"{self.source}, line {self.position.line}: unclosed quote")

    def _expect_plain_csv(self) -> None:
        """Typed formats arrive as CSV about which nothing need be guessed."""
        self.reading = Reading(delimiter=",", decimal=".", header=True)
        self.position.decimal.mark = "."

    def _whole_rows(self, final: bool, growing: bool) -> Iterator[Block]:
        if self.position.layout is None:
            self._read_head(final, growing)
        if self.position.layout is not None and len(block := self._read_rows(self.position.layout)):
            yield block

    def _take(self, size: int) -> None:
        self.position.advance(self._unread[:size])
        self._unread = self._unread[size:]

    def _read_head(self, final: bool, growing: bool) -> None:
        raw_lines, full = self._head_lines()
        lines = [decode(line, self.source, number) for number, line in enumerate(raw_lines, 1)]
        lines[:1] = [line.removeprefix(_BOM) for line in lines[:1]]
        layout = find_layout(lines, final or full, self.reading, self.schema, self.source)
        if layout is None and full:
            raise ImmunoError(f"{self.source}: no table starts within the first {len(lines)} lines")
        # Under a lone header a row of units may still be written.
        if layout is None or (growing and not full and not "".join(lines[layout.skip :]).strip()):
            return
        bom = len(_BOM.encode()) if self._unread.startswith(_BOM.encode()) else 0
        self._take(sum(map(len, raw_lines[: layout.skip])) or bom)
        self.position.layout, self.position.line = layout, layout.skip + 1

    def _head_lines(self) -> tuple[list[bytes], bool]:
        """The whole lines of the head that have come so far, and whether that is all of it."""
        lines: list[bytes] = []
        size = 0
        for line in self._unread.splitlines(keepends=True)[:_HEAD_LINES]:
            check_length(len(line), self.source, len(lines) + 1, quoted=False)
            if line.endswith((b"\r", b"\n")):
                lines.append(line)
                size += len(line.rstrip(b"\r\n"))
            if len(lines) == _HEAD_LINES or (size > _HEAD_BYTES and len(lines) > 2):
                return lines, True
        return lines, False

    def _read_rows(self, layout: Layout) -> Block:
        position = self.position
        # The last piece ended in the middle of a CRLF.
        if position.tail.endswith(b"\r") and self._unread.startswith(b"\n"):
            self._take(1)
        whole = whole_lines(self._unread)
        text = decode(whole, self.source, position.line)
        records, lines, rest = split_records(text, layout.delimiter, self.source, position.line)
        if len(records):
            sizes = records.str.len_bytes().to_numpy()
            check_length(sizes.max(), self.source, lines[sizes.argmax()], quoted=False)
        self._take(len(whole) - len(rest.encode()))
        check_length(len(self._unread), self.source, lines[-1], quoted=bool(rest))
        position.line = int(lines[-1])

        block = Block(self.source, layout, position.decimal, records, lines[:-1])
        no_data = _no_data(records, layout)
        return block[np.flatnonzero(~no_data.to_numpy())] if no_data.any() else block


def _no_data(records: pl.Series, layout: Layout) -> pl.Series:
    """Blank lines, totals, and the headers that joined or rotated logs repeat."""
    # A line of tabs is a row of empty cells where tabs are the separator.
    blank = "^ *$" if layout.delimiter == "\t" else r"^\s*$"
    found = records.str.contains(
        f"{blank}|{totals_pattern(layout.delimiter)}" if layout.starts_with_figure else blank
    )
    if layout.header:
        found |= (records == layout.header) | (records == _BOM + layout.header)
    return found
