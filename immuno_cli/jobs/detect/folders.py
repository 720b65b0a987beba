"""Many files judged apart from each other, each into a file of its own."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from immuno_cli.atomic import refuse_overwriting
from immuno_cli.errors import ImmunoError, describe, listing
from immuno_cli.jobs.detect.job import Job
from immuno_cli.jobs.detect.run import Detection
from immuno_cli.judging.results import Totals
from immuno_cli.model.model import Model

_SUFFIXES = {"csv": ".csv", "jsonl": ".jsonl", "parquet": ".parquet", "table": ".txt"}


def detect_each(model: Model, job: Job, folder: str, tell: Callable[[str], None]) -> list[Totals | str]:
    """For each input its totals, or what went wrong with it. Runs on the joblib backend in force."""
    from joblib import Parallel, delayed

    if job.live:
        raise ImmunoError("an output folder needs input files, not a pipe")
    names = [
        Path(Path(path).name.removesuffix(".gz")).stem + _SUFFIXES[job.form or "csv"] for path in job.paths
    ]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ImmunoError(f"two inputs would both be written to {listing(twice)} in {folder}")
    # Workers do not share this process's working directory.
    outputs = [str(Path(folder).absolute() / name) for name in names]
    refuse_overwriting([*outputs, job.metrics_file], [*job.paths, job.model_path])
    Path(folder).mkdir(parents=True, exist_ok=True)
    jobs = [
        replace(job, paths=[str(Path(path).absolute())], output=output, metrics_file=None, threads=1)
        for path, output in zip(job.paths, outputs, strict=True)
    ]
    return Parallel()(delayed(_detect_one)(model, one, tell) for one in jobs)


def _detect_one(model: Model, job: Job, tell: Callable[[str], None]) -> Totals | str:
    detection = Detection(model, job, tell=tell)
    try:
        return detection.run()
    except Exception as error:
        # Ctrl-C is meant for all the files.
        if detection.interrupts.received:
            raise
        path, cause = job.paths[0], describe(error)
        return cause if path in cause else f"{path}: {cause}"
