"""A model's verdicts on labelled files, set against the labels."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from immuno_cli.core.arrays import Floats, Ints, Mask
from immuno_cli.core.judging import Judge
from immuno_cli.core.labels import LabelSet
from immuno_cli.core.metrics import Quality, quality
from immuno_cli.core.model import Model, Status
from immuno_cli.errors import ImmunoError
from immuno_cli.files.detection import Observer
from immuno_cli.files.tables import TableReader
from immuno_cli.settings import Reading


@dataclass(frozen=True)
class Evaluation:
    figures: Quality
    # Which of all rows were judged and have a label; the other two have one entry for each of those.
    counted: Mask
    anomalous: Mask
    scores: Floats


def evaluate_files(
    model: Model,
    paths: Sequence[str],
    reading: Reading,
    label_column: str,
    normal_label: str | None,
    rate: float | None,
    threads: int,
    observers: Sequence[Observer],
    progress: Callable[[int], None],
) -> Evaluation:
    labels = LabelSet(label_column, normal_label)
    parts: list[tuple[Mask, Mask, Ints, Floats]] = []
    with ThreadPoolExecutor(threads) as pool:
        judge = Judge(model, rate, pool=pool, reasons=bool(observers))
        for path in paths:
            for block in TableReader(path, reading, model.schema, progress=progress).blocks():
                results = judge(block, block.ragged)
                normal, labelled = labels.read(block)
                counted = labelled & (results.status <= Status.ANOMALY)
                parts.append((counted, ~normal[counted], results.status[counted], results.scores[counted]))
                for observe in observers:
                    observe(block, results)
    if not any(len(part[1]) for part in parts):
        raise ImmunoError("no row with a label was judged")
    labels.check()
    counted, anomalous, status, scores = map(np.concatenate, zip(*parts, strict=True))
    figures = quality(anomalous, status == Status.ANOMALY, scores) | {"skipped": int((~counted).sum())}
    return Evaluation(figures, counted, anomalous, scores)
