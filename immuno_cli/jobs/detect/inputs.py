"""The rows that a run of detect reads: all of its inputs, or with a state what is new in them."""

from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from immuno_cli.columns.schema import Schema
from immuno_cli.errors import ImmunoError, counted
from immuno_cli.jobs.detect.job import Job
from immuno_cli.reading.blocks import Block
from immuno_cli.reading.following import Follower, Progress
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.lines import NOT_TEXT
from immuno_cli.reading.position import Position
from immuno_cli.reading.reader import TableReader
from immuno_cli.reading.sources import STDIN, is_regular_file


class Inputs:
    def __init__(self, job: Job, schema: Schema, progress: Progress, on_bytes: Callable[[int], None]) -> None:
        self._job, self._schema, self._on_bytes = job, schema, on_bytes
        self.follower = Follower(progress, job.paths, job.reading, self._open_reader)
        # Reading runs ahead of writing, and a saved state must not. So each block leaves its progress here.
        self.progress_after: deque[Progress] = deque()
        # That of the last input, even if it had no rows.
        self.layout: Layout | None = None
        self._rows = self._undecoded = 0
        self._first_undecoded = ""

    def blocks(self) -> Iterator[Block]:
        for path in self._job.paths:
            for block in self._blocks_of(path):
                self._count_undecoded(block)
                self.progress_after.append(self.follower.progress)
                yield block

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
            self.layout = self.follower.layout
        else:
            reader = self._open_reader(path)
            yield from reader.blocks()
            self.layout = reader.position.layout

    def _open_reader(
        self, path: str, start: Position | None = None, known: Layout | None = None
    ) -> TableReader:
        return TableReader(path, self._job.reading, self._schema, start, self._on_bytes, known)

    def _count_undecoded(self, block: Block) -> None:
        rows = (block.faults == NOT_TEXT).arg_true()
        if len(rows) and not self._undecoded:
            self._first_undecoded = block.place(rows[0])
        self._rows, self._undecoded = self._rows + len(block), self._undecoded + len(rows)
