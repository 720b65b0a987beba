"""One run of detect. Block by block: judge the rows, write verdicts and incidents, then save the state."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from immuno_cli.core.encoding import row_times
from immuno_cli.core.incidents import Event
from immuno_cli.core.judging import Judge, Results
from immuno_cli.core.model import Model
from immuno_cli.errors import ImmunoError
from immuno_cli.files.blocks import Block
from immuno_cli.files.bookmarks import Bookmarks
from immuno_cli.files.interrupts import Interrupts
from immuno_cli.files.jobs import Job, Totals
from immuno_cli.files.outputs import STDOUT, open_output
from immuno_cli.files.prometheus import write_metrics
from immuno_cli.files.read_ahead import ReadAhead
from immuno_cli.files.results import Formatter
from immuno_cli.files.sources import is_regular_file
from immuno_cli.files.state import holding_state, save_state
from immuno_cli.files.tables import Position, TableReader

Observer = Callable[[Block, Results], None]


class Detection:
    def __init__(
        self,
        model: Model,
        job: Job,
        observers: Sequence[Observer] = (),
        progress: Callable[[int], None] = lambda size: None,
    ) -> None:
        self.model, self.job, self.observers, self.progress = model, job, observers, progress
        self.interrupts = Interrupts()
        # What this run found, and what the user should be told.
        self.totals = Totals()
        self.notes: list[str] = []

    def run(self) -> Totals:
        """If the output's reader leaves, the other files are finished before BrokenPipeError is raised."""
        closed_pipe = None
        with ExitStack() as stack:
            stack.enter_context(self.interrupts)
            self._open(stack)
            try:
                for block, results in self.interrupts.until_received(self._judged(stack)):
                    self._take(block, results)
                if self.interrupts.received:
                    self._refuse_partial_output()
                else:
                    self._end_input()
            except BrokenPipeError as error:
                closed_pipe = error
            # With a state, the next run may continue the incident.
            if not self.job.state:
                self._announce(self.state.incidents.close())
        self._write_metrics()
        if closed_pipe:
            raise closed_pipe
        return self.totals

    def _open(self, stack: ExitStack) -> None:
        model, job, append = self.model, self.job, bool(self.job.state)
        self.state = state = stack.enter_context(holding_state(job.state, model))
        state.incidents.gap, state.incidents.least_alarms = job.incident_gap, job.incident_min_alarms
        self.bookmarks = Bookmarks(state.bookmarks, job.reading.encoding, self._open_reader)
        self.judge = Judge(model, job.rate, state.history)

        self.replaces_old = not append and job.output not in STDOUT and Path(job.output or "").is_file()
        self.output = stack.enter_context(open_output(job.output, append, job.live))
        # Without --incidents this is standard output, and nothing is written to it.
        self.events = stack.enter_context(open_output(job.incidents, append, job.live, keep_old=False))
        self.formatter = Formatter(job.form, model.schema, job.only_anomalies, job.colour)
        if self.output.continued:
            self.formatter.continue_after(state.output_layout)

    def _open_reader(self, path: str, position: Position | None = None) -> TableReader:
        self.reader = TableReader(path, self.job.reading, self.model.schema, position, self.progress)
        return self.reader

    def _blocks(self) -> Iterator[Block]:
        for path in self.job.paths:
            resumes = self.job.state and is_regular_file(path)
            yield from self.bookmarks.new_blocks(path) if resumes else self._open_reader(path).blocks()

    def _judged(self, stack: ExitStack) -> Iterator[tuple[Block, Results]]:
        """Blocks are read in order and judged side by side, while earlier ones are written."""
        judge, threads = self.judge, self.job.threads
        # A saved state must not be ahead of the output, so with one nothing is read in advance.
        if self.job.state or threads == 1:
            return ((block, judge(block, block.ragged)) for block in self._blocks())
        pool = stack.enter_context(ThreadPoolExecutor(threads))
        started = (
            (block, pool.submit(judge.judge, block, judge.read(block), block.ragged))
            for block in self._blocks()
        )
        return (
            (block, future.result()) for block, future in stack.enter_context(ReadAhead(started, threads - 1))
        )

    def _take(self, block: Block, results: Results) -> None:
        # Rows that the saved state does not cover will be written again by the next run.
        with self.output.all_or_nothing(), self.events.all_or_nothing():
            self.output.write(self.formatter.header(block.layout))
            self.output.write(self.formatter.rows(block, results))
            if self.job.incidents:
                times_of = partial(row_times, block, self.model.schema)
                self._announce(self.state.incidents.observe(results, times_of))
            else:
                self.state.incidents.rows += len(block)
            totals = Totals.of(results.status)
            self.totals += totals
            self.state.totals += totals
            self._save_state()
        for observe in self.observers:
            observe(block, results)
        if self.job.live:
            self._write_metrics()

    def _end_input(self) -> None:
        # An input without rows still gets its header.
        if layout := self.reader.position.layout:
            self.output.write(self.formatter.header(layout))
        self.notes += self.bookmarks.end_run()
        self._save_state()

    def _refuse_partial_output(self) -> None:
        """A signal is the usual end of a pipe, and a state goes on later. Elsewhere the job is undone."""
        job, message = self.job, "interrupted before the end of the input"
        if self.replaces_old:
            kept = f", and the new rows are in {job.output}.partial" if job.live and self.totals.rows else ""
            raise ImmunoError(f"{message}; {job.output} is unchanged{kept}")
        if not job.live and not job.state:
            raise ImmunoError(message)

    def _announce(self, events: list[Event]) -> None:
        if events and self.job.incidents:
            self.events.write("".join(json.dumps(event) + "\n" for event in events).encode())

    def _save_state(self) -> None:
        if self.job.state:
            self.output.sync()
            self.events.sync()
            self.state.history, self.state.output_layout = self.judge.history, self.formatter.layout
            self.state.bookmarks = tuple(self.bookmarks.marks)
            save_state(self.state, self.job.state)

    def _write_metrics(self) -> None:
        if self.job.metrics_file:
            write_metrics(self.job.metrics_file, self.job.model_path, self.state.totals)
