"""One run of detect. Block by block: judge the rows, write verdicts and incidents, then save the state."""

import json
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from immuno_cli import limits
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.jobs.detect.formats import Formatter
from immuno_cli.jobs.detect.inputs import Inputs, Place
from immuno_cli.jobs.detect.interrupts import Interrupts
from immuno_cli.jobs.detect.job import Job
from immuno_cli.jobs.detect.outputs import open_output
from immuno_cli.jobs.detect.prometheus import write_metrics
from immuno_cli.jobs.detect.staleness import Silence, quiet_seconds, with_silences
from immuno_cli.jobs.detect.top import Top
from immuno_cli.judging.events import Event
from immuno_cli.judging.judge import Judge
from immuno_cli.judging.results import Results, Totals
from immuno_cli.judging.sink import Sink
from immuno_cli.model.model import Model
from immuno_cli.reading.blocks import Block
from immuno_cli.store.state import holding_state, save_state


class Detection:
    def __init__(
        self,
        model: Model,
        job: Job,
        sinks: Sequence[Sink] = (),
        progress: Callable[[int], None] = lambda size: None,
        tell: Callable[[str], None] = lambda note: None,
        top: Top | None = None,
    ) -> None:
        self.top = top
        self.model, self.job, self.sinks, self.progress, self.tell = model, job, sinks, progress, tell
        self._groups_alarms = (
            job.needs_incidents or any(sink.explains for sink in sinks) or bool(top and top.by_incident)
        )
        self.interrupts = Interrupts()
        # What this run found.
        self.totals = Totals()
        # Whether it read all of the input, and whether it told of a part that it could not.
        self.succeeded = self.missed_rows = False
        self._first_source: str | None = None

    def run(self) -> Totals:
        """If the output's reader leaves, the other files are finished before BrokenPipeError is raised."""
        closed_pipe = None
        with ExitStack() as stack:
            stack.enter_context(self.interrupts)
            self._open(stack)
            for sink in self.sinks:
                sink.start(self.state.incidents.rows, self.state.incidents.open)
            try:
                for results in self.interrupts.until_received(stack.enter_context(closing(self._judged()))):
                    self._fall_silent() if isinstance(results, Silence) else self._take(results)
                    # Or a whole block would be kept while the next is awaited.
                    del results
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
                if self.succeeded:
                    self.events.drop_earlier_runs()
        for sink in self.sinks:
            sink.close(last_events)
        if self.succeeded:
            self._write_metrics()
        if closed_pipe:
            raise closed_pipe
        return self.totals

    def _open(self, stack: ExitStack) -> None:
        model, job = self.model, self.job
        self.state = state = stack.enter_context(holding_state(job.state, model))
        state.last_arrival = state.last_arrival or time.time()
        self.inputs = Inputs(job, model, Place(state.progress, state.held), self.progress)
        sizes = state.output_sizes if job.state else None
        self.output = stack.enter_context(open_output(job.output, sizes, job.live, job.form))
        # A pipe's events are awaited in their file, so they go below the old ones.
        # Without --incidents this is standard output, and nothing is written to it.
        event_sizes = state.output_sizes if job.state or job.live else None
        self.events = stack.enter_context(open_output(job.incidents, event_sizes, job.live))
        self.formatter = Formatter(job.form, model, job.only_anomalies, job.colour) if job.form else None
        if self.formatter and self.output.continued:
            self.formatter.continue_after(state.output_layout, self.output.top)
        # If this run is killed, the next must know where its output began.
        if job.state and state.output_sizes != self.output.sync() | self.events.sync():
            self._save_state()

    def _judged(self) -> Generator[Results[Block] | Silence, None, None]:
        job = self.job
        judge = Judge(
            self.model,
            job.threads,
            bool(job.form) or self._groups_alarms,
            job.adapt,
            self.top.explained_share if self.top else 0.0,
        )
        judged = judge.tables(self.inputs.blocks(), self.state.memory)
        return with_silences(judged, job.stale_after) if job.stale_after and job.live else judged

    def _take(self, results: Results[Block]) -> None:
        state, totals = self.state, Totals.of(results.status)
        # Rows that the saved state does not cover will be written again by the next run.
        with self.output.all_or_nothing(), self.events.all_or_nothing():
            if self.formatter:
                self._check_columns(results.table, self.formatter)
                self.output.write(self.formatter.header(results.table.layout))
            if self.formatter and not self.top:
                self.output.write(self.formatter.rows(results))
            events = []
            if self._groups_alarms:
                events = state.incidents.observe(self.model, results, self.job.incident_rule)
            else:
                state.incidents.rows += totals.rows
            if self.formatter and self.top:
                self.top.add(results, events, state.incidents, self.formatter)
            self._announce(events)
            self._tell_of_unknown_tags()
            self.totals += totals
            state.totals, state.memory, state.last_arrival = (
                state.totals + totals,
                results.memory,
                time.time(),
            )
            self._save_state(self.inputs.places_after.popleft())
        for sink in self.sinks:
            sink.add(results, events)
        if self.job.live:
            self._write_metrics()

    def _fall_silent(self) -> None:
        assert self.job.stale_after
        with self.events.all_or_nothing():
            self._announce(self.state.incidents.grow_stale(self.job.stale_after))
            self._save_state()
        if self.job.live:
            self._write_metrics()

    def _check_columns(self, block: Block, formatter: Formatter) -> None:
        """A log that gains a column must still be judged. Files that differ can be judged apart."""
        self._first_source = self._first_source or block.source
        new = [name for name in formatter.lacks(block.layout) if name not in self.state.unwritten_columns]
        if not new:
            return
        if not self.job.state and block.source != self._first_source:
            fix = "use --format jsonl, or -o FOLDER/"
            raise ImmunoError(f"{block.source} has other columns than the rows before it; {fix}")
        self.tell(f"{block.place(0)}: the CSV output has no column {listing(new)}; --format jsonl keeps all")
        self.state.unwritten_columns += tuple(new)

    def _tell_of_unknown_tags(self) -> None:
        """Once for each, or with a state every run from cron would send a mail."""
        told = set(self.state.unknown_tags)
        new = [tag for tag in self.inputs.unknown_tags if tag not in told]
        if new and len(told) < limits.COLUMNS:
            self.tell(f"not judged: training saw no tag {listing(new)}; train again to include new tags")
            self.state.unknown_tags += tuple(new)

    def _end_input(self) -> None:
        # An input without rows still gets its header.
        if self.formatter and self.inputs.layout:
            self.output.write(self.formatter.header(self.inputs.layout))
        self._tell_of_unknown_tags()
        for note in self.inputs.end():
            self.tell(note)
        job, follower = self.job, self.inputs.follower
        if self._groups_alarms and job.incident_min_alarms is None:
            self._announce(self.state.incidents.end_input(self.model))
        if self.formatter and self.top:
            self.top.rank(self.state.incidents.closing())
            if len(lines := self.top.lines()):
                self.output.write(self.formatter.written(lines))
        if job.stale_after and quiet_seconds(job.paths, self.state.last_arrival or 0) > job.stale_after:
            self._fall_silent()
        if missed := follower.progress.missed:
            self.tell(f"error: not judged: {'; '.join(missed)}")
        self._save_state(replace(self.inputs.place, progress=replace(follower.progress, missed=())))
        self.succeeded, self.missed_rows = follower.complete and not missed, bool(missed)

    def _refuse_partial_output(self) -> None:
        """A signal is the usual end of a pipe, and a state goes on later. Elsewhere the job is undone."""
        job, message = self.job, "interrupted before the end of the input"
        if self.output.replaces:
            kept = f", and the new rows are in {self.output.draft}" if job.live and self.totals.rows else ""
            raise ImmunoError(f"{message}; {job.output} is unchanged{kept}")
        if not job.live and not job.state:
            raise ImmunoError(message)

    def _announce(self, events: list[Event]) -> None:
        self.totals += Totals(alerts=sum(event.name != "close" for event in events))
        if self.job.backdates:
            events = [
                replace(one, row=one.incident.start_row) if one.name == "open" else one for one in events
            ]
        if events and self.job.incidents:
            self.events.write("".join(json.dumps(event.fields()) + "\n" for event in events).encode())

    def _save_state(self, place: Place | None = None) -> None:
        if self.job.state:
            self.state.output_sizes = self.output.sync() | self.events.sync()
            if place:
                self.state.progress, self.state.held = place.progress, place.held
            if self.formatter and self.formatter.layout:
                self.state.output_layout = self.formatter.layout
            save_state(self.state, self.job.state)

    def _write_metrics(self) -> None:
        if self.job.metrics_file:
            write_metrics(self.job.metrics_file, self.job.model_path, self.state.totals, self.state.incidents)
