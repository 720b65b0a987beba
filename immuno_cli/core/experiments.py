"""Methods compared on splits of one labelled table, over seeds."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from immuno_cli import limits
from immuno_cli.core.baselines import run_baseline
from immuno_cli.core.metrics import quality
from immuno_cli.core.model import Status
from immuno_cli.core.splits import Labelled, Split, SplitRule, make_split
from immuno_cli.core.track import follow
from immuno_cli.core.training import learn
from immuno_cli.errors import ImmunoError
from immuno_cli.settings import ALGORITHMS, BASELINES, Settings, resolve

MEASURES = (
    "detection_rate",
    "false_alarm_rate",
    "precision",
    "f1",
    "roc_auc",
    "average_precision",
    "detectors",
    "coverage",
    "train_seconds",
    "detect_seconds",
)


# Settings that only some methods have. In a sweep the other methods run once, to compare with.
_METHODS_WITH = {
    "seed": (*ALGORITHMS, *BASELINES),
    "false_alarm_rate": (*ALGORITHMS, *BASELINES),
    "coverage": ("v-detector", "matrix"),
    "significance": ("v-detector", "matrix"),
    "detector_radius": ("v-detector",),
    "clusters": ("clustered",),
}


@dataclass(frozen=True)
class Experiment:
    # Settings for every variant, under each variant's own.
    shared: dict[str, Any]
    variants: dict[str, dict[str, Any]]
    # The label that is self in each round; None stands for the usual words for normal.
    selves: Sequence[str | None]
    train_shares: Sequence[float]
    repeats: int
    sweep: tuple[str, Sequence[float]] | None

    @property
    def swept_column(self) -> str | None:
        """Where the results hold the swept value. Two settings have the name of a measure."""
        if self.sweep is None:
            return None
        return f"target_{self.sweep[0]}" if self.sweep[0] in MEASURES else self.sweep[0]


@dataclass(frozen=True)
class Case:
    """One line of the results."""

    self_label: str | None
    train_share: float
    method: str
    swept: float | None
    baseline: str | None
    settings: Settings


def cases_of(experiment: Experiment) -> list[Case]:
    key = experiment.sweep[0] if experiment.sweep else ""
    values: Sequence[float | None] = experiment.sweep[1] if experiment.sweep else [None]
    count = len(experiment.selves) * len(experiment.train_shares) * len(experiment.variants) * len(values)
    if count * experiment.repeats > limits.RUNS:
        raise ImmunoError(f"that makes {count * experiment.repeats:,} runs; the limit is {limits.RUNS:,}")
    cases = []
    for label, share, method in product(experiment.selves, experiment.train_shares, experiment.variants):
        given = experiment.shared | experiment.variants[method]
        algorithm = given.get("algorithm", Settings.algorithm)
        baseline = algorithm if algorithm in BASELINES else None
        if baseline:
            given = {name: given[name] for name in given if baseline in _METHODS_WITH.get(name, ())}
        for value in values if algorithm in _METHODS_WITH.get(key, ALGORITHMS) else [None]:
            settings = resolve(given if value is None else given | {key: value})
            cases.append(Case(label, share, method, value, baseline, settings))
    return cases


def usual_split(data: Labelled, cases: Sequence[Case]) -> str:
    """By time where a time column or a chosen window says that the rows have an order.

    Published windows say nothing of the kind: the matrix paper forms them from Iris, class by class.
    """
    windowed = any((case.settings.window_rows) > 1 and not case.settings.published for case in cases)
    return "time" if windowed or data.series.schema.time_column is not None else "random"


def run_case(data: Labelled, case: Case, rule: SplitRule, repeat: int) -> dict[str, Any]:
    """One seed of one case. A method that fails gives its error, and the others go on."""
    load_libraries()
    settings = replace(case.settings, seed=case.settings.seed + repeat)
    split = make_split(data, case.self_label, case.train_share, rule, settings.seed)
    try:
        if case.baseline:
            return run_baseline(case.baseline, split, settings)
        return _run_immune(split, settings, rule)
    except ImmunoError as error:
        return {"error": str(error)}


def load_libraries() -> None:
    """Import what methods import on first use, so that no run's time includes it."""
    for module in ("sklearn.cluster", "sklearn.ensemble", "sklearn.metrics", "sklearn.neighbors"):
        import_module(module)


def _run_immune(split: Split, settings: Settings, rule: SplitRule) -> dict[str, Any]:
    if rule.scale_on == "all":
        settings = replace(settings, scale="none")
    if rule.split != "time" and not settings.published:
        # A table's rows are tested class by class, so a window over them would give the label away.
        settings = replace(settings, window=settings.window_rows)
    started = time.perf_counter()
    model = learn(split.train, settings, calibrate=False)
    trained = time.perf_counter()
    verdicts = model.judge(follow(split.test.values, split.test.breaks, model.ordered), model.threshold())
    finished = time.perf_counter()
    judged = split.counted & (verdicts.status <= Status.ANOMALY)
    alarms = verdicts.status == Status.ANOMALY
    return quality(split.anomalous[judged], alarms[judged], verdicts.scores[judged]) | {
        "detectors": len(model.scorer.repertoire),
        "coverage": model.facts.coverage,
        "train_seconds": trained - started,
        "detect_seconds": finished - trained,
    }


def summarise(experiment: Experiment, cases: Sequence[Case], runs: Sequence[dict[str, Any]]) -> pl.DataFrame:
    """One row a case: each measure's mean and deviation, and the least and greatest detector count.

    `runs` has all repeats of the first case, then those of the second, and so on.
    """
    rows = []
    for index, case in enumerate(cases):
        own = runs[index * experiment.repeats : (index + 1) * experiment.repeats]
        errors = [run["error"] for run in own if "error" in run]
        row: dict[str, Any] = {
            "method": case.method,
            "self": case.self_label,
            "train_share": case.train_share,
        }
        if experiment.swept_column:
            row[experiment.swept_column] = case.swept
        row["repeats"] = len(own) - len(errors)
        for measure in MEASURES:
            found = [run[measure] for run in own if run.get(measure) is not None]
            row[measure] = float(np.mean(found)) if found else None
            row[f"{measure}_std"] = float(np.std(found, ddof=len(found) > 1)) if found else None
            if measure == "detectors":
                row |= {"detectors_min": min(found, default=None), "detectors_max": max(found, default=None)}
        rows.append(row | {"error": errors[0] if errors else None})
    if not any(row["repeats"] for row in rows):
        raise ImmunoError(rows[0]["error"])
    return pl.DataFrame(rows, infer_schema_length=None)
