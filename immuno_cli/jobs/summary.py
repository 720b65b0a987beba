"""A model as plain data, for people and scripts."""

from dataclasses import asdict, dataclass
from typing import Any

from immuno_cli.model.cuts import RateCut
from immuno_cli.model.model import Model


@dataclass(frozen=True)
class Facts:
    """What training saw and did, for people to read. A model keeps it as plain data."""

    rows: int = 0
    rows_used: int = 0
    stop: str = ""
    coverage: float | None = None
    window_reason: str = ""
    held_out_rate: float | None = None
    latest_rate: float | None = None
    drifting: tuple[str, ...] = ()
    mode_rows: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    accepted: tuple[str, ...] = ()
    accepted_rows: int = 0


def summary(model: Model) -> dict[str, Any]:
    schema = model.schema
    return {
        "algorithm": model.settings.get("algorithm", ""),
        "preset": model.settings.get("preset", ""),
        "detectors": len(model.detectors),
        "columns": schema.names,
        "column_kinds": {column.name: column.kind for column in schema.columns},
        "left_out": schema.left_out,
        "time_column": schema.time_column,
        "gap_limit": model.gap_limit,
        "season": season(model),
        "window": model.window,
        "threshold": model.threshold,
        "false_alarm_rate": model.cut.rate if isinstance(model.cut, RateCut) else None,
        "least_false_alarm_rate": model.calibration.least_rate,
        **asdict(Facts()) | model.facts,
        "settings": model.settings,
    }


def season(model: Model) -> dict[str, float]:
    """The period of each column that has one, in seconds."""
    periods = model.rhythm.periods.tolist() if model.rhythm else []
    return {
        name: int(period) if period % 1 == 0 else period
        for name, period in zip(model.schema.names, periods, strict=False)
        if period
    }


def rate_warning(model: Model) -> str | None:
    calibration = model.calibration
    if not isinstance(model.cut, RateCut) or model.cut.rate >= calibration.least_rate:
        return None
    return (
        f"{len(calibration.held_out):,} held-out rows are too few for a false alarm rate of "
        f"{100 * model.cut.rate:.3g}%: they support {calibration.least_rate:.2%} at best. "
        "Scores above all of theirs are anomalies."
    )
