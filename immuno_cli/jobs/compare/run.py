"""The runs of an experiment: in this process, on worker processes, or on a cluster."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import product
from typing import Any

from joblib import Parallel, delayed

from immuno_cli.errors import ImmunoError
from immuno_cli.jobs.compare.baselines import run_baseline
from immuno_cli.jobs.compare.plan import Case
from immuno_cli.jobs.compare.splits import Labelled, Split, SplitRule, make_split
from immuno_cli.jobs.fleet import fit_fleet
from immuno_cli.jobs.quality import quality
from immuno_cli.jobs.summary import detector_count
from immuno_cli.jobs.workers import workers
from immuno_cli.judging.judge import Judge
from immuno_cli.model.fit import fit_model
from immuno_cli.model.model import Status
from immuno_cli.model.recipe import Recipe

# Fewer seconds of runs than this say little about the pace of the rest.
_TRIAL_SECONDS = 1
# Each worker has to import the libraries again, which less work than this does not repay.
_LEAST_PARALLEL_SECONDS = 8


def run_all(
    data: Labelled, cases: Sequence[Case], rule: SplitRule, repeats: int, jobs: int, scheduler: str | None
) -> Iterator[dict[str, Any]]:
    """Every run's measures, case by case. Runs start here, and move to workers if the job proves long."""
    waiting = deque((data, case, rule, repeat) for case, repeat in product(cases, range(repeats)))
    if scheduler is None:
        load_libraries()
        started, total = time.perf_counter(), len(waiting)
        while waiting:
            elapsed = time.perf_counter() - started
            if jobs > 1 and _repays_workers(elapsed, total - len(waiting), len(waiting)):
                break
            yield run_case(*waiting.popleft())
    if waiting:
        with workers(min(jobs, len(waiting)), scheduler):
            yield from Parallel(return_as="generator")(delayed(run_case)(*run) for run in waiting)


def _repays_workers(elapsed: float, done: int, left: int) -> bool:
    return done > 0 and elapsed >= _TRIAL_SECONDS and elapsed / done * left >= _LEAST_PARALLEL_SECONDS


def run_case(data: Labelled, case: Case, rule: SplitRule, repeat: int) -> dict[str, Any]:
    """One seed of one case. A method that fails gives its error, and the others go on."""
    load_libraries()
    settings = replace(case.settings, seed=case.settings.seed + repeat)
    if rule.scale_on == "all":
        settings = replace(settings, scale="none")
    split = make_split(data, case.self_label, case.train_share, rule, settings.seed)
    try:
        if case.baseline:
            return run_baseline(case.baseline, split, settings)
        return _run_immune(split, Recipe.of(settings), rule)
    except ImmunoError as error:
        return {"error": str(error)}


def load_libraries() -> None:
    """Import what methods import on first use, so that no run's time includes it."""
    for module in ("sklearn.ensemble", "sklearn.neighbors"):
        import_module(module)


def _run_immune(split: Split, recipe: Recipe, rule: SplitRule) -> dict[str, Any]:
    if rule.split != "time" and recipe.chooses_window:
        # A table's rows are tested class by class, so a window over them would give the label away.
        recipe = replace(recipe, window=recipe.window_rows)
    started = time.perf_counter()
    fit = fit_fleet if split.train.groups else fit_model
    fitted = fit(split.train, split.schema, recipe.for_verdicts_only())
    trained = time.perf_counter()
    results = Judge(fitted.model).rows(split.test)
    finished = time.perf_counter()
    judged = split.counted & (results.status <= Status.ANOMALY)
    alarms = results.status == Status.ANOMALY
    return quality(split.anomalous[judged], alarms[judged], results.scores[judged]) | {
        "detectors": detector_count(fitted.model),
        "coverage": fitted.generation.coverage,
        "train_seconds": trained - started,
        "detect_seconds": finished - trained,
    }
