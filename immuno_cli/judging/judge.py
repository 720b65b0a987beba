"""The one judging loop, for detect, evaluate, compare and Python."""

import math
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np

from immuno_cli.columns.encode import encode
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.table import Table
from immuno_cli.errors import ImmunoError
from immuno_cli.judging.causes import Causes, explain
from immuno_cli.judging.phrases import NO_FINDINGS, findings_of
from immuno_cli.judging.results import Kinds, Results
from immuno_cli.model.model import Model, Status
from immuno_cli.model.parts import AnyMemory, Part, parts_of
from immuno_cli.numeric.arrays import Floats, Ints
from immuno_cli.read_ahead import ReadAhead
from immuno_cli.settings import Lasting, written

_SLICE_CELLS = 200_000
_LEAST_SLICE_ROWS = 768
_GROUP_ROWS, _FLEET_CELLS = 4_000, 4_000_000
AnyTable = TypeVar("AnyTable", bound=Table)
Source = TypeVar("Source", bound=Table | None)


class Judge:
    def __init__(
        self,
        model: Model,
        threads: int = 1,
        reasons: bool = True,
        lasting: Lasting | None = None,
        explained_share: float = 0.0,
    ) -> None:
        """With `lasting`, a change that lasts so long becomes normal.

        The strangest `explained_share` of rows get a reason even where they are no anomalies.
        """
        self.lasting, self.explained_share = lasting, explained_share
        if lasting:
            _check_adapts(model, lasting)
        self.model, self.threads, self.reasons = model, threads, reasons
        # Once glibc has freed an array this large, it reuses memory for smaller ones instead of mapping
        # fresh pages for each, which saves a tenth of the time.
        np.empty(2**22, np.uint8)

    def tables(
        self, tables: Iterable[AnyTable], memory: AnyMemory = None
    ) -> Generator[Results[AnyTable], None, None]:
        """The results of each table of a series, in order. `memory` is from the rows before them."""
        return self._run(((table, encode(table, self.model.schema)) for table in tables), memory)

    def rows(self, rows: Rows) -> Results[None]:
        """The results, without reasons, of a whole series that is encoded already."""
        (results,) = self._run([(None, rows)], None)
        return results

    def slices(self, count: int) -> list[slice]:
        """Even parts of so many rows, each a good size for a block."""
        return _slices(count, block_rows(self.model) or _slice_rows(self.model))

    def _run(
        self, blocks: Iterable[tuple[Source, Rows]], memory: AnyMemory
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
        self, blocks: Iterable[tuple[Source, Rows]], memory: AnyMemory
    ) -> Iterator[tuple[Source, Rows, list[Part], AnyMemory]]:
        """The only step that must see the blocks in order."""
        seen = Counter[str | None]()
        for table, rows in blocks:
            parts, memory = parts_of(self.model, rows, memory, self.lasting)
            for index, part in enumerate(parts):
                parts[index] = replace(part, before=seen[part.group])
                seen[part.group] += len(part.places)
            yield table, rows, parts, memory

    def _judge(self, table: Source, rows: Rows, parts: list[Part], memory: AnyMemory) -> Results[Source]:
        count, explained = len(rows), self.reasons and table is not None
        scores, p_values = np.full(count, np.nan, np.float32), np.full(count, np.nan)
        status, levels = np.full(count, Status.INVALID, np.int8), np.full(count, -1)
        kinds = Kinds.none(self.model.kinds, count)
        judged, causes = list[list[tuple[Ints, Floats]]](), list[Causes]()
        for part in parts:
            judged.append([])
            for share in chain.from_iterable(
                map(part.shares, _slices(len(part.places), _slice_rows(part.model)))
            ):
                model, lead, places = share.model, share.lead, part.places[share.rows]
                verdicts = model.judge(share.track)
                scores[places], status[places] = verdicts.scores[lead:], verdicts.status[lead:]
                p_values[places] = own_p = model.calibration.p_values(verdicts.scores[lead:])
                judged[-1].append((share.rows, verdicts.values[lead:]))
                odd = verdicts.status[lead:] == Status.ANOMALY
                levels[places[odd]] = model.levels(verdicts.scores[lead:][odd])
                if kinds and odd.any():
                    kinds.codes[places[odd]] = model.kinds_of(
                        share.track, verdicts, lead + np.flatnonzero(odd)
                    )
                if self.explained_share:
                    odd |= (own_p <= self.explained_share) & (verdicts.status[lead:] == Status.NORMAL)
                if explained and odd.any():
                    found = explain(model, share.track, verdicts, lead + np.flatnonzero(odd))
                    causes.append(replace(found, rows=places[found.rows - lead]))

        findings = NO_FINDINGS
        if table is not None and self.reasons:
            findings = findings_of(self.model, table, rows.values, causes)
        if table is not None and table.flaws is not None:
            broken = table.flaws.is_not_null().to_numpy()
            scores[broken], status[broken], levels[broken] = np.nan, Status.INVALID, -1
            findings = findings.filter(~broken[findings["row"].to_numpy()])
        p_values[np.isnan(scores)] = np.nan
        return Results(table, scores, p_values, status, levels, findings, rows, parts, judged, memory, kinds)


def block_rows(model: Model) -> int | None:
    """How many rows a block of a fleet should have, since each group in it has a fixed cost."""
    if not model.fleet:
        return None
    return min(
        _GROUP_ROWS * (len(model.fleet.members) + len(model.fleet.small)),
        _FLEET_CELLS // len(model.schema.header),
    )


def _slice_rows(model: Model) -> int:
    """Few enough for the cache."""
    return max(_SLICE_CELLS // len(model.schema.sources), _LEAST_SLICE_ROWS, 8 * model.lookback)


def _slices(count: int, most: int) -> list[slice]:
    step = math.ceil(count / math.ceil(count / most))
    return [slice(start, start + step) for start in range(0, count, step)]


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
