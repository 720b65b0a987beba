"""The rows that a run of detect reads: all of its inputs, or with a state what is new in them."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from immuno_cli.columns.pivot import Held
from immuno_cli.errors import ImmunoError, counted
from immuno_cli.jobs.detect.job import Job
from immuno_cli.judging.judge import block_rows
from immuno_cli.model.model import Model
from immuno_cli.read_ahead import ReadAhead
from immuno_cli.reading.blocks import Block, joined
from immuno_cli.reading.following import Follower, Progress
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.lines import NOT_TEXT
from immuno_cli.reading.position import Position
from immuno_cli.reading.reader import TableReader
from immuno_cli.reading.sources import STDIN, is_regular_file
from immuno_cli.reading.wide_blocks import Widener

# Long rows that are out of order can be sorted only within one block, so theirs are large.
_LONG_ROWS = 1_000_000
# A pipe's rows are gathered until it pauses for the first of these, or the second has passed.
_GATHER_SECONDS, _MOST_SECONDS = 0.1, 2


@dataclass(frozen=True)
class Place:
    """How far the input has been dealt with."""

    progress: Progress
    held: dict[str, Held]


class Inputs:
    def __init__(self, job: Job, model: Model, start: Place, on_bytes: Callable[[int], None]) -> None:
        self._job, self._schema, self._on_bytes = job, model.schema.of_input, on_bytes
        self.follower = Follower(start.progress, job.paths, job.reading, self._open_reader)
        pivot = model.schema.pivot
        self._widener = pivot and Widener(pivot, start.held, job.labels, may_sort=not job.state)
        self._block_rows = _LONG_ROWS if pivot else block_rows(model)
        # Reading runs ahead of writing, and a saved state must not. So each block leaves its place here.
        self.places_after: deque[Place] = deque()
        self._layout: Layout | None = None
        self._rows = self._undecoded = 0
        self._first_undecoded = ""

    @property
    def layout(self) -> Layout | None:
        """That of the last input, even if it had no rows."""
        return self._widener.layout if self._widener and self._layout else self._layout

    @property
    def place(self) -> Place:
        return Place(self.follower.progress, self._widener.held if self._widener else {})

    @property
    def unknown_tags(self) -> tuple[str, ...]:
        return self._widener.unknown_tags if self._widener else ()

    def blocks(self) -> Iterator[Block]:
        read = self._read()
        for block, progress in (
            _gathered(read, self._block_rows, self._job.live) if self._block_rows else read
        ):
            if len(block := self._widener.next(block) if self._widener else block):
                self.places_after.append(replace(self.place, progress=progress))
                yield block
        # With a state, the next run may bring the rest of a wide row.
        if self._widener and not self._job.state and (rest := self._widener.rest()):
            self.places_after.append(self.place)
            yield rest

    def _read(self) -> Iterator[tuple[Block, Progress]]:
        for path in self._job.paths:
            for block in self._blocks_of(path):
                self._count_undecoded(block)
                yield block, self.follower.progress

    def end(self) -> list[str]:
        """What the user should know of the input. Text that is mostly in another encoding is refused."""
        notes = self.follower.end_run()
        if self._undecoded:
            note = f"{self._first_undecoded}: {NOT_TEXT} ({counted(self._undecoded, 'such line')})"
            if 2 * self._undecoded > self._rows and not self._job.state:
                raise ImmunoError(note)
            notes.append(note)
        return notes

    def _blocks_of(self, path: str) -> Iterator[Block]:
        # Just after a rotation there may be no file.
        if self._job.state and path != STDIN and (is_regular_file(path) or not Path(path).exists()):
            yield from self.follower.new_blocks(path)
            self._layout = self.follower.layout
        else:
            reader = self._open_reader(path)
            yield from reader.blocks()
            self._layout = reader.position.layout

    def _open_reader(
        self, path: str, start: Position | None = None, known: Layout | None = None
    ) -> TableReader:
        return TableReader(path, self._job.reading, self._schema, start, self._on_bytes, known)

    def _count_undecoded(self, block: Block) -> None:
        rows = (block.faults == NOT_TEXT).arg_true()
        if len(rows) and not self._undecoded:
            self._first_undecoded = block.place(rows[0])
        self._rows, self._undecoded = self._rows + len(block), self._undecoded + len(rows)


def _gathered(
    blocks: Iterator[tuple[Block, Progress]], rows: int, live: bool
) -> Iterator[tuple[Block, Progress]]:
    """Larger blocks, of up to about so many rows. They do not wait long for a pipe."""
    with ReadAhead(blocks, most=2) as waiting:
        parts, count, started = list[Block](), 0, 0.0
        before = Progress()
        for block, progress in waiting:
            if parts and (block.source, block.layout, id(block.decimal)) != (
                parts[0].source,
                parts[0].layout,
                id(parts[0].decimal),
            ):
                yield joined(parts), before
                parts, count = [], 0
            started = started if parts else time.monotonic()
            parts, count, before = [*parts, block], count + len(block), progress
            late = live and time.monotonic() - started > _MOST_SECONDS
            if count >= rows or late or not waiting.has_more(_GATHER_SECONDS if live else math.inf):
                yield joined(parts), progress
                parts, count = [], 0
