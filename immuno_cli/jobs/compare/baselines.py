"""scikit-learn's detectors, as a user's script would run them, to compare with."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from immuno_cli.errors import ImmunoError
from immuno_cli.jobs.compare.splits import Split
from immuno_cli.jobs.quality import quality
from immuno_cli.model.calibration import Calibration
from immuno_cli.numeric.arrays import Floats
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
    """Z-scores in, missing cells at the median, and a threshold from the training rows' scores."""
    train, test = (
        split.schema.inputs(values) for values in (split.train.values, split.test.values[split.counted])
    )
    if len(train) <= _NEIGHBOURS:
        raise ImmunoError(f"{name} needs more than {_NEIGHBOURS} rows to learn from")
    started = time.perf_counter()
    medians = np.ma.median(np.ma.masked_invalid(train), axis=0).filled(0)
    train = np.where(np.isfinite(train), train, medians)
    scaling = Scaling.fit(train)
    score, own_scores = _FIT[name](scaling.apply(train), settings.seed)
    threshold = Calibration(np.sort(own_scores)).threshold(settings.false_alarm_rate)
    trained = time.perf_counter()
    scores = score(scaling.apply(np.where(np.isnan(test), medians, test)))
    times = {"train_seconds": trained - started, "detect_seconds": time.perf_counter() - trained}
    return quality(split.anomalous[split.counted], scores > threshold, scores) | times
