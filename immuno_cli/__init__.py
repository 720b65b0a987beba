"""Anomaly detection for tables and sensor logs, with immune algorithms."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from immuno_cli.estimator import AnomalyDetector, load

__all__ = ["AnomalyDetector", "load"]


def __getattr__(name: str) -> Any:
    # Imported on demand: the command must start without scikit-learn.
    if name in __all__:
        from immuno_cli import estimator

        return getattr(estimator, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
