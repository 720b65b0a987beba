"""What --adapt has learned since training. It sees values and times, never scores, and no later row."""

from dataclasses import dataclass, replace

import numpy as np

from immuno_cli.columns.rows import Rows
from immuno_cli.model.learned_rhythm import LearnedRhythm
from immuno_cli.model.levels import PARTS, SAMPLES, Levels, Move
from immuno_cli.model.norms import Norms
from immuno_cli.numeric.arrays import Floats, Ints
from immuno_cli.settings import Lasting
from immuno_cli.stored import stored

# Time is counted in whole thousandths of a step, so that its sum does not depend on the blocks.
_TICKS = 1_000


@dataclass(frozen=True, eq=False)
class Correction:
    """For each cell of the numeric columns: its deviation is taken from `level`, and divided by `scale`."""

    level: Floats
    scale: Floats


@stored("adaptation")
@dataclass(frozen=True, eq=False)
class Adaptation:
    levels: Levels
    rhythm: LearnedRhythm | None = None
    ticks: int = 0
    rows: int = 0

    @classmethod
    def none(cls, norms: Norms) -> "Adaptation":
        count = len(norms.columns)
        return cls(Levels.as_trained(count), LearnedRhythm.none(norms.step, count) if norms.step else None)

    def follow(
        self, deviations: Floats, rows: Rows, steps: Floats, norms: Norms, lasting: Lasting | None
    ) -> tuple[Correction | None, list[Move], "Adaptation"]:
        """`steps` are the seconds since the row before. Without `lasting`, nothing more is learned."""
        learned, shapes, moves = self, None, list[Move]()
        if self.rhythm and norms.step and rows.clock is not None:
            shapes, rhythm = self.rhythm.follow(
                deviations, rows.clock, rows.breaks, norms.step, bool(lasting)
            )
            learned = replace(learned, rhythm=rhythm)
        if lasting:
            length = rows_in(lasting, norms)
            ticks = self.ticks + self._ticks(steps, rows, norms, lasting).cumsum()
            parts = min(PARTS, length)
            starts = np.flatnonzero(np.diff(np.append(self.ticks, ticks) * parts // (length * _TICKS)))
            stride = -(-length // (parts * SAMPLES))
            sampled = np.zeros(len(rows), bool)
            sampled[-self.rows % stride :: stride] = sampled[starts] = True
            shapeless = deviations if shapes is None else deviations - shapes
            moves, levels = self.levels.follow(shapeless, starts, np.flatnonzero(sampled), parts + 1, norms)
            learned = replace(learned, levels=levels, ticks=int(ticks[-1]), rows=self.rows + len(rows))
        return self._correction(len(rows), shapes, moves), moves, learned

    @staticmethod
    def _ticks(steps: Floats, rows: Rows, norms: Norms, lasting: Lasting) -> Ints:
        """A gap shows nothing, so it counts as one step, like a row whose time is unknown or out of order."""
        if not lasting.timed or not norms.step:
            return np.full(len(rows), _TICKS)
        return np.where((steps >= 0) & ~rows.breaks, np.rint(steps / norms.step * _TICKS), _TICKS).astype(
            np.int64
        )

    def _correction(self, count: int, shapes: Floats | None, moves: list[Move]) -> Correction | None:
        stages: list[Levels | Move] = [self.levels, *moves]
        if shapes is None and not moves and not self.levels.level.any() and (self.levels.scale == 1).all():
            return None
        lengths = np.diff([0, *(move.row for move in moves), count])
        level = np.repeat([stage.level for stage in stages], lengths, axis=0)
        scale = np.repeat([stage.scale for stage in stages], lengths, axis=0)
        return Correction(level if shapes is None else level + shapes, scale)


def rows_in(lasting: Lasting, norms: Norms) -> int:
    return max(round(lasting.amount / norms.step if lasting.timed and norms.step else lasting.amount), 1)
