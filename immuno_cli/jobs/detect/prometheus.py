"""Counts for the node exporter's textfile collector."""

from pathlib import Path

from immuno_cli.atomic import replacing
from immuno_cli.errors import printable
from immuno_cli.judging.results import Totals


def write_metrics(path: str, model_path: str, totals: Totals) -> None:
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
    name, text = "immuno_last_success_timestamp_seconds", "When detect last succeeded."
    Gauge(name, text, labels, registry=registry).labels(**labels).set_to_current_time()
    with replacing(path) as stream:
        stream.write(generate_latest(registry))
