"""Rows on which the user has the last word, for `accept` and `teach`: raw, or as detect wrote them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from immuno_cli.columns.encode import encode, with_categories_of
from immuno_cli.columns.groups import groups_of
from immuno_cli.columns.long_tables import widen_whole
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import Schema, column_key
from immuno_cli.columns.table import Table, column_text
from immuno_cli.errors import ImmunoError, counted
from immuno_cli.model.gaps import steps_before
from immuno_cli.model.memory import advance
from immuno_cli.model.model import Model
from immuno_cli.model.parts import recoded
from immuno_cli.model.track import Track
from immuno_cli.numeric.arrays import Floats, Ints, Mask
from immuno_cli.reading.sample import read_sample
from immuno_cli.settings import Reading, Settings

# A step of so many usual ones has left a row out.
_SKIP = 1.5
# A score that was written and read again is the same to within this share.
_SAME_SCORE = 1e-4


@dataclass(frozen=True, eq=False)
class Given:
    """The rows of one series."""

    group: str | None
    # Where they are in the table, and their cells.
    places: Ints
    values: Floats
    track: Track
    # Those that come with the rows of their window, and have something to judge.
    usable: Mask

    @property
    def invalid(self) -> Mask:
        return self.track.empty & ~self.usable


def read_given(path: str, reading: Reading, schema: Schema) -> Table:
    if schema.pivot:
        return read_sample([path], reading, Settings(group_by=("none",)), whole=True)
    return read_sample([path], reading, Settings(), whole=True, schema=schema)


def widened(table: Table, schema: Schema) -> Table:
    """Under --pivot the rows may be long ones, or the wide ones that detect wrote."""
    if schema.pivot and column_key(schema.pivot.long.names[0]) in map(column_key, table.names):
        return widen_whole(table, schema.pivot)
    return table


def with_categories(model: Model, table: Table) -> Model:
    """With a number for each of the table's categories, in every group. To the guards they are still new."""
    schema = with_categories_of(table, model.schema)
    if not model.fleet or not schema.categorical.any():
        return replace(model, schema=schema)
    given = set(groups_of(table, schema.group_by).names)
    every = [column.categories for column in schema.columns]
    new = [own[len(old.categories) :] for own, old in zip(every, model.schema.columns, strict=True)]
    members = {
        group: _adding(own, every if group in given else new) for group, own in model.fleet.members.items()
    }
    standard = model.fleet.standard and _adding(model.fleet.standard, new)
    return replace(model, schema=schema, fleet=replace(model.fleet, members=members, standard=standard))


def _adding(model: Model, added: list[tuple[str, ...]]) -> Model:
    columns = (
        replace(column, categories=tuple(dict.fromkeys(column.categories + new)))
        for column, new in zip(model.schema.columns, added, strict=True)
    )
    return replace(model, schema=replace(model.schema, columns=tuple(columns)))


def series_in(table: Table, model: Model, rate: float | None = None) -> Iterator[Given]:
    """Each as its own model reads it. `rate` is the one at which detect wrote them, if it did."""
    rows, alarms = encode(table, model.schema), written_alarms(table)
    names = list(table.names)
    # The scores tell whether --only-anomalies has taken rows from their neighbours.
    picked = alarms is not None and alarms.all() and "anomaly_score" in names
    written = table.numbers([names.index("anomaly_score")])[:, 0] if picked else None
    series = rows.groups.split().items() if rows.groups else [(None, np.arange(len(rows)))]
    for group, places in series:
        own = replace(model.of(group), fleet=None).at_rate(rate)
        own_rows = recoded(rows[places], model.schema, own.schema)
        track = advance(own, own_rows).track
        usable = track.age >= own.window
        if written is not None and own.window > 1:
            usable &= _in_context(own, own_rows, track, written[places])
        if track.empty.any():
            # A row without readings is something to judge once the guards miss them.
            usable &= ~track.empty | (
                own.guards.read(track, own.schema).scores(len(track)).max(axis=0) > own.threshold
            )
        yield Given(group, places, rows.values[places], track, usable)


def written_alarms(table: Table) -> Mask | None:
    """The rows that detect called anomalies; None if it did not write these."""
    if "anomaly_status" not in table.names:
        return None
    status = column_text(table, list(table.names).index("anomaly_status"))
    return (status == "anomaly").fill_null(False).to_numpy()


def _in_context(model: Model, rows: Rows, track: Track, written: Floats) -> Mask:
    """A row whose window has changed shows that in a changed score."""
    same = np.isnan(written) | np.isclose(written, model.judge(track).scores, rtol=_SAME_SCORE)
    # Teaching changes scores too, and these may be from before it.
    if model.taught:
        same |= np.isclose(written, replace(model, taught=None).judge(track).scores, rtol=_SAME_SCORE)
    # Whichever model wrote them, rows are neighbours if their times show no skip.
    if model.norms and model.norms.step:
        skips = ~(steps_before(rows) < _SKIP * model.norms.step)
        same |= track.sums(skips.astype(float), model.window - 1) == 0
    return same


def nothing_usable(window: int, unreadable: bool) -> ImmunoError:
    if unreadable or window == 1:
        return ImmunoError("none of the given rows has a value that can be read")
    return ImmunoError(
        f"too few consecutive rows: this model judges windows of {window}, so give the "
        f"{counted(window - 1, 'row')} before each anomaly too, which --only-anomalies leaves out"
    )
