"""Methods compared on splits of one labelled table, over seeds."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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
from immuno_cli.settings import BASELINES, Settings, resolve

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


@dataclass(frozen=True)
class Experiment:
    # Settings for every variant, under each variant's own.
    shared: dict[str, Any]
    variants: dict[str, dict[str, Any]]
    # The label that is self in each round; None stands for the usual words for normal.
    selves: Sequence[str | None]
    train_shares: Sequence[float]
    rule: SplitRule
    repeats: int
    sweep: tuple[str, Sequence[float]] | None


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
    key, values = experiment.sweep or ("", [None])
    count = len(experiment.selves) * len(experiment.train_shares) * len(experiment.variants) * len(values)
    if count * experiment.repeats > limits.RUNS:
        raise ImmunoError(f"that makes {count * experiment.repeats:,} runs; the limit is {limits.RUNS:,}")
    cases = []
    for label in experiment.selves:
        for share in experiment.train_shares:
            for method, own in experiment.variants.items():
                given = experiment.shared | own
                baseline = given.pop("algorithm") if given.get("algorithm") in BASELINES else None
                if baseline:
                    given = {name: given[name] for name in ("seed", "false_alarm_rate") if name in given}
                # A baseline has none of the immune settings, so it runs once beside their sweep.
                swept = values if not baseline or key in ("seed", "false_alarm_rate") else [None]
                cases += [
                    Case(
                        label,
                        share,
                        method,
                        value,
                        baseline,
                        resolve(given | ({} if value is None else {key: value})),
                    )
                    for value in swept
                ]
    return cases


def run_case(data: Labelled, case: Case, rule: SplitRule, repeat: int) -> dict[str, Any]:
    """One seed of one case. A method that fails gives its error, and the others go on."""
    settings = replace(case.settings, seed=case.settings.seed + repeat)
    split = make_split(data, case.self_label, case.train_share, rule, settings.seed)
    try:
        return (
            run_baseline(case.baseline, split, settings)
            if case.baseline
            else _run_immune(split, settings, rule)
        )
    except ImmunoError as error:
        return {"error": str(error)}


def _run_immune(split: Split, settings: Settings, rule: SplitRule) -> dict[str, Any]:
    if rule.scale_on == "all":
        settings = replace(settings, scale="none")
    if not split.by_time and not settings.published:
        # A table's rows are tested class by class, so a window over them would give the label away.
        settings = replace(settings, window=settings.window or 1)
    started = time.perf_counter()
    model = learn(split.train, settings, calibrate=False)
    trained = time.perf_counter()
    verdicts = model.judge(follow(split.test.values, split.test.breaks, model.ordered), model.threshold())
    finished = time.perf_counter()
    judged = split.counted & (verdicts.status <= Status.ANOMALY)
    return quality(
        split.anomalous[judged], verdicts.status[judged] == Status.ANOMALY, verdicts.scores[judged]
    ) | {
        "detectors": len(model.scorer.repertoire),
        "coverage": model.facts.coverage,
        "train_seconds": trained - started,
        "detect_seconds": finished - trained,
    }


def run_experiment(data: Labelled, experiment: Experiment, cases: Sequence[Case]) -> Iterator[dict[str, Any]]:
    """Every run's measures, case by case, on the joblib backend in force."""
    from joblib import Parallel, delayed

    runs = (
        delayed(run_case)(data, case, experiment.rule, repeat)
        for case in cases
        for repeat in range(experiment.repeats)
    )
    return Parallel(return_as="generator")(runs)


def summarise(experiment: Experiment, cases: Sequence[Case], runs: Sequence[dict[str, Any]]) -> pl.DataFrame:
    """One row a case: each measure's mean and deviation, and the least and greatest detector count."""
    rows = []
    for index, case in enumerate(cases):
        own = runs[index * experiment.repeats : (index + 1) * experiment.repeats]
        errors = [run["error"] for run in own if "error" in run]
        row: dict[str, Any] = {
            "method": case.method,
            "self": case.self_label,
            "train_share": case.train_share,
        }
        if experiment.sweep:
            row[experiment.sweep[0]] = case.swept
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
