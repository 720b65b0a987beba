"""One run of detect: rows in, verdicts, incidents, metrics and state out."""

import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from immuno_cli.core.encoding import row_times
from immuno_cli.core.incidents import Event, Incidents
from immuno_cli.core.judging import Judge, Results
from immuno_cli.core.model import Model, Status
from immuno_cli.errors import ImmunoError
from immuno_cli.files.blocks import Block
from immuno_cli.files.interrupts import Interrupts
from immuno_cli.files.outputs import Output, open_output
from immuno_cli.files.prometheus import write_metrics
from immuno_cli.files.results import Formatter
from immuno_cli.files.sources import is_regular_file
from immuno_cli.files.state import State, Totals, lineage, load_state, locked, save_state
from immuno_cli.files.tables import TableReader
from immuno_cli.settings import Reading

_METRICS_SECONDS = 1.0
Observer = Callable[[Block, Results], None]


@dataclass(frozen=True)
class Job:
    model_path: str
    paths: Sequence[str]
    reading: Reading
    rate: float | None
    form: str
    colour: bool
    threads: int
    output: str | None = None
    only_anomalies: bool = False
    state: str | None = None
    incidents: str | None = None
    incident_gap: int = 10
    incident_min_alarms: int = 1
    metrics_file: str | None = None


class Detection:
    def __init__(
        self,
        model: Model,
        job: Job,
        observers: Sequence[Observer] = (),
        progress: Callable[[int], None] = lambda size: None,
    ) -> None:
        self.model, self.job, self.observers, self.progress = model, job, observers, progress
        self.totals = Totals()
        self.formatter = Formatter(job.form, model.schema, job.only_anomalies, job.colour)
        self._metrics_due = 0.0

    def run(self) -> Totals:
        """What this run read and found."""
        job = self.job
        live = not all(map(is_regular_file, job.paths))
        with ExitStack() as stack:
            if job.state:
                stack.enter_context(locked(job.state))
            self._start_state()
            pool = stack.enter_context(ThreadPoolExecutor(job.threads)) if job.threads > 1 else None
            self.judge = Judge(self.model, job.rate, self.state.history, pool)
            interrupts = stack.enter_context(Interrupts())
            replaces_old = not job.state and job.output is not None and Path(job.output).is_file()
            self.output = stack.enter_context(open_output(job.output, append=bool(job.state)))
            # A live stream's incidents must be readable as they happen.
            self.events = (
                stack.enter_context(open_output(job.incidents, bool(job.state) or live))
                if job.incidents
                else None
            )
            try:
                for path in job.paths:
                    if not interrupts.received:
                        self._read(path, interrupts)
            except BrokenPipeError:
                pass
            if interrupts.received and not job.state and (replaces_old or not live):
                raise ImmunoError(
                    "interrupted before the end of the input" + f"; {job.output} is unchanged" * replaces_old
                )
            if not job.state and not interrupts.received:
                self._announce(self.state.incidents.close())
        if job.metrics_file:
            write_metrics(job.metrics_file, job.model_path, self.state.totals)
        return self.totals

    def _start_state(self) -> None:
        job = self.job
        stored = load_state(job.state, self.model) if job.state else None
        self.state = stored or State(lineage(self.model), Incidents(), Totals())
        self.state.incidents = replace(
            self.state.incidents, gap=job.incident_gap, least_alarms=job.incident_min_alarms
        )
        if job.state and job.output and Path(job.output).is_file() and Path(job.output).stat().st_size:
            self.formatter.layout = self.state.output_layout
            self.formatter.headed = True
        if job.state and not stored:
            # An unwritable state must fail now, not after rows have been appended.
            save_state(self.state, job.state)

    def _read(self, path: str, interrupts: Interrupts) -> None:
        job = self.job
        resumes = bool(job.state) and is_regular_file(path)
        inode = Path(path).stat().st_ino if resumes else 0
        position = self.state.position_in(path, job.reading.encoding) if resumes else None
        reader = TableReader(path, job.reading, self.model.schema, position, self.progress)
        for block in interrupts.until_received(reader.blocks(growing=resumes)):
            outputs = [output for output in (self.output, self.events) if output]
            sizes = [output.mark() for output in outputs]
            try:
                self._judge(block)
                if resumes:
                    self.state.remember(path, inode, reader.position)
                self._save(outputs)
            except BaseException:
                # The state does not cover this block, so the next run will write it again.
                for output, size in zip(outputs, sizes, strict=True):
                    output.roll_back(size)
                raise
        if reader.position.layout:
            self.output.write(self.formatter.header(reader.position.layout))

    def _judge(self, block: Block) -> None:
        results = self.judge(block, block.ragged)
        self.output.write(self.formatter.header(block.layout) + self.formatter.rows(block, results))
        counts = np.bincount(results.status, minlength=len(Status)).tolist()
        judged = counts[Status.NORMAL] + counts[Status.ANOMALY]
        for totals in (self.totals, self.state.totals):
            totals.add(Totals(len(block), judged, counts[Status.ANOMALY], counts[Status.INVALID]))
        if self.events:
            self._announce(
                self.state.incidents.observe(results, lambda rows: row_times(block, self.model.schema, rows))
            )
        else:
            self.state.incidents.rows += len(block)
        for observe in self.observers:
            observe(block, results)

    def _announce(self, events: list[Event]) -> None:
        if self.events and events:
            self.events.write("".join(json.dumps(event) + "\n" for event in events).encode())

    def _save(self, outputs: list[Output]) -> None:
        job = self.job
        if (
            job.metrics_file
            and time.monotonic() > self._metrics_due
            and not all(map(is_regular_file, job.paths))
        ):
            write_metrics(job.metrics_file, job.model_path, self.state.totals)
            self._metrics_due = time.monotonic() + _METRICS_SECONDS
        if job.state:
            for output in outputs:
                output.mark()
            self.state.history, self.state.output_layout = self.judge.history, self.formatter.layout
            save_state(self.state, job.state)
