"""Teach a model known faults, without the training data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from immuno_cli.columns.pivot import Wide
from immuno_cli.columns.table import Table
from immuno_cli.errors import ImmunoError, counted, printable
from immuno_cli.jobs.fault_names import FaultNames
from immuno_cli.jobs.given import Given, nothing_usable, series_in, widened, with_categories
from immuno_cli.model.examples import Examples
from immuno_cli.model.learning import Seen, learn, no_longer_tolerating, telling
from immuno_cli.model.model import Model
from immuno_cli.numeric.arrays import Ints, Mask, evenly

# The examples that one kind keeps. The cells are those of all groups of a fleet together.
_MOST_EXAMPLES, _MOST_CELLS, _LEAST_EXAMPLES = 500, 500_000, 20


@dataclass(frozen=True)
class Lesson:
    """How the rows that were given for one kind fared."""

    name: str
    given: int
    # Those with a whole window; an even sample of those; and those of the sample that differ from normal.
    usable: int
    sampled: int
    learned: int

    @property
    def failure(self) -> str | None:
        if self.learned:
            return None
        cause = (
            "cannot be told from normal rows" if self.usable else "came without a whole window of readings"
        )
        return f"the {counted(self.usable or self.given, 'example')} of '{printable(self.name)}' {cause}"


@dataclass(frozen=True, eq=False)
class Teaching:
    model: Model
    lessons: list[Lesson]
    # How many accepted rows, or rows of rare modes, lay so near the examples that they are normal no longer.
    revoked: int


@dataclass(frozen=True)
class _Chosen:
    """The examples of one kind that are to be learned, and the group that each comes from."""

    examples: Examples
    groups: list[str | None]

    def only(self, kept: Mask) -> "_Chosen":
        groups = [group for group, keep in zip(self.groups, kept, strict=True) if keep]
        return _Chosen(replace(self.examples, rows=self.examples.rows[kept]), groups)


def teach(
    model: Model, labelled: Sequence[tuple[Table, pl.Series]], normal_label: str | None = None
) -> Teaching:
    """From tables and the label of each of their rows. What one group of a fleet shows, all of them learn."""
    check_teachable(model)
    names = FaultNames(model.kinds, normal_label)
    tables = [_wide(table, names.codes(labels, adding=True), model) for table, labels in labelled]
    for table, _ in tables:
        model = with_categories(model, table)
    series = [(one, codes[one.places]) for table, codes in tables for one in series_in(table, model)]
    _check_any(series, model)

    cells = sum(one.normals.points.shape[1] for one in model.all_models if one.normals)
    room = int(np.clip(_MOST_CELLS // cells, _LEAST_EXAMPLES, _MOST_EXAMPLES))
    lessons, chosen = list[Lesson](), dict[str, _Chosen]()
    for code, name in enumerate(names.names):
        if not (given := sum(int((codes == code).sum()) for _, codes in series)):
            continue
        usable = [(one, np.flatnonzero(one.usable & (codes == code))) for one, codes in series]
        count, learned = sum(len(rows) for _, rows in usable), 0
        if count and (found := _choose(model, usable, room)):
            chosen[name], learned = found, len(found.groups)
        lessons.append(Lesson(name, given, count, min(count, room), learned))
    if not chosen:
        more = f"; nor could {counted(len(lessons) - 1, 'other kind')} be learned" * (len(lessons) > 1)
        raise ImmunoError(f"nothing was taught: {lessons[0].failure}{more}")

    taught = model.with_each(lambda group, own: _learn(model, group, own, chosen, room))
    counts = model.facts.get("examples", {})
    counts = counts | {one.name: counts.get(one.name, 0) + one.usable for one in lessons if one.learned}
    revoked = _tolerated(model) - _tolerated(taught)
    return Teaching(replace(taught, facts=model.facts | {"examples": counts}), lessons, revoked)


def check_teachable(model: Model) -> None:
    if not all(one.normals for one in model.all_models):
        raise ImmunoError(
            "this model keeps no normal rows to tell faults from, as those of release 0.1 do not; "
            "train it again, then teach it"
        )


def _tolerated(model: Model) -> int:
    return sum(len(one.tolerance) for one in model.all_models)


def _wide(table: Table, codes: Ints, model: Model) -> tuple[Table, Ints]:
    """A wide row has the fault of any of its long ones."""
    wide = widened(table, model.schema)
    if not isinstance(wide, Wide):
        return table, codes
    # The last place takes the long rows that belong to no wide one.
    found = np.full(len(wide) + 1, -1)
    np.maximum.at(found, wide.owners, codes)
    return wide, found[:-1]


def _check_any(series: Sequence[tuple[Given, Ints]], model: Model) -> None:
    faulty = [(one, codes >= 0) for one, codes in series if (codes >= 0).any()]
    if not faulty:
        raise ImmunoError("nothing was taught: every row is labelled as normal, or has no label")
    if not any(one.usable[rows].any() for one, rows in faulty):
        window = max(model.of(one.group).window for one, _ in faulty)
        raise nothing_usable(window, all(one.invalid[rows].all() for one, rows in faulty))


def _choose(model: Model, usable: Sequence[tuple[Given, Ints]], room: int) -> _Chosen | None:
    """Of an even sample of the rows, those that differ from normal, as the group with the most sees them."""
    counts = [len(rows) for _, rows in usable]
    sampled = np.zeros(sum(counts), bool)
    sampled[evenly(room, len(sampled))] = True
    parts, groups, lookback = [], list[str | None](), max(one.lookback for one in model.all_models)
    for (one, rows), taken in zip(usable, np.split(sampled, np.cumsum(counts)[:-1]), strict=True):
        if taken.any():
            own = model.of(one.group)
            examples = Examples.of(own, one.track, rows[taken], lookback)
            parts.append(examples.leaving(own, model.schema) if model.fleet else examples)
            groups += [None if own is model else one.group] * len(examples.rows)
    chosen = _Chosen(Examples.joined(parts), groups)
    home = model.of(usable[counts.index(max(counts))][0].group)
    kept = telling(home, _seen(model, home, chosen))
    return chosen.only(kept) if kept.any() else None


def _seen(model: Model, own: Model, chosen: _Chosen) -> Seen:
    return Seen.by(own, chosen.examples.entering(own, model.schema) if model.fleet else chosen.examples)


def _learn(model: Model, group: str | None, own: Model, chosen: dict[str, _Chosen], room: int) -> Model:
    lessons = {name: _seen(model, own, one) for name, one in chosen.items()}
    # What another group has had accepted is its own affair.
    for name, seen in lessons.items():
        own = no_longer_tolerating(own, seen[np.array([source == group for source in chosen[name].groups])])
    return learn(own, lessons, room)
