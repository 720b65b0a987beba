"""From a model to results and an exit status: the second half of both detect and scan."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from immuno_cli.cli.display import progress, total_size
from immuno_cli.cli.messages import ANOMALIES, ERROR, say
from immuno_cli.cli.options import Options, inputs, picked, reading_of
from immuno_cli.errors import ImmunoError, counted

if TYPE_CHECKING:
    from immuno_cli.jobs.detect.job import Job
    from immuno_cli.jobs.detect.run import Detection
    from immuno_cli.jobs.detect.top import Top
    from immuno_cli.judging.results import Totals
    from immuno_cli.model.model import Model

ROW_FORMATS = ("csv", "jsonl", "parquet", "table")


def job_of(model_path: str, data: Sequence[str], options: Options, keys: tuple[str, ...]) -> "Job":
    from immuno_cli.jobs.detect.job import Job
    from immuno_cli.jobs.detect.packing import form_of

    output = options.get("output", "-")
    terminal = output == "-" and sys.stdout.isatty()
    form = options.get("format", "table" if terminal else form_of(output))
    colour = terminal and not os.environ.get("NO_COLOR")
    job = Job(
        model_path,
        inputs(data),
        reading_of(options),
        options["jobs"],
        None if output == options.get("incidents") == "-" else form,
        colour,
        **picked(options, keys),
    )
    if job.metrics_file == "-":
        raise ImmunoError("--metrics-file needs a file; standard output carries the rows")
    if job.stale_after and not job.needs_incidents:
        raise ImmunoError(
            "--stale-after raises an incident; give --incidents, --fail-on-incident or --metrics-file"
        )
    return job


def check_outputs(job: "Job", options: Options) -> None:
    from immuno_cli.atomic import refuse_overwriting

    refuse_overwriting(
        [
            job.output or "-" if job.form else None,
            job.state,
            job.incidents,
            job.metrics_file,
            options.get("report"),
        ],
        [job.model_path, *job.paths, options.get("config")],
    )


def run_job(
    model: "Model", job: "Job", options: Options, top: "Top | None" = None, series: bool = True
) -> "Detection":
    """Rows that are no `series` are reported as a table, though they have a time."""
    from immuno_cli.jobs.detect.run import Detection

    report = options.get("report")
    sinks = []
    if report:
        from immuno_cli.report.digest import Digest

        digest = Digest(model, job.incident_rule, series=series)
        sinks.append(digest)
    # A bar would mix with rows that may reach the terminal, and a pipe has no end to measure against.
    to_file = job.output not in (None, "-") or Path("/dev/stdout").is_file()
    with progress("Judging", total_size(job.paths), wanted=to_file and not job.live) as advance:
        detection = Detection(model, job, sinks, advance, say, top)
        totals = detection.run()
    # A run that finds nothing new leaves the report of the last one that did.
    if report and (totals.rows or not job.state or not Path(report).exists()):
        from immuno_cli.report.pages import write_detect_report

        write_detect_report(report, digest, job.paths)
    return detection


def exit_status(totals: "Totals", options: Options, prefix: str = "") -> int:
    # With a state, a run that finds nothing new, or only the start of a window, is healthy.
    waiting = "state" in options and not totals.invalid
    if totals.alerts and options.get("fail_on_incident"):
        return ANOMALIES
    if not totals.judged and not waiting:
        counts = f"{counted(totals.rows, 'row')} read, {totals.invalid:,} invalid, {totals.warm_up:,} warm-up"
        say(f"{prefix}no row was judged: {counts}")
        return ERROR if options.get("fail_on_anomaly") or options.get("fail_on_incident") else 0
    return ANOMALIES if totals.anomalies and options.get("fail_on_anomaly") else 0
