"""A model as plain data, for people and scripts."""

from dataclasses import asdict
from typing import Any

from immuno_cli.core.model import Model


def summary(model: Model) -> dict[str, Any]:
    settings, schema, facts = model.settings, model.schema, model.facts
    return {
        "algorithm": settings.algorithm,
        "preset": settings.preset,
        "detectors": len(model.scorer.repertoire),
        "columns": schema.names,
        "column_kinds": {column.name: column.kind for column in schema.columns},
        "left_out": schema.left_out,
        "time_column": schema.time_column,
        "gap_limit": schema.gap_limit,
        "window": model.window,
        "threshold": model.threshold(),
        "false_alarm_rate": None if settings.published else settings.false_alarm_rate,
        "least_false_alarm_rate": model.calibration.least_rate,
        **asdict(facts),
        "settings": asdict(settings),
    }


def rate_warning(model: Model, rate: float) -> str | None:
    calibration = model.calibration
    if rate >= calibration.least_rate:
        return None
    return (
        f"{len(calibration.held_out):,} held-out rows are too few for a false alarm rate of "
        f"{100 * rate:.3g}%: they support {calibration.least_rate:.2%} at best. "
        "Scores above all of theirs are anomalies."
    )
