"""The one judging loop, for detect, evaluate, compare and Python."""

from collections import Counter
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np

from immuno_cli.columns.encode import encode
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.table import Table
from immuno_cli.errors import ImmunoError
from immuno_cli.judging.phrases import NO_FINDINGS, findings_of
from immuno_cli.judging.results import Results
from immuno_cli.judging.scoring import Scoring, slice_rows
from immuno_cli.model.model import Model, Status
from immuno_cli.model.parts import AnyMemory, Part, parts_of
from immuno_cli.numeric.arrays import by_column, even_slices
from immuno_cli.settings import Lasting, written
from immuno_cli.side_by_side import Step, side_by_side

_GROUP_ROWS, _FLEET_CELLS = 4_000, 4_000_000
AnyTable = TypeVar("AnyTable", bound=Table)
Source = TypeVar("Source", bound=Table | None)


@dataclass(frozen=True, eq=False)
class _Followed(Generic[Source]):
    table: Source
    rows: Rows
    parts: list[Part]
    memory: AnyMemory


@dataclass
class _Follower:
    """What the series have shown in the blocks so far."""

    model: Model
    lasting: Lasting | None
    memory: AnyMemory = None
    seen: Counter[str | None] = field(default_factory=Counter)

    def follow(self, block: tuple[Source, Rows]) -> _Followed[Source]:
        table, rows = block
        parts, self.memory = parts_of(self.model, rows, self.memory, self.lasting)
        for index, part in enumerate(parts):
            parts[index] = replace(part, before=self.seen[part.group])
            self.seen[part.group] += len(part.places)
        return _Followed(table, rows, parts, self.memory)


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
        # For Python's callers, whose process is not ours to tune: once glibc has freed an array this large,
        # it reuses memory for smaller ones instead of mapping fresh pages for each.
        np.empty(2**24, np.uint8)

    def tables(
        self, tables: Iterable[AnyTable], memory: AnyMemory = None
    ) -> Generator[Results[AnyTable], None, None]:
        """The results of each table of a series, in order. `memory` is from the rows before them."""
        steps: list[Step] = [self._encode, _Follower(self.model, self.lasting, memory).follow, self._judge]
        return side_by_side(iter(tables), steps, self.threads)

    def rows(self, rows: Rows) -> Results[None]:
        """The results, without reasons, of a whole series that is encoded already."""
        return self._judge(_Follower(self.model, self.lasting).follow((None, rows)))

    def _encode(self, table: AnyTable) -> tuple[AnyTable, Rows]:
        rows = encode(table, self.model.schema)
        table.release()
        return table, replace(rows, values=by_column(rows.values))

    def _judge(self, block: _Followed[Source]) -> Results[Source]:
        table, rows, findings = block.table, block.rows, NO_FINDINGS
        found = Scoring(len(rows), self.model.kinds, self.reasons and table is not None, self.explained_share)
        judged = [found.add(part) for part in block.parts]
        if table is not None and self.reasons:
            findings = findings_of(self.model, table, rows.values, found.causes)
        if table is not None and table.flaws is not None:
            broken = table.flaws.is_not_null().to_numpy()
            found.scores[broken], found.status[broken], found.levels[broken] = np.nan, Status.INVALID, -1
            findings = findings.filter(~broken[findings["row"].to_numpy()])
        found.p_values[np.isnan(found.scores)] = np.nan
        return Results(
            table,
            found.scores,
            found.p_values,
            found.status,
            found.levels,
            findings,
            rows,
            block.parts,
            judged,
            block.memory,
            found.kinds,
        )


def block_slices(model: Model, count: int) -> list[slice]:
    """Even parts of so many rows, each a good size for a block."""
    return even_slices(count, block_rows(model) or slice_rows(model))


def block_rows(model: Model) -> int | None:
    """How many rows a block of a fleet should have, since each group in it has a fixed cost."""
    if not model.fleet:
        return None
    return min(
        _GROUP_ROWS * (len(model.fleet.members) + len(model.fleet.small)),
        _FLEET_CELLS // len(model.schema.header),
    )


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
