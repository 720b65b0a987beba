from collections import defaultdict
from typing import TYPE_CHECKING, Any

from immuno_cli.cli.display import percent, show_json, show_table
from immuno_cli.cli.options import ModelPath, Options, command
from immuno_cli.errors import counted, listing
from immuno_cli.settings import SEASONS, written

if TYPE_CHECKING:
    from immuno_cli.model.model import Model


@command("report", formats=("table", "json"))
def inspect(model: ModelPath, *, options: Options) -> None:
    """Show what a model has learned.

    \b
    Examples:
      immuno inspect model.npz
      immuno inspect model.npz --format json | jq .columns
      immuno inspect model.npz --report model.html
    """
    from immuno_cli.atomic import refuse_overwriting
    from immuno_cli.jobs.summary import summary
    from immuno_cli.store.models import load_model

    fitted = load_model(model)
    if report := options.get("report"):
        from immuno_cli.report.pages import write_inspect_report

        refuse_overwriting([report], [model, options.get("config")])
        write_inspect_report(report, fitted, model, _lines(summary(fitted)))
    show_model(fitted, options.get("format", "table"))


def show_model(model: "Model", form: str) -> None:
    from immuno_cli.jobs.summary import summary
    from immuno_cli.store.archive import FORMAT_VERSION

    facts = {"format_version": FORMAT_VERSION, **summary(model)}
    if form == "json":
        show_json(facts)
    else:
        show_table(_lines(facts))


def _lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    return [*_data_lines(facts), *_detector_lines(facts), *_further_lines(facts)]


def _data_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    sampled = f", of which {facts['rows_used']:,} were sampled" if facts["rows_used"] < facts["rows"] else ""
    kinds = defaultdict(list)
    for name, kind in facts["column_kinds"].items():
        kinds[kind].append(name)
    return [
        ("Algorithm", facts["algorithm"] + " (as published)" * (facts["preset"] == "paper")),
        ("Rows", f"{facts['rows']:,}{sampled}"),
        ("Columns used", "; ".join(f"{listing(names, 60)} ({kind})" for kind, names in kinds.items())),
        ("Left out", listing((f"{name} ({why})" for name, why in facts["left_out"].items()), 60) or "none"),
        *([("Rhythm", _rhythms(facts["season"]))] if facts["time_column"] else []),
        *([("Pivot", f"one column for each {facts['pivot']}")] if facts["pivot"] else []),
        *_group_lines(facts),
        ("Window", _of_groups(facts, "window", "d") or f"{facts['window']} ({facts['window_reason']})"),
    ]


def _group_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    if not facts["group_by"]:
        return []
    small, names = facts["small_groups"], listing([*facts["by_group"], *facts["small_groups"]], 6)
    lines = [
        ("Groups", f"{facts['groups']:,} by {listing(facts['group_by'])}, each with its own normal: {names}")
    ]
    if small:
        lines.append(("", f"too few rows, so judged by what the fleet has in common: {listing(small, 6)}"))
    return lines


def _of_groups(facts: dict[str, Any], key: str, form: str) -> str | None:
    """The range of a figure over the groups, if there are any."""
    found = sorted({member[key] for member in facts["by_group"].values()})
    return " to ".join(format(figure, form) for figure in found[:1] + found[1:][-1:]) or None


def _rhythms(season: dict[str, float]) -> str:
    words = {SEASONS["day"]: "daily", SEASONS["week"]: "weekly"}
    columns = defaultdict(list)
    for name, period in season.items():
        columns[words.get(int(period)) or f"every {written(period)}"].append(name)
    return "; ".join(f"{listing(names, 60)} ({word})" for word, names in columns.items()) or "none"


def _detector_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    stop = (
        f" (stopped: {facts['stop']}; estimated coverage {percent(facts['coverage'])})"
        if facts["coverage"] is not None
        else ""
    )
    if facts["false_alarm_rate"] is None:
        basis = f"published verdict; false alarms on held-out rows: {percent(facts['held_out_rate'])}"
    else:
        basis = f"for a false alarm rate of {percent(facts['false_alarm_rate'])}"
    return [
        ("Detectors", f"{facts['detectors']:,}{stop}"),
        (
            "Threshold",
            f"{_of_groups(facts, 'threshold', '.4g') or format(facts['threshold'], '.4g')} ({basis})",
        ),
    ]


def _further_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    lines = []
    if facts["latest_rate"] is not None:
        text = f"false alarm rate of {percent(facts['latest_rate'])} on the latest quarter"
        text += ", learning from earlier rows only"
        if facts["latest_rate"] > 0.02 + 3 * (facts["false_alarm_rate"] or 1):
            text += "; far above the target, so train on a longer span"
        lines.append(("Measured", text))
    if facts["drifting"]:
        lines.append(("Drifting", listing(facts["drifting"], 60)))
    if facts["mode_rows"]:
        lines.append(
            (
                "Rare modes",
                f"groups of {listing(facts['mode_rows'])} rows lie apart from the rest, and count as normal",
            )
        )
    if facts["accepted_rows"]:
        lines.append(("Accepted", counted(facts["accepted_rows"], "row")))
        lines += [("", row) for row in facts["accepted"]]
    for index, kind in enumerate(facts["kinds"]):
        lines.append(
            ("" if index else "Kinds", f"{kind} ({counted(facts['examples'].get(kind, 0), 'example')})")
        )
    return lines + [("Note", note) for note in facts["notes"]]
