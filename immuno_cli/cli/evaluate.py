from immuno_cli.cli.detect import model_at_rate
from immuno_cli.cli.display import percent, progress, show_json, show_table, total_size
from immuno_cli.cli.messages import say
from immuno_cli.cli.options import (
    RATE_HELP,
    READING,
    DataPaths,
    ModelPath,
    Options,
    command,
    inputs,
    reading_of,
    required,
)
from immuno_cli.errors import printable


@command(
    "label_column",
    "normal_label",
    "false_alarm_rate",
    "adapt",
    "report",
    *READING,
    "jobs",
    formats=("table", "json"),
    helps={"false_alarm_rate": RATE_HELP},
)
def evaluate(model: ModelPath, data: DataPaths, *, options: Options) -> None:
    """Measure a model against labelled rows.

    \b
    Examples:
      immuno evaluate model.npz faults.csv --label-column fault
      immuno evaluate m.npz iris.csv --label-column species --normal-label setosa
    """
    from immuno_cli.atomic import refuse_overwriting
    from immuno_cli.columns.labels import LabelSet
    from immuno_cli.jobs.detect.job import Job
    from immuno_cli.jobs.detect.run import Detection
    from immuno_cli.jobs.evaluate import Marking
    from immuno_cli.judging.sink import Sink

    fitted, paths, report = model_at_rate(model, options), inputs(data), options.get("report")
    labels = required(options, "label_column"), options.get("normal_label")
    job = Job(model, paths, reading_of(options), options["jobs"], adapt=options.get("adapt"), labels=labels)
    marking = Marking(LabelSet(*labels), fitted.kinds)
    refuse_overwriting([report], [model, *paths, options.get("config")])
    sinks: list[Sink] = [marking]
    if report:
        from immuno_cli.report.digest import Digest

        digest = Digest(fitted, job.incident_rule, LabelSet(*labels))
        sinks.append(digest)
    with progress("Judging", total_size(paths)) as advance:
        Detection(fitted, job, sinks, advance, say).run()
    found = marking.evaluation()
    if report:
        from immuno_cli.report.pages import write_evaluate_report

        write_evaluate_report(report, digest, paths, found)
    figures = found.figures | found.of_kinds
    if options.get("format") == "json":
        show_json(figures)
        return
    rates = {
        "Detection rate": "detection_rate",
        "False alarm rate": "false_alarm_rate",
        "Precision": "precision",
    }
    if fitted.kinds:
        rates["Right kind"] = "right_kind"
    scores = {"F1": "f1", "ROC AUC": "roc_auc", "Average precision": "average_precision"}
    counts = {
        "Anomalies found (TP)": "tp",
        "Anomalies missed (FN)": "fn",
        "False alarms (FP)": "fp",
        "Normal rows passed (TN)": "tn",
        "Not judged or unlabelled": "skipped",
    }
    lines = [(title, percent(figures[key])) for title, key in rates.items()]
    lines += [
        (title, "-" if figures[key] is None else f"{figures[key]:.3f}") for title, key in scores.items()
    ]
    show_table(lines + [(title, f"{figures[key]:,}") for title, key in counts.items()], left=1)
    if fitted.kinds:
        _show_confusion(found.of_kinds["confusion"])


def _show_confusion(confusion: dict[str, dict[str, int]]) -> None:
    """One line for each label, and one column for each thing that the model said of its rows."""
    *kinds, _ = next(iter(confusion.values()))
    print()
    rows = [[label, *(f"{count:,}" for count in row.values())] for label, row in confusion.items()]
    show_table(rows, ["Label", *map(printable, kinds), "no alarm"], left=1)
