"""scikit-learn's detectors, as a user's script would run them, to compare with."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from immuno_cli.errors import ImmunoError
from immuno_cli.jobs.compare.splits import Split
from immuno_cli.jobs.quality import quality
from immuno_cli.model.calibration import Calibration
from immuno_cli.numeric.arrays import Floats, Mask
from immuno_cli.numeric.scaling import Scaling
from immuno_cli.settings import BASELINES, Settings

_NEIGHBOURS = 5
Fitted = tuple[Callable[[Floats], Floats], Floats]


def _isolation_forest(rows: Floats, seed: int) -> Fitted:
    from sklearn.ensemble import IsolationForest

    forest = IsolationForest(random_state=seed).fit(rows)
    return lambda others: -forest.score_samples(others), -forest.score_samples(rows)


def _nearest_neighbours(rows: Floats, seed: int) -> Fitted:
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(rows)
    # Asked without rows, it leaves each training row out of its own neighbours.
    return lambda others: search.kneighbors(others)[0][:, -1], search.kneighbors()[0][:, -1]


_FIT = dict(zip(BASELINES, (_isolation_forest, _nearest_neighbours), strict=True))


def run_baseline(name: str, split: Split, settings: Settings) -> dict[str, Any]:
    """In a fleet, one for each group. A group with too few rows of its own learns from all."""
    train, test = (split.schema.inputs(rows.values) for rows in (split.train, split.test))
    if len(train) <= _NEIGHBOURS:
        raise ImmunoError(f"{name} needs more than {_NEIGHBOURS} rows to learn from")
    learned = split.train.groups.split() if split.train.groups else {}
    scores, alarms, seconds = np.zeros(len(test)), np.zeros(len(test), bool), np.zeros(2)
    for group, rows in (
        split.test.groups.split() if split.test.groups else {"": np.arange(len(test))}
    ).items():
        if len(rows := rows[split.counted[rows]]):
            own = train[learned[group]] if len(learned.get(group, ())) > _NEIGHBOURS else train
            scores[rows], alarms[rows], taken = _run(name, own, test[rows], settings)
            seconds += taken
    times = dict(zip(("train_seconds", "detect_seconds"), seconds.tolist(), strict=True))
    return quality(split.anomalous[split.counted], alarms[split.counted], scores[split.counted]) | times


def _run(
    name: str, train: Floats, test: Floats, settings: Settings
) -> tuple[Floats, Mask, tuple[float, float]]:
    """Z-scores in, missing cells at the median, and a threshold from the training rows' scores."""
    started = time.perf_counter()
    medians = np.ma.median(np.ma.masked_invalid(train), axis=0).filled(0)
    train = np.where(np.isfinite(train), train, medians)
    scaling = Scaling.fit(train)
    score, own_scores = _FIT[name](scaling.apply(train), settings.seed)
    threshold = Calibration(np.sort(own_scores)).threshold(settings.false_alarm_rate)
    trained = time.perf_counter()
    scores = score(scaling.apply(np.where(np.isnan(test), medians, test)))
    return scores, scores > threshold, (trained - started, time.perf_counter() - trained)
