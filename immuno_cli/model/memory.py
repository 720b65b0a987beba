"""All that one series carries from a block of rows to the next."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.columns.rows import Rows
from immuno_cli.model.gaps import NO_TIME, find_breaks
from immuno_cli.model.model import Model
from immuno_cli.model.track import Track, follow
from immuno_cli.numeric.arrays import Floats
from immuno_cli.stored import shaped, stored


@stored("memory")
@dataclass(frozen=True)
class Memory:
    track: Track
    last_time: Floats = shaped("times", "readings", finite=False)


def advance(model: Model, rows: Rows, memory: Memory | None = None) -> tuple[Track, Memory | None]:
    """The track of these rows, after as many earlier ones as they look back on; and what to remember."""
    if not model.ordered:
        return follow(rows.values, rows.breaks, ordered=False), None
    past, last_time = (memory.track, memory.last_time) if memory else (None, NO_TIME)
    track = follow(rows.values, find_breaks(rows, model.gap_limit, last_time), True, past)
    track = past.then(track) if past else track
    if rows.times is not None:
        timed = np.flatnonzero(~np.isnan(rows.times[:, 0]) | ~np.isnan(rows.times[:, 1]))
        last_time = rows.times[timed[-1:]] if len(timed) else last_time
    # Indexing makes a copy, which lets the block go.
    return track, Memory(track[np.arange(len(track))[-model.window :]], last_time)
