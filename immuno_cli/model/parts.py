"""A block of rows as one part for each series in it, each with its own model and memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from immuno_cli import limits
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import UNSEEN, Schema
from immuno_cli.errors import ImmunoError
from immuno_cli.model.adaptation import rows_in
from immuno_cli.model.memory import Followed, Memory, advance
from immuno_cli.model.model import Model
from immuno_cli.model.newcomers import LEAST_ROWS, Newcomer
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Ints
from immuno_cli.settings import Lasting
from immuno_cli.stored import stored


@stored("fleet-memory")
@dataclass(frozen=True)
class FleetMemory:
    groups: dict[str, Memory] = field(default_factory=dict)
    newcomers: dict[str, Newcomer] = field(default_factory=dict)


AnyMemory = Memory | FleetMemory | None


@dataclass(frozen=True, eq=False)
class Part:
    group: str | None
    model: Model
    # Its rows in the block.
    places: Ints
    followed: Followed
    # Whether the group is judged by this model for the first time, after another.
    fresh: bool = False
    # How many rows of its series this run has judged before.
    before: int = 0

    @property
    def first(self) -> int:
        """Where its own rows start in the track."""
        return len(self.followed.track) - len(self.places)

    def judges(self) -> Iterator[tuple[Model, Ints]]:
        """Who judges which of its rows: its model, or in a scan the folds that have not learned them."""
        rows = np.arange(len(self.places))
        if not (folds := self.model.folds):
            yield self.model, rows
            return
        numbers = folds.numbers(self.followed.track.values[self.first :], self.before + rows)
        for number, fold in enumerate(folds.models):
            if len(own := rows[numbers == number]):
                yield fold, own

    def track_of(self, rows: Ints) -> Track:
        """These of its rows. In a series they are a stretch, and come after those that they look back on."""
        start, stop = self.first + int(rows[0]), self.first + int(rows[-1]) + 1
        # Only a table's rows are ever scattered, and its track holds no earlier ones.
        if stop - start > len(rows):
            return self.followed.track[rows]
        return self.followed.track[max(start - self.model.lookback + 1, 0) : stop]


def parts_of(
    model: Model, rows: Rows, memory: AnyMemory, lasting: Lasting | None
) -> tuple[list[Part], AnyMemory]:
    """The parts, and what to remember after them."""
    if not rows.groups:
        followed = advance(model, rows, memory if isinstance(memory, Memory) else None, lasting)
        return [Part(None, model, np.arange(len(rows)), followed)], followed.memory
    memory = memory if isinstance(memory, FleetMemory) else FleetMemory()
    # Copies, as the memory after each earlier block may still be waiting to be saved.
    after, parts = FleetMemory(dict(memory.groups), dict(memory.newcomers)), list[Part]()
    for group, places in rows.groups.split().items():
        if (own := model.of(group)) is not model:
            parts.append(
                _part(group, own, recoded(rows[places], model.schema, own.schema), places, after, lasting)
            )
        else:
            parts += _of_newcomer(group, model, rows[places], places, after, lasting)
    if len(after.groups) > limits.GROUPS:
        raise ImmunoError(f"the rows have more groups than the limit of {limits.GROUPS:,}")
    return parts, after


def _part(
    group: str, model: Model, rows: Rows, places: Ints, memory: FleetMemory, lasting: Lasting | None
) -> Part:
    followed = advance(model, rows, memory.groups.get(group), lasting)
    if followed.memory:
        memory.groups[group] = followed.memory
    return Part(group, model, places, followed)


def _of_newcomer(
    group: str, common: Model, rows: Rows, places: Ints, memory: FleetMemory, lasting: Lasting | None
) -> Iterator[Part]:
    """By what the fleet has in common, until it has shown a level and a spread of its own."""
    newcomer, standard = memory.newcomers.get(group, Newcomer()), common.fleet and common.fleet.standard
    wanted = (
        max(rows_in(lasting, common.norms), LEAST_ROWS) if lasting and standard and common.norms else None
    )
    cut = 0 if newcomer.own else len(rows) if wanted is None else max(wanted - newcomer.rows, 0)
    if cut:
        part = _part(group, common, rows[:cut], places[:cut], memory, None)
        if wanted:
            memory.newcomers[group] = newcomer = newcomer.noting(
                part.followed.track.observed[-len(part.places) :], wanted
            )
        yield part
    if cut < len(rows) and standard:
        if fresh := not newcomer.own:
            memory.newcomers[group] = newcomer = newcomer.settled(common.schema.categorical)
            del memory.groups[group]
        part = _part(group, replace(standard, rhythm=newcomer.own), rows[cut:], places[cut:], memory, lasting)
        yield replace(part, fresh=fresh)


def recoded(rows: Rows, schema: Schema, own: Schema) -> Rows:
    """With the categories numbered as the other schema has them. Those that it lacks become unseen."""
    if not schema.categorical.any():
        return rows
    values = rows.values.copy()
    for index in np.flatnonzero(schema.categorical):
        numbers = {name: code for code, name in enumerate(own.columns[index].categories)}
        codes = np.array([numbers.get(name, UNSEEN) for name in schema.columns[index].categories])
        known = values[:, index] >= 0
        values[known, index] = codes[values[known, index].astype(int)]
    return replace(rows, values=values)
