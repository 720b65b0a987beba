"""The one reader: a file or a pipe as blocks of whole rows."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np

from immuno_cli.core.schema import Schema
from immuno_cli.errors import ImmunoError
from immuno_cli.files.blocks import Block
from immuno_cli.files.decimals import DecimalMark
from immuno_cli.files.layout import HEAD_LINES, Layout, find_layout
from immuno_cli.files.records import check_length, decode, split_records, whole_lines
from immuno_cli.files.sources import gather, read_bytes, source_name
from immuno_cli.settings import Reading

EDGE_BYTES = 4096
_BOM = "\ufeff"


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

    def blocks(self, growing: bool = False) -> Iterator[Block]:
        """In a growing file a last line without a line end is taken to be half written, and left."""
        return self.blocks_of(
            gather(read_bytes(self.path, self.reading.encoding, self.position.offset)), growing
        )

    def blocks_of(self, pieces: Iterable[bytes], growing: bool = False) -> Iterator[Block]:
        unread = b""
        for piece in chain(pieces, [None]):
            final = piece is None
            self.progress(len(piece or b""))
            unread += piece or (
                b"\n" if final and not growing and unread and not unread.endswith(b"\n") else b""
            )
            if self.position.layout is None:
                unread = self._read_head(unread, final, growing)
            if self.position.layout is not None:
                block, unread = self._read_rows(unread, self.position.layout)
                if len(block):
                    yield block
        if unread.strip() and not growing and self.position.layout:
            raise ImmunoError(f"{self.source}, line {self.position.line}: unclosed quote")

    def _read_head(self, unread: bytes, final: bool, growing: bool) -> bytes:
        whole = whole_lines(unread)
        check_length(len(unread) - len(whole), self.source, 1, quoted=False)
        raw_lines = [match[0] for match in islice(re.finditer(rb"[^\r\n]*+(?:\r\n?|\n)", whole), HEAD_LINES)]
        lines = [decode(line, self.source, number) for number, line in enumerate(raw_lines, 1)]
        lines[:1] = [line.removeprefix(_BOM) for line in lines[:1]]
        layout = find_layout(lines, final, self.reading, self.schema, self.source)
        if layout is None and len(lines) == HEAD_LINES:
            raise ImmunoError(f"{self.source}: no table starts within the first {HEAD_LINES} lines")
        # Under a lone header a row of units may still be written.
        if layout is None or (growing and layout.header and not "".join(lines[layout.skip :]).strip()):
            return unread
        head = b"".join(raw_lines[: layout.skip]) or (
            _BOM.encode() if unread.startswith(_BOM.encode()) else b""
        )
        self.position.layout, self.position.line = layout, layout.skip + 1
        self.position.advance(head)
        return unread[len(head) :]

    def _read_rows(self, unread: bytes, layout: Layout) -> tuple[Block, bytes]:
        position = self.position
        if position.tail.endswith(b"\r") and unread.startswith(b"\n"):
            position.advance(b"\n")
            unread = unread[1:]
        whole = whole_lines(unread)
        records, lines, rest = split_records(
            decode(whole, self.source, position.line), layout.delimiter, self.source, position.line
        )
        used = len(whole) - len(rest.encode())
        if len(records):
            sizes = records.str.len_bytes().to_numpy()
            check_length(sizes.max(), self.source, lines[sizes.argmax()], quoted=False)
        check_length(len(unread) - used, self.source, lines[-1], quoted=bool(rest))
        position.advance(whole[:used])
        position.line = int(lines[-1])

        block = Block(self.source, layout, position.decimal, records, lines[:-1])
        skipped = records.str.strip_chars(" " if layout.delimiter == "\t" else None) == ""
        if layout.header:
            # Joined or rotated logs repeat their header.
            skipped |= (records == layout.header) | (records == _BOM + layout.header)
        return (block[np.flatnonzero(~skipped.to_numpy())] if skipped.any() else block), unread[used:]
