"""Counts for the node exporter's textfile collector."""

import math
from pathlib import Path

from immuno_cli import limits
from immuno_cli.atomic import replacing
from immuno_cli.errors import printable
from immuno_cli.judging.events import Watch
from immuno_cli.judging.incidents import Incidents
from immuno_cli.judging.results import Totals


def write_metrics(path: str, model_path: str, totals: Totals, incidents: Incidents | None = None) -> None:
    """Files that are judged apart from each other have no incidents."""
    from prometheus_client import CollectorRegistry, Counter, Gauge, disable_created_metrics, generate_latest

    # The counts outlive this process, so the time at which it made their counters would mislead.
    disable_created_metrics()
    registry = CollectorRegistry()
    # The exporter drops a series whose labels another file has too, and a file's name is its own.
    labels = {"model": printable(Path(model_path).name), "monitor": printable(Path(path).stem)}
    for name, text, count in (
        ("immuno_rows", "Rows read.", totals.rows),
        ("immuno_anomalies", "Rows judged to be anomalies.", totals.anomalies),
        ("immuno_invalid_rows", "Rows with nothing to judge.", totals.invalid),
    ):
        Counter(name, text, labels, registry=registry).labels(**labels).inc(count)
    if incidents:
        gauges = [
            ("score", "The score of the last row that was judged."),
            ("open_incidents", "Incidents that are open."),
        ]
        for (name, text), value in zip(gauges, (_score(incidents.whole), len(incidents.open)), strict=True):
            Gauge(f"immuno_{name}", text, labels, registry=registry).labels(**labels).set(value)
        troubled_first = sorted(incidents.groups.items(), key=lambda pair: (not pair[1].open, pair[0]))
        for name, text in gauges if incidents.groups else ():
            gauge = Gauge(f"immuno_group_{name}", text, [*labels, "group"], registry=registry)
            for group, watch in troubled_first[: limits.LABELLED_GROUPS]:
                gauge.labels(**labels, group=group).set(_score(watch) if name == "score" else len(watch.open))
    name, text = "immuno_last_success_timestamp_seconds", "When detect last succeeded."
    Gauge(name, text, labels, registry=registry).labels(**labels).set_to_current_time()
    with replacing(path) as stream:
        stream.write(generate_latest(registry))


def _score(watch: Watch) -> float:
    return math.nan if watch.last_score is None else watch.last_score
