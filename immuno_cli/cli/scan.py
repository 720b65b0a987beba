import signal
import sys
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from immuno_cli.cli.learning import learn, warn_of_settings
from immuno_cli.cli.messages import say
from immuno_cli.cli.options import READING, SETTINGS, DataPaths, Options, command, inputs
from immuno_cli.cli.running import ROW_FORMATS, check_outputs, exit_status, job_of, run_job
from immuno_cli.errors import counted, listing

if TYPE_CHECKING:
    from immuno_cli.judging.results import Totals
    from immuno_cli.model.model import Model

_ON_A_TERMINAL = 20
_JOB = (
    "output",
    "only_anomalies",
    "incidents",
    "incident_gap",
    "incident_min_alarms",
    "metrics_file",
    "fail_on_incident",
)
_HELPS = {"label_column": "A column of labels, to be passed through unseen."}


@command(
    "top", *_JOB, "fail_on_anomaly", "report", *SETTINGS, *READING, "jobs", formats=ROW_FORMATS, helps=_HELPS
)
def scan(data: DataPaths, *, options: Options) -> int:
    """Find what is odd in one input, with no model and no clean period.

    \b
    Examples:
      immuno scan orders.csv
      immuno scan orders.csv --top 100 -o odd.csv
      immuno scan metrics.csv --incidents - --report metrics.html
    """
    from immuno_cli.jobs.scan import is_series, top_of
    from immuno_cli.reading.sources import rereadable

    job = job_of(inputs(data)[0], data, options, _JOB)
    check_outputs(job, options)
    terminal = job.output in (None, "-") and sys.stdout.isatty()
    with ExitStack() as stack:
        # The copy of a pipe must not outlive a run that is told to stop.
        stack.callback(
            signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
        )
        job = replace(
            job, paths=[stack.enter_context(rereadable(path)) for path in job.paths], backdates=True
        )
        model, table = learn(job.paths, options, vetted=False)
        count = options.get("top", _ON_A_TERMINAL if terminal else None)
        top = top_of(count, model, table, model.facts["rows"]) if count and job.form else None
        series = is_series(model, table)
        del table
        totals = run_job(model, job, options, top, series).totals
    for note in model.facts["notes"]:
        if "NOT WATCHED" in note:
            say(note)
    if terminal:
        say(_account(model, totals, bool(top and top.by_incident)))
    warn_of_settings(model, options)
    return exit_status(totals, options)


def _account(model: "Model", totals: "Totals", by_incident: bool) -> str:
    kind = (
        f"a fleet by {listing(model.schema.group_by)}"
        if model.fleet
        else "a series"
        if by_incident
        else "a table"
    )
    found = f"{totals.anomalies:,} anomalous" + f", {counted(totals.alerts, 'alert')}" * by_incident
    unused = [
        f"{name} ({why})" for name, why in model.schema.left_out.items() if why not in ("time", "group")
    ]
    text = f"{counted(totals.rows, 'row')} of {kind}: {found}" + f", {totals.invalid:,} invalid" * bool(
        totals.invalid
    )
    return text + f"; left out: {listing(unused)}" * bool(unused)
