"""Counts for the node exporter's textfile collector."""

import math
from pathlib import Path

from immuno_cli.atomic import replacing
from immuno_cli.errors import printable
from immuno_cli.judging.results import Totals
from immuno_cli.store.state import State


def write_metrics(path: str, model_path: str, totals: Totals, series: State | None = None) -> None:
    """Files that are judged apart from each other are no series."""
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
    if series:
        score = math.nan if series.last_score is None else series.last_score
        for name, text, value in (
            ("immuno_score", "The score of the last row that was judged.", score),
            ("immuno_open_incidents", "Incidents that are open.", len(series.incidents.open)),
        ):
            Gauge(name, text, labels, registry=registry).labels(**labels).set(value)
    name, text = "immuno_last_success_timestamp_seconds", "When detect last succeeded."
    Gauge(name, text, labels, registry=registry).labels(**labels).set_to_current_time()
    with replacing(path) as stream:
        stream.write(generate_latest(registry))
