"""The one reader: a file or a pipe as blocks of whole rows."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from immuno_cli import limits
from immuno_cli.columns.schema import Schema
from immuno_cli.columns.table import find_columns
from immuno_cli.errors import ImmunoError
from immuno_cli.numeric.arrays import Ints
from immuno_cli.reading import json_lines
from immuno_cli.reading.blocks import Block
from immuno_cli.reading.dialect import find_layout
from immuno_cli.reading.headers import continues_without_header, find_new_header, no_data
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.lines import (
    BOM,
    LINE_ENDS,
    TOO_LONG,
    decode,
    each_line,
    find_faults,
    split_lines,
    whole_lines,
)
from immuno_cli.reading.position import Position
from immuno_cli.reading.quotes import split_records
from immuno_cli.reading.records import quoted
from immuno_cli.reading.sources import gather, is_regular_file, read_bytes, source_name
from immuno_cli.settings import Reading

# The head, from which the layout is found, ends at whichever of these comes first.
_HEAD_LINES, _HEAD_BYTES = 100, 2**20
# Each cell of it is looked at several times, so wide rows make it shorter.
_WIDE_LINES, _WIDE_BYTES = 24, 2**15
# A block's fixed costs call for a large one. At this size, detect on a table stays under 200 MB.
_BLOCK_CELLS, _BLOCK_BYTES = 400_000, 4 * 2**20
# A row's results take as much memory as so many cells.
_ROW_CELLS = 4
# Rows, the count of lines that they use up, and the layout of the lines after those.
Step = tuple[Block, int, Layout]


class TableReader:
    def __init__(
        self,
        path: str,
        reading: Reading,
        schema: Schema | None = None,
        position: Position | None = None,
        progress: Callable[[int], None] = lambda size: None,
        known: Layout | None = None,
    ) -> None:
        """A followed log's files come with a `position`, and with the layout `known` from the file before."""
        self.progress, self.known = progress, known
        self.path, self.source, self.reading, self.schema = path, source_name(path), reading, schema
        self.position = position or Position()
        self.position.decimal.mark = reading.decimal or self.position.decimal.mark
        self.position.decimal.doubts_point = bool(schema and schema.habits.decimal_comma)
        self._wanted = schema.names if schema else []
        self._can_look_ahead = position is None and is_regular_file(path)
        self._unread, self._hint, self._scouting = b"", "", False
        # Until the first rows have shown their length.
        self._block_bytes = _HEAD_BYTES

    def blocks(self, growing: bool = False) -> Iterator[Block]:
        """In a growing file a last line without a line end is taken to be half written, and left."""
        pieces = read_bytes(self.path, self.reading, self.position.offset, self._expect_csv)
        return self.blocks_of(gather(pieces, lambda: self._block_bytes), growing)

    def blocks_of(self, pieces: Iterable[bytes], growing: bool = False) -> Iterator[Block]:
        for piece in pieces:
            self.progress(len(piece))
            self._unread += piece
            # Or it would be kept for as long as its rows are.
            del piece
            yield from self._whole_rows(final=False, ended=False)
        yield from self._whole_rows(final=True, ended=not growing)

    @property
    def left_unfinished(self) -> bool:
        """Whether a line was left for later. A lone header is finished."""
        lone_header = self.position.layout is None and self._unread.endswith(LINE_ENDS)
        return bool(self._unread.strip()) and not lone_header

    def _expect_csv(self, reading: Reading, hint: str) -> None:
        self.reading, self._hint = reading, hint
        self.position.decimal.mark = reading.decimal or self.position.decimal.mark

    def _whole_rows(self, final: bool, ended: bool) -> Iterator[Block]:
        """`final` says that this run reads no more, and `ended` that no more will be written."""
        position = self.position
        if position.layout is None:
            self._read_head(final, ended)
        while position.layout:
            self._finish_last_line()
            if (block := self._next_block(position.layout, ended)) is None:
                return
            if len(block):
                yield block

    def _next_block(self, layout: Layout, ended: bool) -> Block | None:
        """None if nothing can be read until more has come."""
        if not (data := whole_lines(self._unread, ended)):
            return None
        text = decode(data) if self.position.offset else decode(data).removeprefix(BOM)
        read, lines = self._read_objects if layout.json else self._read_records, split_lines(text)
        block, count, below = read(text, lines, layout, ended)
        if not count and below == layout:
            return None
        self._take_lines(data, count, every=count == len(lines))
        self.position.layout = below
        cells = max(count, 1) * (len(layout.names) + _ROW_CELLS)
        self._block_bytes = min(_BLOCK_CELLS * len(data) // cells, _BLOCK_BYTES)
        return block

    def _take(self, size: int) -> None:
        self.position.advance(memoryview(self._unread)[:size])
        self._unread = self._unread[size:]

    def _take_lines(self, data: memoryview, count: int, every: bool = False) -> None:
        self._take(len(data) if every else sum(map(len, islice(each_line(data), count))))
        self.position.line += count

    def _finish_last_line(self) -> None:
        """Pass over the rest of a line that was too long to wait for, or the second half of a CRLF."""
        if self.position.tail and not self.position.tail.endswith(LINE_ENDS):
            end = re.search(rb"[\r\n]", self._unread)
            self._take(end.end() if end else len(self._unread))
        if self.position.tail.endswith(b"\r") and self._unread.startswith(b"\n"):
            self._take(1)

    def _read_head(self, final: bool, ended: bool) -> None:
        data = whole_lines(self._unread, ended)
        lines, full = _head_lines(data)
        layout = self._find_layout(lines, final or full, growing=not (ended or full))
        if layout is None and full:
            raise ImmunoError(f"{self.source}: no table starts within the first {len(lines)} lines")
        # Under a lone header a row of units may still be written.
        if layout and (ended or full or "".join(lines[layout.skip :]).strip()):
            self._take_lines(data, layout.skip)
            self.position.layout = layout

    def _find_layout(self, lines: list[str], final: bool, growing: bool) -> Layout | None:
        if self.known and self.known.json:
            # Bad lines do not show that the format has changed. Only a header does.
            if json_lines.first_keys(lines, self._wanted):
                return self.known
            texts = pl.Series(lines, dtype=pl.String).str.strip_chars_end("\r\n")
            if not find_new_header(texts, replace(self.known, header=None), self._wanted):
                return None if growing else self.known
        if json_lines.is_json_lines(lines):
            return self._json_layout(lines, growing)
        if self.known and not self.known.json:
            continues = continues_without_header(lines, self.known, growing)
            if continues is not False:
                return replace(self.known, skip=0) if continues and lines else None
        if re.match(r'\s*\[\s*\{\s*"', "".join(lines[:3])):
            raise ImmunoError(f"{self.source} is a JSON array; give one object a line, as jq -c '.[]' does")
        if lines and len(lines[0]) > limits.RECORD_BYTES:
            raise ImmunoError(f"{self.source}, line 1: {TOO_LONG}")
        return find_layout(lines, final, self.reading, self.schema, self.source + self._hint)

    def _json_layout(self, lines: list[str], growing: bool) -> Layout | None:
        keys = json_lines.first_keys(lines, self._wanted)
        if not keys and not growing:
            raise ImmunoError(f"{self.source}, line 1: {json_lines.NOT_AN_OBJECT}")
        if keys and self._can_look_ahead:
            # A header in the output must name the keys of all lines.
            scout = TableReader(self.path, self.reading, position=Position())
            scout._scouting = True
            deque(scout.blocks(), maxlen=0)
            keys = list(scout.position.layout.names if scout.position.layout else keys)
            find_columns(self._wanted, keys, self.source)
        return json_lines.layout_of(keys, self._wanted) if keys else None

    def _read_records(self, text: str, lines: pl.Series, layout: Layout, ended: bool) -> Step:
        """Up to the next header that differs from the last."""
        records = split_records(text, lines, layout, ended)
        texts, faults = find_faults(records.texts, text)
        if len(records.strays):
            faults = faults.scatter(records.strays, faults.gather(records.strays).fill_null("unclosed quote"))
        is_row, count, below = ~no_data(texts, layout).to_numpy(), records.starts[-1], layout
        if found := find_new_header(texts, layout, self._wanted or layout.names):
            place, below = found
            is_row[place:], count = False, records.starts[place + 1]
        block = self._block(layout, texts, records.starts[:-1], faults)
        return block if is_row.all() else block[np.flatnonzero(is_row)], int(count), below

    def _read_objects(self, text: str, lines: pl.Series, layout: Layout, ended: bool) -> Step:
        """Up to the next new key."""
        self.position.decimal.mark = "."
        lines, faults = find_faults(lines, text)
        records, below = json_lines.convert(lines.str.strip_prefix(BOM), layout, self._wanted, self._scouting)
        count = len(records)
        lines, faults = lines[:count], faults[:count]
        if not len(bad := records.is_null().arg_true()):
            return self._block(layout, records, np.arange(count), faults), count, below
        faults = faults.scatter(bad, faults.gather(bad).fill_null(json_lines.NOT_AN_OBJECT))
        records = records.scatter(bad, [quoted(line, ",") for line in lines.gather(bad)])
        block = self._block(layout, records, np.arange(count), faults)
        return block[np.flatnonzero(lines.str.contains(r"\S").to_numpy())], count, below

    def _block(self, layout: Layout, records: pl.Series, lines: Ints, faults: pl.Series) -> Block:
        return Block(self.source, layout, self.position.decimal, records, self.position.line + lines, faults)


def _head_lines(data: memoryview) -> tuple[list[str], bool]:
    """The lines of the head that have come so far, and whether that is all of it."""
    lines: list[str] = []
    size = 0
    for line in each_line(data):
        lines.append(decode(line) if lines else decode(line).removeprefix(BOM))
        size += len(line.rstrip(b"\r\n"))
        enough = len(lines) >= (_WIDE_LINES if len(line) * _WIDE_LINES > _WIDE_BYTES else _HEAD_LINES)
        if enough or size > (_HEAD_BYTES if len(lines) > 2 else limits.RECORD_BYTES):
            return lines, True
    return lines, False
