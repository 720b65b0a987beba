"""A model as plain data, for people and scripts."""

from collections import Counter
from dataclasses import asdict, dataclass, field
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
    # For each taught fault, how many rows of it were given.
    examples: dict[str, int] = field(default_factory=dict)


def summary(model: Model) -> dict[str, Any]:
    schema = model.schema
    return {
        "algorithm": model.settings.get("algorithm", ""),
        "preset": model.settings.get("preset", ""),
        "detectors": detector_count(model),
        "columns": schema.names,
        "column_kinds": {column.name: column.kind for column in schema.columns},
        "left_out": schema.left_out,
        "time_column": schema.time_column,
        "gap_limit": model.gap_limit,
        "season": season(model),
        "group_by": list(schema.group_by),
        "groups": len(model.fleet.members) + len(model.fleet.small) if model.fleet else 0,
        "by_group": {group: _of_member(member) for group, member in _members(model).items()},
        "small_groups": list(model.fleet.small) if model.fleet else [],
        "pivot": schema.pivot and schema.pivot.long.names[0],
        "window": model.window,
        "threshold": model.threshold,
        "false_alarm_rate": model.cut.rate if isinstance(model.cut, RateCut) else None,
        "least_false_alarm_rate": model.calibration.least_rate,
        "kinds": list(model.kinds),
        **asdict(Facts()) | model.facts,
        "settings": model.settings,
    }


def season(model: Model) -> dict[str, float]:
    """The period of each column that has one, in seconds.

    Of a fleet, the one that most of its groups have.
    """
    if members := _members(model).values():
        found = Counter(pair for member in members for pair in season(member).items())
        return dict(pair for pair, _ in reversed(found.most_common()))
    periods = model.rhythm.periods.tolist() if model.rhythm else []
    return {
        name: int(period) if period % 1 == 0 else period
        for name, period in zip(model.schema.names, periods, strict=False)
        if period
    }


def _members(model: Model) -> dict[str, Model]:
    return model.fleet.members if model.fleet else {}


def _of_member(member: Model) -> dict[str, Any]:
    return {
        "season": season(member),
        "window": member.window,
        "threshold": member.threshold,
        "detectors": len(member.detectors),
    }


def detector_count(model: Model) -> int:
    return sum(len(one.detectors) for one in _members(model).values() or [model])


def rate_warning(model: Model) -> str | None:
    calibration = max(
        (one.calibration for one in _members(model).values() or [model]), key=lambda one: len(one.held_out)
    )
    if not isinstance(model.cut, RateCut) or model.cut.rate >= calibration.least_rate:
        return None
    return (
        f"{len(calibration.held_out):,} held-out rows are too few for a false alarm rate of "
        f"{100 * model.cut.rate:.3g}%: they support {calibration.least_rate:.2%} at best. "
        "Scores above all of theirs are anomalies."
    )
