"""The rows of any number of files, or an even sample of them, held in bounded memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, groupby

import numpy as np
import polars as pl

from immuno_cli import limits
from immuno_cli.columns.fleets import find_group_columns
from immuno_cli.columns.labels import LabelSet
from immuno_cli.columns.schema import Habits, Schema
from immuno_cli.columns.table import Table, find_columns
from immuno_cli.errors import ImmunoError, counted, listing
from immuno_cli.model.window_choice import AUTO_WINDOW
from immuno_cli.numeric.arrays import Floats, Ints, Mask
from immuno_cli.reading.blocks import Block, joined
from immuno_cli.reading.categories import FirstRows
from immuno_cli.reading.group_thinning import GroupThinner
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.reader import TableReader
from immuno_cli.reading.records import totals_pattern
from immuno_cli.reading.sources import source_name
from immuno_cli.reading.thinning import Piece, Thinner
from immuno_cli.settings import Reading, Settings

_HEAD_BYTES = 2**24
_LONG_STRETCH = 50_000


@dataclass(frozen=True, eq=False)
class Sample(Table):
    """A table made of one block for each file and header, with the first file's columns."""

    parts: list[Block]
    # Each row's number in the whole input. Each new file skips one, so that it does not continue the last.
    numbers_in_input: Ints
    rows_read: int
    group_by: tuple[str, ...] = ()
    # In a fleet, a row continues from the last of its own group.
    own_breaks: Mask | None = None
    # How many rows each group has in the input; under None, all rows with those that could not be read.
    counts: Mapping[str | None, int] = field(default_factory=dict)

    @property
    def names(self) -> Sequence[str]:
        return self.parts[0].names

    @property
    def habits(self) -> Habits:
        return self.parts[0].habits

    def __len__(self) -> int:
        return len(self.numbers_in_input)

    @property
    def breaks(self) -> Mask:
        return np.diff(self.numbers_in_input, prepend=-2) > 1 if self.own_breaks is None else self.own_breaks

    @property
    def notes(self) -> list[str]:
        """What was assumed about the top and the end of each file."""
        notes = []
        for part in self.parts:
            header = part.layout.header
            if header is None:
                notes.append(f"{part.source} has no header, so its first row is data")
            if skipped := part.layout.skip - (0 if header is None else len(header.splitlines())):
                notes.append(f"{part.source}: {counted(skipped, 'line')} of titles or units skipped")
            # Where rows start with words, "Total" may be one of them, so the user must decide.
            totals = part.records.str.contains(totals_pattern(part.layout.delimiter))
            if totals[-1] and totals.sum() == 1:
                notes.append(
                    f"{part.place(len(part) - 1)} was learned, but looks like totals; if so, delete it"
                )
        return list(dict.fromkeys(notes))

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum([0, *map(len, self.parts)])

    def _places(self, part: Block, columns: Sequence[int]) -> Ints:
        if part.names == self.names:
            return np.array(columns, int)
        return np.array(
            find_columns([self.names[column] for column in columns], part.names, part.source), int
        )

    def numbers(self, columns: Sequence[int], units: Sequence[str] = ()) -> Floats:
        return np.vstack([part.numbers(self._places(part, columns).tolist(), units) for part in self.parts])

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
    skips_broken: bool = False,
) -> Sample:
    """Read to the end. Past the size limits, keep stretches of rows spread evenly over the input."""
    tally = _Tally(skips_broken)
    label_column = settings.label_column if normal_only else None
    labels = LabelSet(label_column, settings.normal_label) if label_column else None
    pieces = _pieces(paths, reading, schema, progress, tally)
    head = _head(pieces)
    group_by = find_group_columns(_sample_of(head), settings) if head and not schema else ()
    stretch = _LONG_STRETCH if settings.pivot else max(200, 5 * settings.window_rows)
    fleet = GroupThinner(group_by, stretch, whole) if group_by and not settings.pivot else None
    thinner, rows_read = Thinner(stretch, whole, long=bool(settings.pivot)), 0
    first_rows = FirstRows(() if settings.pivot else settings.categorical, settings.window or AUTO_WINDOW)
    any_rows = bool(head)
    # Taken from the list, so that each can go once it is thinned.
    for piece in chain((head.pop(0) for _ in range(len(head))), pieces):
        rows = np.flatnonzero(labels.read(piece.block)[0]) if labels else np.arange(len(piece.block))
        rows_read += len(rows)
        if fleet:
            fleet.add(piece, rows)
        else:
            piece = replace(piece, block=piece.block[rows], numbers=piece.numbers[rows])
            thinner.add(piece)
            first_rows.add(piece)
    if labels and any_rows:
        labels.check()
    if not rows_read and tally.first_broken:
        tally.first_broken.refuse_broken()
    if not rows_read:
        raise ImmunoError(f"no {'normal rows' if any_rows else 'rows'} in {listing(map(source_name, paths))}")
    if fleet:
        return replace(
            _sample_of(fleet.pieces),
            rows_read=rows_read,
            group_by=group_by,
            own_breaks=fleet.breaks,
            counts=fleet.counts,
        )
    thinned = thinner.rows < rows_read
    sample = _sample_of(first_rows.restored_to(thinner.pieces) if thinned else thinner.pieces)
    # The head of a file that is sorted by host may hold just one.
    if thinned and not group_by and not schema:
        group_by = find_group_columns(sample, settings)
    return replace(sample, rows_read=rows_read, group_by=group_by, counts={None: tally.rows})


def _pieces(
    paths: Sequence[str],
    reading: Reading,
    schema: Schema | None,
    progress: Callable[[int], None],
    tally: "_Tally",
) -> Iterator[Piece]:
    number = 0
    for file, path in enumerate(paths):
        for block in tally.sound_rows(TableReader(path, reading, schema, progress=progress).blocks()):
            yield Piece(file, block, number + file + np.arange(len(block)))
            number += len(block)


def _head(pieces: Iterator[Piece]) -> list[Piece]:
    """The first pieces, from which a fleet is known before any row is dropped."""
    head, rows, text_bytes = [], 0, 0.0
    for piece in pieces:
        head.append(piece)
        rows, text_bytes = rows + len(piece.block), text_bytes + piece.block.records.estimated_size()
        if rows > limits.SAMPLE_ROWS or text_bytes > _HEAD_BYTES:
            break
    return head


def _sample_of(pieces: list[Piece]) -> Sample:
    parts = _joined(pieces)
    numbers = np.concatenate([part.numbers for part in parts])
    return Sample([part.block for part in parts], numbers, len(numbers))


@dataclass
class _Tally:
    skips_broken: bool
    rows: int = 0
    first_broken: Block | None = None

    def sound_rows(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Without rows of bare separators. A broken row is an error, unless those are skipped."""
        for block in blocks:
            self.rows += len(block)
            filled = block.records.str.strip_chars(f' \t"{block.layout.delimiter}') != ""
            block = block if filled.all() else block[np.flatnonzero(filled.to_numpy())]
            if len(block) and block.broken.any():
                if not self.skips_broken:
                    block.refuse_broken()
                self.first_broken, block = self.first_broken or block, block[np.flatnonzero(~block.broken)]
            if len(block):
                yield block


def _joined(pieces: list[Piece]) -> list[Piece]:
    """One piece for each file and header, with its rows in order."""
    pieces = sorted(pieces, key=lambda piece: piece.numbers[0])
    last_layouts = {piece.file: piece.block.layout for piece in pieces}
    pieces = [_widened(piece, last_layouts[piece.file]) for piece in pieces]
    parts = []
    for (file, _), group in groupby(pieces, lambda piece: (piece.file, piece.block.layout)):
        alike = list(group)
        block = joined([piece.block for piece in alike])
        numbers, rows = np.unique(np.concatenate([piece.numbers for piece in alike]), return_index=True)
        parts.append(Piece(file, block[rows], numbers))
    return parts


def _widened(piece: Piece, last: Layout) -> Piece:
    """JSON lines with all the keys of their file. Those are only ever added, at the end."""
    block = piece.block
    if not last.json or block.layout == last:
        return piece
    records = block.records + "," * (last.width - block.layout.width)
    return replace(piece, block=replace(block, layout=last, records=records))
