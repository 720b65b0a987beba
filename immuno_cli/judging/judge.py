"""The one judging loop, for detect, evaluate, compare and Python."""

import math
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from immuno_cli.columns.encode import encode
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.table import Table
from immuno_cli.errors import ImmunoError
from immuno_cli.judging.causes import Causes, explain
from immuno_cli.judging.phrases import FINDING, findings_of
from immuno_cli.judging.results import Results
from immuno_cli.model.memory import Followed, Memory, advance
from immuno_cli.model.model import Model, Status
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints
from immuno_cli.read_ahead import ReadAhead
from immuno_cli.settings import Lasting, written

_SLICE_CELLS = 200_000
_LEAST_SLICE_ROWS = 768
AnyTable = TypeVar("AnyTable", bound=Table)
Source = TypeVar("Source", bound=Table | None)


class Judge:
    def __init__(
        self, model: Model, threads: int = 1, reasons: bool = True, lasting: Lasting | None = None
    ) -> None:
        """With `lasting`, a change that lasts so long becomes normal."""
        self.lasting = lasting
        if lasting:
            _check_adapts(model, lasting)
        self.model, self.threads, self.reasons = model, threads, reasons
        # Once glibc has freed an array this large, it reuses memory for smaller ones instead of mapping
        # fresh pages for each, which saves a tenth of the time.
        np.empty(2**22, np.uint8)

    def tables(
        self, tables: Iterable[AnyTable], memory: Memory | None = None
    ) -> Generator[Results[AnyTable], None, None]:
        """The results of each table of a series, in order. `memory` is from the rows before them."""
        return self._run(((table, encode(table, self.model.schema)) for table in tables), memory)

    def rows(self, rows: Rows) -> Results[None]:
        """The results, without reasons, of a whole series that is encoded already."""
        (results,) = self._run([(None, rows)], None)
        return results

    def slices(self, count: int) -> list[slice]:
        """Even parts of so many rows, each small enough for the cache."""
        model = self.model
        most = max(_SLICE_CELLS // len(model.schema.sources), _LEAST_SLICE_ROWS, 8 * model.lookback)
        step = math.ceil(count / math.ceil(count / most))
        return [slice(start, start + step) for start in range(0, count, step)]

    def _run(
        self, blocks: Iterable[tuple[Source, Rows]], memory: Memory | None
    ) -> Generator[Results[Source], None, None]:
        """Blocks are read in order and judged side by side, while the caller writes earlier ones."""
        followed = self._follow(blocks, memory)
        if self.threads == 1:
            yield from (self._judge(*block) for block in followed)
            return
        with ThreadPoolExecutor(self.threads) as pool:
            started = (pool.submit(partial(self._judge, *block)) for block in followed)
            with ReadAhead(started, self.threads - 1) as futures:
                yield from (future.result() for future in futures)

    def _follow(
        self, blocks: Iterable[tuple[Source, Rows]], memory: Memory | None
    ) -> Iterator[tuple[Source, Floats, Followed]]:
        """The only step that must see the blocks in order."""
        for table, rows in blocks:
            followed = advance(self.model, rows, memory, self.lasting)
            memory = followed.memory
            yield table, rows.values, followed

    def _judge(self, table: Source, values: Floats, followed: Followed) -> Results[Source]:
        track = followed.track
        model, first, explained = self.model, len(track) - len(values), self.reasons and table is not None
        parts = [self._judge_slice(track, first, rows, explained) for rows in self.slices(len(values))]
        *arrays, judged, causes = zip(*parts, strict=True)
        scores, status = map(np.concatenate, arrays)
        findings = FINDING.to_frame()
        if table is not None and self.reasons:
            findings = findings_of(model, table, values, [part for part in causes if part])
        if table is not None and table.flaws is not None:
            broken = table.flaws.is_not_null()
            scores[broken.to_numpy()], status[broken.to_numpy()] = np.nan, Status.INVALID
            findings = findings.filter(~broken.gather(findings["row"]))
        p_values = np.where(np.isnan(scores), np.nan, model.calibration.p_values(scores))
        levels, alarms = np.full(len(scores), -1), status == Status.ANOMALY
        levels[alarms] = model.levels(scores[alarms])
        return Results(table, values, scores, p_values, status, levels, findings, followed, judged)

    def _judge_slice(
        self, track: Track, first: int, rows: slice, explained: bool
    ) -> tuple[Floats, Ints, Floats, Causes | None]:
        lead = min(self.model.lookback - 1, first + rows.start)
        part = track[first + rows.start - lead : first + rows.stop]
        verdicts = self.model.judge(part)
        scores, status = verdicts.scores[lead:], verdicts.status[lead:]
        alarms = np.flatnonzero(status == Status.ANOMALY) + lead
        if not explained or not len(alarms):
            return scores, status, verdicts.values[lead:], None
        causes = explain(self.model, part, verdicts, alarms)
        return scores, status, verdicts.values[lead:], replace(causes, rows=causes.rows - lead + rows.start)


def _check_adapts(model: Model, lasting: Lasting) -> None:
    if not model.norms:
        raise ImmunoError("--adapt needs a model that this release has trained, without --preset paper")
    if not model.ordered:
        raise ImmunoError("--adapt needs a series; train with a time column, or with a --window above 1")
    if lasting.timed and not model.norms.step:
        raise ImmunoError(
            f"--adapt {lasting} needs a time column of timestamps; give a number of rows instead"
        )
    if lasting.timed and model.norms.step and lasting.amount < 2 * model.norms.step:
        raise ImmunoError(
            f"--adapt {lasting} is too short for rows that are {written(model.norms.step)} apart"
        )
