"""A model's verdicts set against labels, as a sink on detect's run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from immuno_cli.columns.labels import LabelSet
from immuno_cli.columns.table import Table
from immuno_cli.errors import ImmunoError
from immuno_cli.jobs.quality import Quality, quality
from immuno_cli.judging.events import Event
from immuno_cli.judging.results import Results
from immuno_cli.judging.sink import Sink
from immuno_cli.model.model import Status
from immuno_cli.numeric.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Evaluation:
    figures: Quality
    # Which of all rows were judged and have a label; the other two have one entry for each of those.
    counted: Mask
    anomalous: Mask
    scores: Floats


class Marking(Sink):
    explains = False

    def __init__(self, labels: LabelSet) -> None:
        self._labels = labels
        self._parts: list[tuple[Mask, Mask, Ints, Floats]] = []

    def add(self, results: Results[Table], events: Sequence[Event]) -> None:
        normal, labelled = self._labels.read(results.table)
        counted = labelled & (results.status <= Status.ANOMALY)
        self._parts.append((counted, ~normal[counted], results.status[counted], results.scores[counted]))

    def evaluation(self) -> Evaluation:
        if not any(len(part[1]) for part in self._parts):
            raise ImmunoError("no row with a label was judged")
        self._labels.check()
        counted, anomalous, status, scores = map(np.concatenate, zip(*self._parts, strict=True))
        figures = quality(anomalous, status == Status.ANOMALY, scores) | {"skipped": int((~counted).sum())}
        return Evaluation(figures, counted, anomalous, scores)
