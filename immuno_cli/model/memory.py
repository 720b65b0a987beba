"""All that one series carries from a block of rows to the next."""

from dataclasses import dataclass, replace

import numpy as np

from immuno_cli.columns.rows import Rows
from immuno_cli.model.gaps import NO_TIME, find_breaks
from immuno_cli.model.model import Model
from immuno_cli.model.rhythm import without_rhythm
from immuno_cli.model.track import Track, follow
from immuno_cli.numeric.arrays import Floats
from immuno_cli.stored import shaped, stored


@stored("memory")
@dataclass(frozen=True)
class Memory:
    track: Track
    # Of the last two rows that had a time.
    last_time: Floats = shaped("times", "readings", finite=False)
    last_counts: Floats | None = shaped("row", "counters", finite=False, optional=True)


def advance(model: Model, rows: Rows, memory: Memory | None = None) -> tuple[Track, Memory | None]:
    """The track of these rows, after as many earlier ones as they look back on; and what to remember."""
    if not model.ordered:
        return follow(rows.values, rows.breaks, ordered=False), None
    past, last_time = (memory.track, memory.last_time) if memory else (None, NO_TIME)
    rows = replace(rows, breaks=find_breaks(rows, model.gap_limit, last_time))
    readings, counts, counters = rows.values, None, model.schema.counters
    if model.rates:
        last_counts = memory.last_counts if memory else None
        readings, counts = (
            model.rates.apply(rows, counters, last_counts, last_time),
            rows.values[-1:, counters],
        )
    if model.rhythm:
        usual, stretch = model.rhythm.at(rows.clock, readings)
        track = follow(
            without_rhythm(readings, usual, stretch), rows.breaks, True, past, rows.values, readings
        )
        track = replace(track, readings=readings, stretch=stretch, shift=usual)
    else:
        track = follow(readings, rows.breaks, True, past, rows.values)
    track = past.then(track) if past else track
    if rows.times is not None:
        timed = np.flatnonzero(~np.isnan(rows.times[:, 0]) | ~np.isnan(rows.times[:, 1]))
        last_time = np.vstack([last_time, rows.times[timed[-2:]]])[-2:]
    # Indexing makes a copy, which lets the block go.
    return track, Memory(track[np.arange(len(track))[-model.lookback :]], last_time, counts)
