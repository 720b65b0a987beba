"""A block's results as lines to draw: a few for the verdict, and then a few for each column."""

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import polars as pl

from immuno_cli.columns.table import Table
from immuno_cli.judging.results import Results
from immuno_cli.model.model import Model, Status
from immuno_cli.model.parts import Part
from immuno_cli.numeric.arrays import Floats, Ints, Mask

# Beyond this, the arithmetic of an axis overflows.
_LARGEST_DRAWN = 1e300
_BAND_SPREADS = 3


class Line(IntEnum):
    POSITION = 0
    ROW = 1
    SCORE = 2
    THRESHOLD = 3
    # The score where the row is an anomaly.
    ALARM = 4
    # 1 where its label says that it is one.
    LABELLED = 5


class ColumnLine(IntEnum):
    READING = 0
    # Where a reason names the column: the reading, and what the reason expected.
    BLAMED = 1
    EXPECTED = 2
    # The edges of the expected band.
    LOW = 3
    HIGH = 4

    def of(self, column: int) -> int:
        return len(Line) + column * len(ColumnLine) + self


def lines_of(columns: Sequence[int]) -> Ints:
    """The verdict's, and those of these columns."""
    return np.array([*Line, *(line.of(column) for column in columns for line in ColumnLine)])


def drawable(values: Floats) -> Floats:
    return np.where(np.isinf(values), np.nan, values.clip(-_LARGEST_DRAWN, _LARGEST_DRAWN))


def usual_range(model: Model) -> tuple[Floats, Floats]:
    """Of each column once its rhythm is taken out. It reaches no farther than the training rows did."""
    low, high = np.where(model.schema.categorical, np.nan, [model.guards.low, model.guards.high])
    if norms := model.norms:
        low[norms.columns] = np.maximum(low[norms.columns], norms.median - _BAND_SPREADS * norms.spread)
        high[norms.columns] = np.minimum(high[norms.columns], norms.median + _BAND_SPREADS * norms.spread)
    return low, high


class Traces:
    """A series is known by its group. A fleet as a whole is one too, None, which has only verdicts."""

    def __init__(
        self, model: Model, results: Results[Table], numbers: Ints, positions: Floats, labelled: Mask | None
    ) -> None:
        self._results, self.numbers, self.positions = results, numbers, positions
        self._parts: dict[str | None, list[Part]] = defaultdict(list)
        self.thresholds = np.full(len(numbers), np.nan)
        for part in results.parts:
            self._parts[part.group].append(part)
            self.thresholds[part.places] = part.model.threshold
        # The rows of each series in the block.
        self.places: dict[str | None, Ints] = {None: np.arange(len(numbers))} | {
            group: np.concatenate([part.places for part in parts]) for group, parts in self._parts.items()
        }
        alarms = np.where(results.status == Status.ANOMALY, results.scores, np.nan)
        labels = np.zeros(len(numbers)) if labelled is None else labelled
        self._verdicts: Floats = np.vstack(
            [positions, numbers, results.scores, self.thresholds, alarms, labels]
        )

        causes = results.findings.filter(results.status[results.findings["row"].to_numpy()] == Status.ANOMALY)
        cells = causes["row"].to_numpy(), causes["column"].cast(pl.Enum(model.schema.names)).to_physical()
        self._blamed, self._expected = (
            np.zeros(results.values.shape, bool),
            np.full(results.values.shape, np.nan),
        )
        self._blamed[cells], self._expected[cells] = True, causes["expected"].to_numpy()

    def lines(self, group: str | None, own: slice = slice(None)) -> Floats:
        """Of some consecutive rows of one series, at least one."""
        places = self.places[group][own]
        if group not in self._parts:
            return self._verdicts[:, places]
        ends = places[0], places[-1] + 1
        pieces = [self._of_part(part, *part.places.searchsorted(ends)) for part in self._parts[group]]
        return pieces[0] if len(pieces) == 1 else np.hstack(pieces)

    def _of_part(self, part: Part, start: int, stop: int) -> Floats:
        places, track, categorical = (
            part.places[start:stop],
            part.followed.track,
            part.model.schema.categorical,
        )
        # The track starts with earlier rows.
        rows = slice(part.first + start, part.first + stop)
        # The track has a counter's rate, but numbers categories in each group's own way.
        readings = drawable(np.where(categorical, self._results.values[places], track.observed[rows]))
        low, high = usual_range(part.model)
        if track.stretch is not None and track.shift is not None:
            low, high = (edge * track.stretch[rows] + track.shift[rows] for edge in (low, high))

        lines = np.empty((ColumnLine.READING.of(len(categorical)), len(places)))
        lines[: len(Line)] = self._verdicts[:, places]
        blamed = np.where(self._blamed[places], readings, np.nan)
        for line, values in zip(
            ColumnLine, (readings, blamed, self._expected[places], low, high), strict=True
        ):
            lines[line.of(0) :: len(ColumnLine)] = np.atleast_2d(values).T
        return lines
