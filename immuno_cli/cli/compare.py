from pathlib import Path
from typing import TYPE_CHECKING, Any

from immuno_cli.cli.display import progress, show_json, show_table
from immuno_cli.cli.messages import say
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
    from immuno_cli.core.experiments import Experiment
    from immuno_cli.core.splits import Labelled

_COLUMN_SETTINGS = ("columns", "ignore", "categorical", "time_column", "label_column")
# Starting worker processes takes seconds, which less work than this does not repay.
_LEAST_PARALLEL_CELLS = 400_000
_CELLS_PER_RUN = 1_000


@command(
    "repeats", "sweep", "report", *SETTINGS, *READING, "jobs", "scheduler", formats=("table", "json", "csv")
)
def compare(data: DataPaths = None, *, options: Options) -> None:
    """Split a labelled file, and compare methods on it over several seeds.

    \b
    Examples:
      immuno compare faults.csv --label-column fault --repeats 10
      immuno compare ring.csv --label-column label --sweep coverage=0.9,0.99
      immuno compare --config sample_data/experiments/matrix-tables-2-3.yaml
    """
    from immuno_cli.core.experiments import cases_of, run_experiment, summarise
    from immuno_cli.files.atomic import refuse_overwriting
    from immuno_cli.files.results import safe_csv
    from immuno_cli.files.workers import workers

    paths = (
        [str(Path(options["config"]).parent / options["data"])]
        if not data and "data" in options
        else inputs(data)
    )
    refuse_overwriting([options.get("report")], [*paths, options.get("config")])
    labelled = _read(paths, options)
    experiment = _experiment(labelled, options)
    cases = cases_of(experiment)
    count, runs = len(cases) * experiment.repeats, []
    jobs = (
        options["jobs"]
        if count * (labelled.series.values.size + _CELLS_PER_RUN) > _LEAST_PARALLEL_CELLS
        else 1
    )
    with workers(jobs, options.get("scheduler")), progress("Comparing", count) as advance:
        for run in run_experiment(labelled, experiment, cases):
            runs.append(run)
            advance(1)
    results = summarise(experiment, cases, runs)
    swept = experiment.sweep[0] if experiment.sweep else None
    if "report" in options:
        from immuno_cli.report.pages import write_compare_report

        write_compare_report(options["report"], results, swept, paths)
    if options.get("format") == "json":
        show_json(results.to_dicts())
    elif options.get("format") == "csv":
        print(safe_csv(results), end="")
    else:
        _show(results.to_dicts(), swept)
    for method, error in results.select("method", "error").drop_nulls().unique(maintain_order=True).rows():
        say(f"some runs of {method} failed: {error}")


def _read(paths: list[str], options: Options) -> "Labelled":
    from immuno_cli.core.labels import read_labels
    from immuno_cli.core.roles import choose_schema
    from immuno_cli.core.splits import Labelled
    from immuno_cli.core.training import read_series
    from immuno_cli.files.samples import read_sample

    label_column, settings = (
        required(options, "label_column"),
        resolve(picked(options, (*_COLUMN_SETTINGS, "window"))),
    )
    sample = read_sample(paths, reading_of(options), settings)
    if len(sample) < sample.rows_read:
        say(f"comparing on a sample of {len(sample):,} of the {sample.rows_read:,} rows")
    series = read_series(sample, sample.breaks, choose_schema(sample, settings))
    return Labelled.of(series, read_labels(sample, label_column))


def _experiment(data: "Labelled", options: Options) -> "Experiment":
    from immuno_cli.core.experiments import Experiment
    from immuno_cli.core.labels import check_labels
    from immuno_cli.core.splits import SplitRule

    selves = [options.get("normal_label")] if "normal_label" in options else options.get("self", [None])
    selves = data.label_names if selves == ("each",) else selves
    for label in selves:
        check_labels(set(data.label_names), label)
    algorithms = [options["algorithm"]] if "algorithm" in options else ALGORITHMS
    variants = options.get("variants") or {name: {"algorithm": name} for name in (*algorithms, *BASELINES)}
    rule = picked(options, ("split", "scale_on", "false_alarms_on"))
    if "split" not in rule and (options.get("window") or 1) > 1 and options.get("preset") != "paper":
        rule["split"] = "time"
    shares, repeats = options.get("train_share", [0.5]), options.get("repeats", 5)
    return Experiment(
        picked(options, SETTINGS), variants, selves, shares, SplitRule(**rule), repeats, options.get("sweep")
    )


def _show(rows: list[dict[str, Any]], swept: str | None) -> None:
    """Two tables, so that each fits 80 columns."""
    keys = [
        "method",
        *(key for key in ("self", "train_share") if len({row[key] for row in rows}) > 1),
        *filter(None, [swept]),
    ]

    def lead(row: dict[str, Any]) -> list[str]:
        return ["-" if row[key] is None else str(row[key]) for key in keys]

    def spread(row: dict[str, Any], key: str, digits: int, scale: int = 1) -> str:
        if row[key] is None:
            return "-"
        return f"{scale * row[key]:.{digits}f}±{scale * row[f'{key}_std']:.{digits}f}".replace("±0.", "±.")

    titles = [key.replace("_", "\n") for key in keys]
    quality = [
        [
            *lead(row),
            *(spread(row, key, 1, 100) for key in ("detection_rate", "false_alarm_rate")),
            *(spread(row, key, 2) for key in ("f1", "roc_auc", "average_precision")),
        ]
        for row in rows
    ]
    show_table(
        quality, [*titles, "detected\n%", "false\nalarms %", "F1", "ROC AUC", "average\nprecision"], len(keys)
    )
    print()
    costs = [
        [
            *lead(row),
            spread(row, "detectors", 1),
            *(str(row[f"detectors_{end}"] or "-") for end in ("min", "max")),
            *(spread(row, f"{step}_seconds", 0, 1000) for step in ("train", "detect")),
        ]
        for row in rows
    ]
    show_table(costs, [*titles, "detectors", "least", "most", "train\nms", "detect\nms"], len(keys))
    print(f"\nMean ± standard deviation over {max(row['repeats'] for row in rows)} seeds.")
