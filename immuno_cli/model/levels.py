"""Under --adapt: a column's level and scale move when a change in them has lasted."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from immuno_cli.model.norms import Norms
from immuno_cli.numeric.arrays import Floats, Ints, Mask, medians
from immuno_cli.stored import shaped, stored

# The time that a change must last is cut into parts. It must show in so many and one more, as it starts in
# one.
PARTS = 8
SAMPLES = 32
# The factor by which steps must have grown or shrunk for a new scale.
_ROUGHER = 2
_PARTS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Move:
    """From this row on, the level and the scale of the numeric columns."""

    row: int
    level: Floats
    scale: Floats
    moved: Mask


@stored("levels")
@dataclass(frozen=True, eq=False)
class Levels:
    # In the spreads of training.
    level: Floats = shaped("NUMERIC")
    scale: Floats = shaped("NUMERIC")
    last_row: Floats = shaped("one", "NUMERIC", finite=False)
    # Deviations, and the steps to them: the medians of the latest parts, and samples of the part under way.
    parts: Floats = shaped("parts", "both", "NUMERIC", finite=False)
    samples: Floats = shaped("samples", "both", "NUMERIC", finite=False)

    @classmethod
    def as_trained(cls, columns: int) -> "Levels":
        nothing = np.zeros((0, 2, columns))
        return cls(np.zeros(columns), np.ones(columns), np.full((1, columns), np.nan), nothing, nothing)

    def follow(
        self, deviations: Floats, starts: Ints, sampled: Ints, needed: int, norms: Norms
    ) -> tuple[list[Move], "Levels"]:
        """A new part starts at each of the rows `starts`, and the rows `sampled` stand for their parts."""
        new, before = deviations.take(sampled, axis=0), deviations.take(sampled - 1, axis=0)
        before[sampled == 0] = self.last_row
        samples = np.concatenate([self.samples, np.stack([new, np.abs(new - before)], axis=1)])
        # Each part's samples lie between two of these edges.
        edges = np.r_[0, len(self.samples) + sampled.searchsorted(starts)]
        counts = np.minimum(np.diff(edges), SAMPLES)
        ranks = np.arange(max(counts.max(initial=0), 1))[:, None]
        table = samples.take(edges[:-1] + ranks, axis=0, mode="clip")
        table[ranks >= counts] = np.nan
        parts = np.concatenate([self.parts, medians(table)])

        moves = self._moves(parts, starts, needed, norms)
        level, scale = (moves[-1].level, moves[-1].scale) if moves else (self.level, self.scale)
        return moves, Levels(
            level, scale, deviations[-1:].copy(), parts[-PARTS:], samples[edges[-1] :][:SAMPLES].copy()
        )

    def _moves(self, parts: Floats, starts: Ints, needed: int, norms: Norms) -> list[Move]:
        if len(parts) < needed or not len(starts):
            return []
        # One for each start: the parts that have just ended.
        spans = sliding_window_view(parts, needed, axis=0)[-len(starts) :]
        spans, starts = np.moveaxis(spans, -1, 0), starts[-len(spans) :]
        moves, level, scale, index = [], self.level, self.scale, 0
        while index < len(starts):
            ahead = spans[:, index : index + _PARTS_AT_ONCE]
            shifts, factors = _changes((ahead[:, :, 0] - level) / scale, ahead[:, :, 1] / scale, norms)
            # A series that has calmed down is not magnified: its last digit could be all that is left.
            factors = np.maximum(factors, 1 / scale)
            moved = (shifts != 0) | (factors != 1)
            if not moved.any():
                index += _PARTS_AT_ONCE
                continue
            first = int(moved.any(axis=1).argmax())
            level, scale = level + shifts[first] * scale, scale * factors[first]
            moves.append(Move(int(starts[index + first]), level, scale, moved[first]))
            index += first + 1
        return moves


def _changes(deviations: Floats, steps: Floats, norms: Norms) -> tuple[Floats, Floats]:
    """For each span of parts, how far each level has moved, and by what factor each scale."""
    shifted = _all_beyond(deviations, np.maximum(norms.scatter, 1e-9))
    ratios = steps / np.where(norms.roughness > 0, norms.roughness, np.nan)
    rescaled = _all_beyond(np.log(np.where(ratios > 0, ratios, np.nan)), np.log(_ROUGHER))
    shifted |= rescaled & (ratios[0] > 1)
    shifts, factors = np.zeros(shifted.shape), np.ones(shifted.shape)
    shifts[shifted] = np.nan_to_num(_middle(deviations[:, shifted]))
    factors[rescaled] = _middle(ratios[:, rescaled])

    # A shift within a column's own range can still break its relation to others. The worst one is mended.
    precision = norms.relations.inverse_diagonal
    pulls = norms.relations.solve(np.nan_to_num(deviations))
    strength = (
        np.abs(pulls).min(axis=0)
        / np.sqrt(precision)
        * _all_beyond(pulls, np.maximum(norms.scatter, 1) * np.sqrt(precision))
    )
    spans = np.flatnonzero(strength.any(axis=1) & ~shifts.any(axis=1))
    worst = strength[spans].argmax(axis=1)
    shifts[spans, worst] = _middle(pulls[:, spans, worst]) / precision[worst]
    return shifts, factors


def _all_beyond(parts: Floats, band: Floats | float) -> Mask:
    return (parts.min(axis=0) > band) | (parts.max(axis=0) < -band)


def _middle(parts: Floats) -> Floats:
    return np.sort(parts, axis=0)[len(parts) // 2]
