"""Counts for the node exporter's textfile collector."""

from pathlib import Path

from immuno_cli.errors import printable
from immuno_cli.files.atomic import replacing
from immuno_cli.files.state import Totals


def write_metrics(path: str, model_path: str, totals: Totals) -> None:
    from prometheus_client import CollectorRegistry, Gauge, generate_latest
    from prometheus_client.core import CounterMetricFamily

    registry, model = CollectorRegistry(), printable(Path(model_path).name)

    class Counts:
        def collect(self) -> list[CounterMetricFamily]:
            families = []
            for name, text, count in (
                ("immuno_rows", "Rows read.", totals.rows),
                ("immuno_anomalies", "Rows judged to be anomalies.", totals.anomalies),
                ("immuno_invalid_rows", "Rows with nothing to judge.", totals.invalid),
            ):
                families.append(CounterMetricFamily(name, text, labels=["model"]))
                families[-1].add_metric([model], count)
            return families

    registry.register(Counts())
    success = Gauge(
        "immuno_last_success_timestamp_seconds", "When detect last succeeded.", ["model"], registry=registry
    )
    success.labels(model).set_to_current_time()
    with replacing(path) as stream:
        stream.write(generate_latest(registry))
