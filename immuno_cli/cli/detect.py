import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from immuno_cli.cli.display import progress, total_size
from immuno_cli.cli.messages import ANOMALIES, ERROR, complain, say
from immuno_cli.cli.options import (
    RATE_HELP,
    READING,
    DataPaths,
    ModelPath,
    Options,
    command,
    inputs,
    picked,
    reading_of,
)
from immuno_cli.errors import ImmunoError, counted

if TYPE_CHECKING:
    from immuno_cli.jobs.detect.job import Job
    from immuno_cli.judging.results import Totals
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
    formats=("csv", "jsonl", "parquet", "table"),
    helps=_HELPS,
)
def detect(model: ModelPath, data: DataPaths = None, *, options: Options) -> int:
    """Judge rows, and write each with its score, status and reason.

    \b
    Examples:
      immuno detect model.npz today.csv -o judged.csv
      tail -n +1 -F log.csv | immuno detect model.npz --only-anomalies
      immuno detect model.npz log.csv --state log.state --fail-on-anomaly
      immuno detect model.npz log.csv --state s --adapt 1d --incidents -
    """
    from immuno_cli.jobs.detect.job import Job
    from immuno_cli.jobs.detect.packing import form_of

    fitted, output = model_at_rate(model, options), options.get("output", "-")
    terminal = output == "-" and sys.stdout.isatty()
    form = options.get("format", "table" if terminal else form_of(output))
    colour = terminal and not os.environ.get("NO_COLOR")
    job = Job(
        model,
        inputs(data),
        reading_of(options),
        options["jobs"],
        None if output == options.get("incidents") == "-" else form,
        colour,
        **picked(options, _JOB),
    )
    if job.metrics_file == "-":
        raise ImmunoError("--metrics-file needs a file; standard output carries the rows")
    if job.stale_after and not job.needs_incidents:
        raise ImmunoError(
            "--stale-after raises an incident; give --incidents, --fail-on-incident or --metrics-file"
        )

    to_folder = output != "-" and (output.endswith(("/", os.sep)) or Path(output).is_dir())
    if to_folder or "scheduler" in options:
        return _into_folder(fitted, job, options)
    return _as_one_series(fitted, job, options)


def model_at_rate(path: str, options: Options) -> "Model":
    from immuno_cli.jobs.summary import rate_warning
    from immuno_cli.store.models import load_model

    model = load_model(path).at_rate(options.get("false_alarm_rate"))
    if "false_alarm_rate" in options and (warning := rate_warning(model)):
        say(warning)
    return model


def _exit_status(totals: "Totals", options: Options, prefix: str = "") -> int:
    # With a state, a run that finds nothing new, or only the start of a window, is healthy.
    waiting = "state" in options and not totals.invalid
    if totals.alerts and options.get("fail_on_incident"):
        return ANOMALIES
    if not totals.judged and not waiting:
        counts = f"{counted(totals.rows, 'row')} read, {totals.invalid:,} invalid, {totals.warm_up:,} warm-up"
        say(f"{prefix}no row was judged: {counts}")
        return ERROR if options.get("fail_on_anomaly") or options.get("fail_on_incident") else 0
    return ANOMALIES if totals.anomalies and options.get("fail_on_anomaly") else 0


def _as_one_series(model: "Model", job: "Job", options: Options) -> int:
    from immuno_cli.atomic import refuse_overwriting
    from immuno_cli.jobs.detect.run import Detection

    report = options.get("report")
    refuse_overwriting(
        [job.output or "-" if job.form else None, job.state, job.incidents, job.metrics_file, report],
        [job.model_path, *job.paths, options.get("config")],
    )
    sinks = []
    if report:
        from immuno_cli.report.digest import Digest

        digest = Digest(model, job.incident_rule)
        sinks.append(digest)
    # A bar would mix with rows that may reach the terminal, and a pipe has no end to measure against.
    to_file = job.output not in (None, "-") or Path("/dev/stdout").is_file()
    with progress("Judging", total_size(job.paths), wanted=to_file and not job.live) as advance:
        detection = Detection(model, job, sinks, advance, say)
        totals = detection.run()
    # A run that finds nothing new leaves the report of the last one that did.
    if report and (totals.rows or not job.state or not Path(report).exists()):
        from immuno_cli.report.pages import write_detect_report

        write_detect_report(report, digest, job.paths)
    return ERROR if detection.missed_rows else _exit_status(totals, options)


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
        outcomes = detect_each(model, job, job.output)
    statuses, totals = [], Totals()
    for path, outcome in zip(job.paths, outcomes, strict=True):
        if isinstance(outcome, str):
            complain(outcome)
            statuses.append(ERROR)
        else:
            statuses.append(_exit_status(outcome, options, prefix=f"{path}: "))
            totals += outcome
    if job.metrics_file and ERROR not in statuses:
        write_metrics(job.metrics_file, job.model_path, totals)
    return max(statuses)
