"""A model's verdicts set against labels, as a sink on detect's run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from immuno_cli.columns.labels import LabelSet, read_labels
from immuno_cli.columns.table import Table
from immuno_cli.errors import ImmunoError
from immuno_cli.jobs.confusion import Confusion
from immuno_cli.jobs.fault_names import FaultNames
from immuno_cli.jobs.quality import Quality, quality
from immuno_cli.judging.events import Event
from immuno_cli.judging.results import Results
from immuno_cli.judging.sink import Sink
from immuno_cli.model.model import Status
from immuno_cli.numeric.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Evaluation:
    figures: Quality
    # Which of all rows were judged and have a label; the other two have one entry for each of those.
    counted: Mask
    anomalous: Mask
    scores: Floats
    # The further figures of a taught model.
    of_kinds: dict[str, Any]


class Marking(Sink):
    explains = False

    def __init__(self, labels: LabelSet, kinds: tuple[str, ...] = ()) -> None:
        """`kinds` are the faults that the model has been taught."""
        self._labels, self._kinds = labels, kinds
        self._confusion = Confusion(kinds, labels.normal_label) if kinds else None
        self._parts: list[tuple[Mask, Mask, Ints, Floats]] = []

    def add(self, results: Results[Table], events: Sequence[Event]) -> None:
        normal, labelled = self._labels.read(results.table)
        counted = labelled & (results.status <= Status.ANOMALY)
        self._parts.append((counted, ~normal[counted], results.status[counted], results.scores[counted]))
        if self._confusion and results.kinds:
            labels = read_labels(results.table, self._labels.column).filter(counted)
            self._confusion.add(labels, normal[counted], results.kinds.codes[counted])

    def evaluation(self) -> Evaluation:
        if not any(len(part[1]) for part in self._parts):
            raise ImmunoError("no row with a label was judged")
        # Labels that name taught faults leave no doubt that the usual words mean normal.
        named = FaultNames(self._kinds).codes(pl.Series(list(self._labels.found), dtype=pl.String))
        if self._labels.normal_label is not None or not ((named >= 0) & (named < len(self._kinds))).any():
            self._labels.check()
        counted, anomalous, status, scores = map(np.concatenate, zip(*self._parts, strict=True))
        figures = quality(anomalous, status == Status.ANOMALY, scores) | {"skipped": int((~counted).sum())}
        return Evaluation(
            figures, counted, anomalous, scores, self._confusion.figures() if self._confusion else {}
        )
