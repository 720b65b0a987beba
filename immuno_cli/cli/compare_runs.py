"""Where the runs of `compare` happen: in this process, on worker processes, or on a cluster."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from joblib import Parallel, delayed

from immuno_cli.core.experiments import Case, load_libraries, run_case
from immuno_cli.core.splits import Labelled, SplitRule
from immuno_cli.files.workers import workers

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
