import os
from pathlib import Path
from typing import TYPE_CHECKING

from immuno_cli.cli.messages import ERROR, complain, say
from immuno_cli.cli.options import (
    RATE_HELP,
    READING,
    DataPaths,
    ModelPath,
    Options,
    command,
)
from immuno_cli.cli.running import ROW_FORMATS, check_outputs, exit_status, job_of, run_job
from immuno_cli.errors import ImmunoError

if TYPE_CHECKING:
    from immuno_cli.jobs.detect.job import Job
    from immuno_cli.model.model import Model

_JOB = (
    "output",
    "only_anomalies",
    "state",
    "incidents",
    "incident_gap",
    "incident_min_alarms",
    "metrics_file",
    "fail_on_incident",
    "stale_after",
    "adapt",
)
_HELPS = {
    "output": "File to write, or FOLDER/ for one file for each input.",
    "false_alarm_rate": RATE_HELP,
}


@command(
    *_JOB,
    "false_alarm_rate",
    "fail_on_anomaly",
    "report",
    *READING,
    "jobs",
    "scheduler",
    formats=ROW_FORMATS,
    helps=_HELPS,
)
def detect(model: ModelPath, data: DataPaths, *, options: Options) -> int:
    """Judge rows, and write each with its score, status and reason.

    \b
    Examples:
      immuno detect model.npz today.csv -o judged.csv
      tail -n +1 -F log.csv | immuno detect model.npz --only-anomalies
      immuno detect model.npz log.csv --state log.state --fail-on-anomaly
      immuno detect model.npz log.csv --state s --adapt 1d --incidents -
    """
    fitted, output = model_at_rate(model, options), options.get("output", "-")
    job = job_of(model, data, options, _JOB)
    to_folder = output != "-" and (output.endswith(("/", os.sep)) or Path(output).is_dir())
    if to_folder or "scheduler" in options:
        return _into_folder(fitted, job, options)
    check_outputs(job, options)
    detection = run_job(fitted, job, options)
    return ERROR if detection.missed_rows else exit_status(detection.totals, options)


def model_at_rate(path: str, options: Options) -> "Model":
    from immuno_cli.jobs.summary import rate_warning
    from immuno_cli.store.models import load_model

    model = load_model(path).at_rate(options.get("false_alarm_rate"))
    if "false_alarm_rate" in options and (warning := rate_warning(model)):
        say(warning)
    return model


def _into_folder(model: "Model", job: "Job", options: Options) -> int:
    """The exit status: the worst of the files'."""
    from immuno_cli.jobs.detect.folders import detect_each
    from immuno_cli.jobs.detect.prometheus import write_metrics
    from immuno_cli.jobs.workers import workers
    from immuno_cli.judging.results import Totals

    if job.output is None or job.output == "-":
        raise ImmunoError("--scheduler writes one file for each input; give -o FOLDER/")
    if job.state or job.incidents or "report" in options:
        raise ImmunoError(
            "--state, --incidents and --report follow one series, and cannot be used with -o FOLDER/"
        )
    with workers(min(options["jobs"], len(job.paths)), options.get("scheduler")):
        outcomes = detect_each(model, job, job.output, say)
    statuses, totals = [], Totals()
    for path, outcome in zip(job.paths, outcomes, strict=True):
        if isinstance(outcome, str):
            complain(outcome)
            statuses.append(ERROR)
        else:
            statuses.append(exit_status(outcome, options, prefix=f"{path}: "))
            totals += outcome
    if job.metrics_file and ERROR not in statuses:
        write_metrics(job.metrics_file, job.model_path, totals)
    return max(statuses)
