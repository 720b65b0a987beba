from pathlib import Path
from typing import TYPE_CHECKING

from immuno_cli.cli.compare_tables import show_comparison
from immuno_cli.cli.display import progress, show_json
from immuno_cli.cli.messages import note_unread, say
from immuno_cli.cli.options import (
    READING,
    SETTINGS,
    DataPaths,
    Options,
    command,
    inputs,
    picked,
    reading_of,
    required,
)
from immuno_cli.settings import ALGORITHMS, BASELINES, resolve

if TYPE_CHECKING:
    from immuno_cli.jobs.compare.plan import Case, Experiment
    from immuno_cli.jobs.compare.splits import Labelled, SplitRule

_COLUMN_SETTINGS = ("columns", "ignore", "categorical", "time_column", "group_by", "pivot", "label_column")
_OF_THE_TABLE = (*_COLUMN_SETTINGS, "normal_label")


@command(
    "repeats", "sweep", "report", *SETTINGS, *READING, "jobs", "scheduler", formats=("table", "json", "csv")
)
def compare(data: DataPaths, *, options: Options) -> None:
    """Split a labelled file, and compare methods on it over several seeds.

    \b
    Examples:
      immuno compare faults.csv --label-column fault --repeats 10
      immuno compare ring.csv --label-column label --sweep coverage=0.9,0.99
      immuno compare --config sample_data/experiments/matrix-tables-2-3.yaml
    """
    from immuno_cli.atomic import refuse_overwriting
    from immuno_cli.jobs.compare.plan import cases_of, unread
    from immuno_cli.jobs.compare.run import run_all
    from immuno_cli.jobs.compare.table import summarise
    from immuno_cli.jobs.detect.formats import safe_csv

    paths = _paths(data, options)
    refuse_overwriting([options.get("report")], [*paths, options.get("config")])
    labelled = _read(paths, options)
    experiment = _experiment(labelled, options)
    cases = cases_of(experiment)
    note_unread(
        unread(cases, [key for key in options["flags"] if key in SETTINGS and key not in _OF_THE_TABLE])
    )
    rule = _split_rule(labelled, cases, options)
    if experiment.swept_column == "self_radius" and "preset" not in options and "variants" not in options:
        say("a self radius belongs to the published methods, so this sweep uses --preset paper")

    runs = []
    with progress("Comparing", len(cases) * experiment.repeats) as advance:
        for run in run_all(
            labelled, cases, rule, experiment.repeats, options["jobs"], options.get("scheduler")
        ):
            runs.append(run)
            advance(1)
    results = summarise(experiment, cases, runs)
    swept = experiment.swept_column
    if "report" in options:
        from immuno_cli.report.pages import write_compare_report

        write_compare_report(options["report"], results, swept, paths)
    if options.get("format") == "json":
        show_json(results.to_dicts())
    elif options.get("format") == "csv":
        print(safe_csv(results), end="")
    else:
        show_comparison(results.to_dicts(), swept, rule.split)
    for method, error in results.select("method", "error").drop_nulls().unique(maintain_order=True).rows():
        say(f"some runs of {method} failed: {error}")


def _paths(data: DataPaths, options: Options) -> list[str]:
    """DATA, or else the experiment's own file, whose path starts at the experiment's folder."""
    if not data and "data" in options:
        return [str(Path(options["config"]).parent / options["data"])]
    return inputs(data)


def _read(paths: list[str], options: Options) -> "Labelled":
    from immuno_cli.jobs.compare.splits import Labelled
    from immuno_cli.jobs.shaping import shape
    from immuno_cli.reading.sample import read_sample

    label_column = required(options, "label_column")
    settings = resolve(picked(options, (*_COLUMN_SETTINGS, "window")))
    sample = read_sample(paths, reading_of(options), settings)
    if len(sample) < sample.rows_read:
        say(f"comparing on a sample of {len(sample):,} of the {sample.rows_read:,} rows")
    return Labelled.read(*shape(sample, sample.breaks, sample.group_by, settings), label_column)


def _experiment(data: "Labelled", options: Options) -> "Experiment":
    from immuno_cli.columns.labels import check_labels
    from immuno_cli.jobs.compare.plan import Experiment

    selves = [options["normal_label"]] if "normal_label" in options else options.get("self", [None])
    if selves == ("each",):
        selves = data.label_names or [None]
    for label in selves:
        check_labels(set(data.label_names), label)
    algorithms = [options["algorithm"]] if "algorithm" in options else ALGORITHMS
    return Experiment(
        shared=picked(options, SETTINGS),
        variants=options.get("variants") or {name: {"algorithm": name} for name in (*algorithms, *BASELINES)},
        selves=selves,
        train_shares=options.get("train_share", [0.5]),
        repeats=options.get("repeats", 5),
        sweep=options.get("sweep"),
    )


def _split_rule(data: "Labelled", cases: "list[Case]", options: Options) -> "SplitRule":
    from immuno_cli.jobs.compare.plan import usual_split
    from immuno_cli.jobs.compare.splits import SplitRule

    split = options.get("split", "auto")
    return SplitRule(
        usual_split(data, cases) if split == "auto" else split,
        **picked(options, ("scale_on", "false_alarms_on")),
    )
