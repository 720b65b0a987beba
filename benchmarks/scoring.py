"""How well alerts match labelled spans: the NAB score and event F1.

Rows count from 0. `start` is the number of training rows, so it is the first row that is judged.
Tallies of single files are added up before a score is taken from them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

# The first and the last labelled row.
Span = tuple[int, int]

_FALSE_ALERT_COST = 0.11
_JOINED_WITHIN = 10
_EARLY, _LATE = 3, 10


def nab_training_rows(rows: int) -> int:
    return min(rows * 15 // 100, 750)


def cloud_training_rows(rows: int) -> int:
    return rows * 30 // 100


def labelled_spans(labels: ArrayLike, joined_within: int = 0) -> list[Span]:
    """The runs of labelled rows. Runs with at most `joined_within` rows between them are one."""
    rows = np.flatnonzero(labels)
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > joined_within + 1) + 1)
    return [(int(run[0]), int(run[-1])) for run in runs if len(run)]


@dataclass(frozen=True)
class NabTally:
    """The Numenta Anomaly Benchmark's standard profile, which rewards an early alert in each span."""

    credit: float = 0.0
    spans: int = 0
    found: int = 0
    false: int = 0

    @classmethod
    def of(cls, alerts: Iterable[int], labels: ArrayLike, start: int) -> Self:
        rows = sorted({row for row in alerts if row >= start})
        spans = labelled_spans(labels)
        scored = [span for span in spans if span[1] >= start]
        firsts = [next((row for row in rows if first <= row <= last), None) for first, last in scored]
        false = [row for row in rows if not any(first <= row <= last for first, last in spans)]
        credit = sum(map(_reward, firsts, scored)) - sum(_cost(row, spans) for row in false)
        return cls(credit, len(scored), len(scored) - firsts.count(None), len(false))

    def __add__(self, other: "NabTally") -> "NabTally":
        return NabTally(
            self.credit + other.credit,
            self.spans + other.spans,
            self.found + other.found,
            self.false + other.false,
        )

    @property
    def score(self) -> float:
        """0 for silence, and 100 for an alert on the first row of each span and no other."""
        return 100 * (self.credit + self.spans) / (2 * self.spans)


def _sigmoid(position: float) -> float:
    """Near 1 at a span's start (-1), 0 at its end (0), and near -1 well after it."""
    return -1.0 if position > 3 else 2 / (1 + float(np.exp(5 * position))) - 1


def _reward(alert: int | None, span: Span) -> float:
    if alert is None:
        return -1.0
    first, last = span
    return _sigmoid(-(last - alert + 1) / (last - first + 1)) / _sigmoid(-1)


def _cost(alert: int, spans: list[Span]) -> float:
    """A false alert costs less when it comes soon after a span."""
    earlier = [span for span in spans if span[1] < alert]
    if not earlier:
        return _FALSE_ALERT_COST
    first, last = earlier[-1]
    return -_FALSE_ALERT_COST * _sigmoid((alert - last) / max(last - first, 1))


@dataclass(frozen=True)
class EventTally:
    """Events that were found by an alert near them, and alerts that are near none."""

    events: int = 0
    found: int = 0
    false: int = 0

    @classmethod
    def of(cls, alerts: Iterable[int], labels: ArrayLike, start: int) -> Self:
        rows = np.array(sorted({row for row in alerts if row >= start}), int)
        explained = np.zeros(len(rows), bool)
        events = found = 0
        for first, last in labelled_spans(labels, _JOINED_WITHIN):
            near = (rows >= first - _EARLY) & (rows <= last + _LATE)
            explained |= near
            # An event that began in training is not scored, yet alerts on it are not false.
            if first >= start:
                events += 1
                found += bool(near.any())
        return cls(events, found, int((~explained).sum()))

    def __add__(self, other: "EventTally") -> "EventTally":
        return EventTally(self.events + other.events, self.found + other.found, self.false + other.false)

    @property
    def f1(self) -> float:
        return 2 * self.found / (self.found + self.events + self.false)
