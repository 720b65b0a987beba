"""The reports, each one HTML file that needs nothing else."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from immuno_cli.atomic import replacing
from immuno_cli.errors import counted, listing, printable
from immuno_cli.jobs.evaluate import Evaluation
from immuno_cli.jobs.summary import detector_count
from immuno_cli.model.cuts import FixedCut
from immuno_cli.model.model import Model
from immuno_cli.report.charts.close_up import close_up_chart
from immuno_cli.report.charts.comparison import MOST_SERIES, TITLES, bar_chart, series_of, sweep_chart
from immuno_cli.report.charts.curves import curve_charts
from immuno_cli.report.charts.fleet import COLOURS, fleet_chart
from immuno_cli.report.charts.plane import has_plane, plane_of
from immuno_cli.report.charts.rhythm import rhythm_chart
from immuno_cli.report.charts.timeline import timeline_chart, view_of
from immuno_cli.report.digest import Digest
from immuno_cli.report.gathering.alarms import columns_to_show
from immuno_cli.report.gathering.close_ups import CloseUp
from immuno_cli.settings import written

_MOST_TABLE_ROWS, _MOST_GROUPS, _MOST_PLANES, _MOST_RHYTHMS = 1_000, 40, 4, 24
_BARS = ("detection_rate", "false_alarm_rate", "roc_auc", "average_precision")
_SWEEPS = ("detection_rate", "false_alarm_rate", "detectors")


def write_detect_report(path: str, digest: Digest, paths: Sequence[str]) -> None:
    """Of detect, or of scan."""
    scanned = any(one.folds for one in digest.model.all_models)
    _write(path, "detect.html", paths, command="scan" if scanned else "detect", **_of_run(digest))


def write_evaluate_report(path: str, digest: Digest, paths: Sequence[str], evaluation: Evaluation) -> None:
    curves = curve_charts(evaluation)
    _write(path, "evaluate.html", paths, figures=evaluation.figures, curves=curves, **_of_run(digest))


def write_inspect_report(path: str, model: Model, model_path: str, facts: Sequence[tuple[str, str]]) -> None:
    """`facts` are the lines that the command prints."""
    members: Mapping[Any, Model] = (
        model.fleet.members if model.fleet and model.fleet.members else {None: model}
    )
    rhythms = [
        (member, int(column), group)
        for group, member in members.items()
        if member.rhythm
        for column in np.flatnonzero(member.rhythm.periods)
    ]
    drawn = list(members.items())[:_MOST_PLANES] if has_plane(model) else []
    _write(
        path,
        "inspect.html",
        [model_path],
        model=model,
        facts=facts,
        planes=[plane_of(member, {}, detailed=True, title=group or "") for group, member in drawn],
        member_count=len(members),
        rhythms=[rhythm_chart(*one, wide=len(rhythms) <= 3) for one in rhythms[:_MOST_RHYTHMS]],
        rhythm_count=len(rhythms),
    )


def write_compare_report(path: str, results: pl.DataFrame, swept: str | None, paths: Sequence[str]) -> None:
    series = series_of(results)
    drawn = series[:MOST_SERIES]
    _write(
        path,
        "compare.html",
        paths,
        swept=swept,
        series=drawn,
        series_count=len(series),
        charts=(
            [sweep_chart(drawn, measure, swept) for measure in _SWEEPS]
            if swept
            else [bar_chart(drawn, measure) for measure in _BARS]
        ),
        keys=["method", *(key for key in ("self", "train_share") if results[key].n_unique() > 1)],
        cases=results.head(_MOST_TABLE_ROWS).to_dicts(),
        case_count=len(results),
        seeds=results["repeats"].max(),
        errors=results.select("method", "error").drop_nulls().unique("method", maintain_order=True).rows(),
    )


def _of_run(digest: Digest) -> dict[str, Any]:
    """What the pages of detect and evaluate share."""
    model, log, drawable = digest.model, digest.groups, bool(digest.totals.judged and len(digest.overview))
    groups = log.ranked()[:_MOST_GROUPS] if log else []
    samples = {status: sample.points for status, sample in digest.samples.items()}
    # The scores of a fleet's groups say little side by side, unless there are labels to set them against.
    has_timeline = drawable and (not model.fleet or digest.labels)
    return {
        "digest": digest,
        "model": model,
        "detectors": detector_count(model),
        "totals": digest.totals,
        "groups": groups,
        "fleet_chart": fleet_chart(digest, log, groups) if log and drawable and digest.is_series else None,
        "colours": {condition.name.lower(): colour for condition, colour in COLOURS.items()},
        "timeline": timeline_chart(digest) if has_timeline else None,
        "has_strays": drawable
        and view_of(digest) != (digest.overview.lows[0, 0], digest.overview.highs[0, -1]),
        "incidents": [_of_incident(one, digest) for one in digest.close_ups.listed],
        "anomalies": digest.other_alarms(),
        "names": columns_to_show(digest.other_alarms()),
        # The published verdict is the detectors' outlines, so there they belong in the picture.
        "plane": plane_of(model, samples, detailed=isinstance(model.cut, FixedCut)) if samples else None,
    }


def _of_incident(close_up: CloseUp, digest: Digest) -> dict[str, Any]:
    """The fields that --incidents writes of it, and its picture."""
    assert close_up.closing
    incident, lasted = close_up.incident, None
    start, end = digest.clock.spans([incident])[0]
    if digest.clock.dated and end > start:
        lasted = written(end - start)
    return close_up.closing.fields() | {
        "reason": incident.at_peak.reason if incident.at_peak else "",
        "start": incident.start_time or f"row {incident.start_row:,}",
        "end": incident.end_time or f"row {incident.end_row:,}",
        "lasted": lasted,
        "chart": close_up_chart(close_up, digest),
    }


def _write(path: str, template: str, paths: Sequence[str], **content: Any) -> None:
    templates = Environment(
        loader=PackageLoader("immuno_cli.report"),
        autoescape=True,
        finalize=_without_control_characters,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"counted": counted, "number": _number}
    # Names without folders: a report is passed on, and where the data lay is of no use to its reader.
    source = listing(("standard input" if name == "-" else Path(name).name for name in paths), most=3)
    page = templates.get_template(template).render(source=source, titles=TITLES, **content)
    with replacing(path) as stream:
        stream.write(page.encode())


def _without_control_characters(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _number(value: float | None, form: str = ",") -> str:
    return "–" if value is None else format(value, form)
