"""The ordered half of judging: all that one series carries from a block of rows to the next."""

from dataclasses import dataclass, field, replace

import numpy as np

from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import UNSEEN
from immuno_cli.model.adaptation import Adaptation, Correction, rows_in
from immuno_cli.model.gaps import NO_TIME, find_breaks, steps_before
from immuno_cli.model.guards import Guard
from immuno_cli.model.levels import Move
from immuno_cli.model.model import Model
from immuno_cli.model.norms import Norms
from immuno_cli.model.rhythm import without_rhythm
from immuno_cli.model.track import Track, follow
from immuno_cli.numeric.arrays import Floats
from immuno_cli.settings import Lasting
from immuno_cli.stored import shaped, stored


@stored("memory")
@dataclass(frozen=True, eq=False)
class Memory:
    track: Track
    # Of the last two rows that had a time.
    last_time: Floats = shaped("times", "readings", finite=False)
    last_counts: Floats | None = shaped("row", "counters", finite=False, optional=True)
    adaptation: Adaptation | None = None


@dataclass(frozen=True, eq=False)
class Followed:
    # It starts with as many earlier rows as the new ones look back on.
    track: Track
    memory: Memory | None = None
    # By the new row at which each is seen: how long no row came, and the columns whose normal has changed.
    outages: dict[int, float] = field(default_factory=dict)
    changes: dict[int, list[int]] = field(default_factory=dict)


def advance(
    model: Model, rows: Rows, memory: Memory | None = None, lasting: Lasting | None = None
) -> Followed:
    if not model.ordered:
        return Followed(follow(rows.values, rows.breaks, ordered=False))
    past, last_time = (memory.track, memory.last_time) if memory else (None, NO_TIME)
    rows = replace(rows, breaks=find_breaks(rows, model.gap_limit, last_time))
    lengths = steps_before(rows, last_time)

    readings, counters, counts = rows.values, model.schema.counters, None
    if model.rates:
        readings = model.rates.apply(rows, counters, lengths, memory.last_counts if memory else None)
        counts = rows.values[-1:, counters]
    values, shift, stretch = readings, None, None
    if model.rhythm:
        shift, stretch = model.rhythm.at(rows.clock, readings)
        values = without_rhythm(readings, shift, stretch)
    adaptation, moves = memory.adaptation if memory else None, list[Move]()
    if model.norms and len(model.norms.columns) and (lasting or adaptation):
        # Adapting picks rows, which is quicker where they lie together.
        deviations = np.ascontiguousarray(model.norms.deviations(values))
        adaptation = adaptation or Adaptation.none(model.norms)
        correction, moves, adaptation = adaptation.follow(deviations, rows, lengths, model.norms, lasting)
        if correction:
            values, shift, stretch = _corrected(values, shift, stretch, deviations, correction, model.norms)

    track = follow(values, rows.breaks, True, past, rows.values, readings)
    if shift is not None:
        track = replace(track, readings=readings, stretch=stretch, shift=shift)
    track = past.then(track) if past else track
    if rows.times is not None:
        timed = np.flatnonzero(~np.isnan(rows.times[:, 0]) | ~np.isnan(rows.times[:, 1]))
        last_time = np.vstack([last_time, rows.times[timed[-2:]]])[-2:]
    # Indexing makes a copy, which lets the block go.
    memory = Memory(track[np.arange(len(track))[-model.lookback :]], last_time, counts, adaptation)

    long = np.flatnonzero(rows.breaks & (lengths > (model.outage_limit or model.gap_limit or np.inf)))
    followed = Followed(track, memory, dict(zip(long.tolist(), lengths[long].tolist(), strict=True)))
    if not lasting or not model.norms:
        return followed
    followed.changes.update({move.row: model.norms.columns[move.moved].tolist() for move in moves})
    return _excusing_runs(followed, model, len(rows), rows_in(lasting, model.norms))


def _corrected(
    values: Floats,
    shift: Floats | None,
    stretch: Floats | None,
    deviations: Floats,
    by: Correction,
    norms: Norms,
) -> tuple[Floats, Floats, Floats]:
    """The values as they would be at the level and scale of training, and the way back to the readings."""
    columns = norms.columns if len(norms.columns) < values.shape[1] else slice(None)
    corrected, offsets, factors = np.copy(values), np.zeros_like(values), np.ones_like(values)
    moved = (deviations - by.level) / by.scale * norms.spread + norms.median
    # Untouched cells keep their last bits, so that no verdict depends on where a block starts.
    np.copyto(moved, values[:, columns], where=(by.level == 0) & (by.scale == 1))
    corrected[:, columns], factors[:, columns] = moved, by.scale
    offsets[:, columns] = by.level * norms.spread + norms.median * (1 - by.scale)
    if shift is None or stretch is None:
        return corrected, offsets, factors
    return corrected, shift + offsets * stretch, factors * stretch


def _excusing_runs(followed: Followed, model: Model, count: int, length: int) -> Followed:
    """A reading that is stuck, missing or unseen for so many rows is a change that has lasted too."""
    track, weights = followed.track, model.guards.weights
    if track.repeats.max() < length and track.absences.max() < length:
        return followed
    odd = np.where(
        model.schema.categorical, track.values == UNSEEN, track.repeats * weights[Guard.STUCK] > 0.5
    )
    stuck, absent = odd & (track.repeats >= length), track.absences > length
    begun = (stuck & (track.repeats == length)) | (track.absences == length + 1)
    for row, column in np.argwhere(begun[-count:]).tolist():
        followed.changes.setdefault(row, []).append(column)
    excused = replace(track.hiding(stuck), absences=np.where(absent, 1, track.absences))
    return replace(followed, track=excused)
