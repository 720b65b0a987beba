"""One run of detect. Block by block: judge the rows, write verdicts and incidents, then save the state."""

import json
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from immuno_cli.errors import ImmunoError
from immuno_cli.jobs.detect.formats import Formatter
from immuno_cli.jobs.detect.interrupts import Interrupts
from immuno_cli.jobs.detect.job import Job
from immuno_cli.jobs.detect.outputs import STDOUT, open_output
from immuno_cli.jobs.detect.prometheus import write_metrics
from immuno_cli.judging.incidents import Event
from immuno_cli.judging.judge import Judge
from immuno_cli.judging.results import Results, Totals
from immuno_cli.judging.sink import Sink
from immuno_cli.model.model import Model
from immuno_cli.reading.blocks import Block
from immuno_cli.reading.bookmarks import Bookmark, Bookmarks
from immuno_cli.reading.reader import Position, TableReader
from immuno_cli.reading.sources import is_regular_file
from immuno_cli.store.state import holding_state, save_state


class Detection:
    def __init__(
        self,
        model: Model,
        job: Job,
        sinks: Sequence[Sink] = (),
        progress: Callable[[int], None] = lambda size: None,
    ) -> None:
        self.model, self.job, self.sinks, self.progress = model, job, sinks, progress
        self._groups_alarms = bool(job.incidents) or any(sink.explains for sink in sinks)
        # Reading runs ahead of writing, and a saved state must not. So each block leaves its bookmarks here.
        self._marks_after: deque[tuple[Bookmark, ...]] = deque()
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
            for sink in self.sinks:
                sink.start(self.state.incidents.rows)
            judge = Judge(self.model, self.job.threads, reasons=bool(self.job.form) or self._groups_alarms)
            judged = stack.enter_context(closing(judge.tables(self._blocks(), self.state.memory)))
            try:
                for results in self.interrupts.until_received(judged):
                    self._take(results)
                if self.interrupts.received:
                    self._refuse_partial_output()
                else:
                    self._end_input()
            except BrokenPipeError as error:
                closed_pipe = error
            last_events = self.state.incidents.closing()
            # With a state, the next run may continue the incident.
            if not self.job.state:
                self._announce(last_events)
        for sink in self.sinks:
            sink.close(last_events)
        self._write_metrics()
        if closed_pipe:
            raise closed_pipe
        return self.totals

    def _open(self, stack: ExitStack) -> None:
        model, job, append = self.model, self.job, bool(self.job.state)
        self.state = state = stack.enter_context(holding_state(job.state, model))
        self.bookmarks = Bookmarks(state.bookmarks, job.reading.encoding, self._open_reader)

        self.replaces_old = not append and job.output not in STDOUT and Path(job.output or "").is_file()
        self.output = stack.enter_context(open_output(job.output, append, job.live))
        # Without --incidents this is standard output, and nothing is written to it.
        self.events = stack.enter_context(open_output(job.incidents, append, job.live, keep_old=False))
        self.formatter = (
            Formatter(job.form, model.schema, job.only_anomalies, job.colour) if job.form else None
        )
        if self.formatter and self.output.continued:
            self.formatter.continue_after(state.output_layout)

    def _open_reader(self, path: str, position: Position | None = None) -> TableReader:
        self.reader = TableReader(path, self.job.reading, self.model.schema, position, self.progress)
        return self.reader

    def _blocks(self) -> Iterator[Block]:
        for path in self.job.paths:
            resumes = self.job.state and is_regular_file(path)
            for block in self.bookmarks.new_blocks(path) if resumes else self._open_reader(path).blocks():
                self._marks_after.append(tuple(self.bookmarks.marks))
                yield block

    def _take(self, results: Results[Block]) -> None:
        state, totals = self.state, Totals.of(results.status)
        # Rows that the saved state does not cover will be written again by the next run.
        with self.output.all_or_nothing(), self.events.all_or_nothing():
            if self.formatter:
                self.output.write(self.formatter.header(results.table.layout))
                self.output.write(self.formatter.rows(results))
            events = []
            if self._groups_alarms:
                events = state.incidents.observe(self.model, results, self.job.incident_rule)
            else:
                state.incidents.rows += totals.rows
            self._announce(events)
            self.totals += totals
            state.totals, state.memory = state.totals + totals, results.memory
            self._save_state(self._marks_after.popleft())
        for sink in self.sinks:
            sink.add(results, events)
        if self.job.live:
            self._write_metrics()

    def _end_input(self) -> None:
        # An input without rows still gets its header.
        if self.formatter and (layout := self.reader.position.layout):
            self.output.write(self.formatter.header(layout))
        self.notes += self.bookmarks.end_run()
        self._save_state(tuple(self.bookmarks.marks))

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
            self.events.write("".join(json.dumps(event.fields()) + "\n" for event in events).encode())

    def _save_state(self, marks: tuple[Bookmark, ...]) -> None:
        if self.job.state:
            self.output.sync()
            self.events.sync()
            self.state.bookmarks = marks
            if self.formatter:
                self.state.output_layout = self.formatter.layout
            save_state(self.state, self.job.state)

    def _write_metrics(self) -> None:
        if self.job.metrics_file:
            write_metrics(self.job.metrics_file, self.job.model_path, self.state.totals)
