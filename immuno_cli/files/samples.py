"""The rows of any number of files, or an even sample of them, held in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from immuno_cli.core.arrays import Floats, Ints, Mask
from immuno_cli.core.encoding import find_columns
from immuno_cli.core.labels import LabelSet
from immuno_cli.core.schema import Schema
from immuno_cli.errors import ImmunoError, counted, listing
from immuno_cli.files.blocks import Block
from immuno_cli.files.sources import source_name
from immuno_cli.files.tables import TableReader
from immuno_cli.settings import Reading, Settings

_MOST_ROWS, _MOST_CELLS, _MOST_BYTES = 100_000, 6_000_000, 2**28
# Where every row has to be kept, a larger table is refused.
_WHOLE_ROWS, _WHOLE_CELLS = 1_000_000, 20_000_000
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Sample:
    """A table made of one block for each file, with the first file's columns."""

    parts: list[Block]
    # Each row's number in the whole input. Each new file skips one, so that it does not continue the last.
    numbers_in_input: Ints
    rows_read: int

    @property
    def names(self) -> Sequence[str]:
        return self.parts[0].names

    def __len__(self) -> int:
        return len(self.numbers_in_input)

    @property
    def breaks(self) -> Mask:
        return np.diff(self.numbers_in_input, prepend=-2) > 1

    @property
    def notes(self) -> list[str]:
        """What was assumed about the top of each file."""
        notes = []
        for part in self.parts:
            header = part.layout.header
            if header is None:
                notes.append(f"{part.source} has no header, so its first row is data")
            if skipped := part.layout.skip - (0 if header is None else len(header.splitlines())):
                notes.append(f"{part.source}: {counted(skipped, 'line')} of titles or units skipped")
        return notes

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum([0, *map(len, self.parts)])

    def _places(self, part: Block, columns: Sequence[int]) -> Ints:
        return np.array(
            find_columns([self.names[column] for column in columns], part.names, part.source), int
        )

    def numbers(self, columns: Sequence[int]) -> Floats:
        return np.vstack([part.numbers(self._places(part, columns).tolist()) for part in self.parts])

    def cells(self, rows: Ints, columns: Ints) -> pl.Series:
        if len(self.parts) == 1:
            return self.parts[0].cells(rows, columns)
        owners = self._starts.searchsorted(rows, "right") - 1
        wanted, which = np.unique(columns, return_inverse=True)
        pieces = [
            part.cells(
                rows[owners == index] - self._starts[index],
                self._places(part, wanted.tolist())[which[owners == index]],
            )
            for index, part in enumerate(self.parts)
        ]
        return pl.concat(pieces).gather(np.argsort(np.argsort(owners, kind="stable")))

    def place(self, row: int) -> str:
        owner = int(self._starts.searchsorted(row, "right")) - 1
        return self.parts[owner].place(row - self._starts[owner])


def read_sample(
    paths: Sequence[str],
    reading: Reading,
    settings: Settings,
    normal_only: bool = False,
    whole: bool = False,
    schema: Schema | None = None,
    progress: Callable[[int], None] = lambda size: None,
) -> Sample:
    """Read to the end. Past the size limits, keep stretches of rows spread evenly over the input."""
    stretch = max(200, 5 * (settings.window or 1))
    kept: list[tuple[Block, Ints]] = []
    share, rows_read = 1.0, 0

    def thinned(block: Block, numbers: Ints) -> tuple[Block, Ints]:
        # Steps of the golden ratio are even at every share, and fall in with no period of the data.
        chosen = np.flatnonzero(numbers // stretch * _GOLDEN % 1 < share)
        # Adding nothing copies the text, which lets go of the rest of its block.
        return replace(block, records=block.records.gather(chosen) + "", lines=block.lines[chosen]), numbers[
            chosen
        ]

    for block, numbers in _numbered_rows(paths, reading, settings, normal_only, schema, progress):
        rows_read += len(block)
        kept.append(thinned(block, numbers))
        while _too_large([block for block, _ in kept], whole, 4 * stretch):
            if whole:
                raise ImmunoError(
                    f"this job keeps every row, up to a limit of {_WHOLE_ROWS:,} rows or {_WHOLE_CELLS:,} cells"
                )
            share *= 0.8
            kept = [thinned(*pair) for pair in kept]
        kept = [pair for pair in kept if len(pair[1])]
    if not kept:
        raise ImmunoError(f"no rows in {listing(map(source_name, paths))}")

    by_file: dict[int, list[Block]] = {}
    for block, _ in kept:
        by_file.setdefault(id(block.decimal), []).append(block)
    parts = [
        replace(
            blocks[0],
            records=pl.concat([b.records for b in blocks], rechunk=True),
            lines=np.concatenate([b.lines for b in blocks]),
        )
        for blocks in by_file.values()
    ]
    return Sample(parts, np.concatenate([numbers for _, numbers in kept]), rows_read)


def _too_large(blocks: list[Block], whole: bool, least_rows: int) -> bool:
    rows, width = sum(map(len, blocks)), len(blocks[0].names)
    if whole:
        return rows > _WHOLE_ROWS or rows * width > _WHOLE_CELLS
    size = sum(block.records.estimated_size() for block in blocks)
    return rows > least_rows and (rows > _MOST_ROWS or rows * width > _MOST_CELLS or size > _MOST_BYTES)


def _numbered_rows(
    paths: Sequence[str],
    reading: Reading,
    settings: Settings,
    normal_only: bool,
    schema: Schema | None,
    progress: Callable[[int], None],
) -> Iterator[tuple[Block, Ints]]:
    labels = (
        LabelSet(settings.label_column, settings.normal_label)
        if normal_only and settings.label_column
        else None
    )
    number = 0
    for path in paths:
        for block in TableReader(path, reading, schema, progress=progress).blocks():
            wanted = (block.records.str.strip_chars(f' \t"{block.layout.delimiter}') != "").to_numpy()
            if not wanted.all():
                block = block[np.flatnonzero(wanted)]
            if not len(block):
                continue
            block.refuse_ragged()
            rows = np.flatnonzero(labels.read(block)[0]) if labels else np.arange(len(block))
            yield (block if len(rows) == len(block) else block[rows]), number + rows
            number += len(block)
        number += 1
    if labels and number > len(paths):
        labels.check()
