"""The three reports, each one HTML file that needs nothing else."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from immuno_cli.atomic import replacing
from immuno_cli.errors import counted, listing, printable
from immuno_cli.jobs.evaluate import Evaluation
from immuno_cli.numeric.arrays import Mask
from immuno_cli.report.comparison import MOST_SERIES, TITLES, bar_chart, series_of, sweep_chart
from immuno_cli.report.curves import curve_charts
from immuno_cli.report.digest import Digest
from immuno_cli.report.region import region_chart
from immuno_cli.report.timeline import timeline_chart

_MOST_TABLE_ROWS = 1_000
_BARS = ("detection_rate", "false_alarm_rate", "roc_auc", "average_precision")
_SWEEPS = ("detection_rate", "false_alarm_rate", "detectors")


def write_detect_report(path: str, digest: Digest, paths: Sequence[str]) -> None:
    _write(path, "detect.html", paths, **_of_run(digest))


def write_evaluate_report(path: str, digest: Digest, paths: Sequence[str], evaluation: Evaluation) -> None:
    anomalous = np.zeros(digest.rows, bool)
    anomalous[evaluation.counted] = evaluation.anomalous
    run = _of_run(digest, anomalous)
    _write(path, "evaluate.html", paths, figures=evaluation.figures, curves=curve_charts(evaluation), **run)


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


def _of_run(digest: Digest, labelled_anomalous: Mask | None = None) -> dict[str, Any]:
    """What the pages of detect and evaluate share."""
    return {
        "digest": digest,
        "model": digest.model,
        "detectors": len(digest.model.detectors),
        "totals": digest.totals,
        "incidents": digest.alarms.gravest,
        "anomalies": digest.alarms.highest.to_dicts(),
        "timeline": timeline_chart(digest, labelled_anomalous) if digest.totals.judged else None,
        "region": region_chart(digest) if digest.samples else None,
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
