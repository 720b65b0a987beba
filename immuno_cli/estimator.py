"""The Python API: a scikit-learn outlier detector over the command's own core and model files."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from immuno_cli.columns.frames import ArrayTable, FrameTable
from immuno_cli.columns.infer import choose_schema
from immuno_cli.columns.schema import Column, Schema, numbered_names
from immuno_cli.columns.table import Table
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.jobs.train import train
from immuno_cli.judging.judge import Judge
from immuno_cli.judging.results import Results
from immuno_cli.model.fit import least_rows
from immuno_cli.model.model import Model, Status
from immuno_cli.numeric.arrays import Floats, Ints
from immuno_cli.settings import resolve
from immuno_cli.store.models import load_model, save_model


class AnomalyDetector(OutlierMixin, BaseEstimator):
    """Learns normal rows and flags the rest.

    The parameters are the flags of `immuno train`; `settings` takes any of the others by name, as in
    `{"coverage": 0.99}`. A data frame's columns are treated as a file's are. Every column of an array is a
    numeric feature. Each call sees its rows as a new series, so a windowed model cannot judge the first few.
    """

    def __init__(
        self,
        algorithm: str = "clustered",
        *,
        false_alarm_rate: float = 0.01,
        window: int | str = "auto",
        preset: str = "default",
        max_detectors: int | None = None,
        self_radius: float | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.algorithm = algorithm
        self.false_alarm_rate = false_alarm_rate
        self.window = window
        self.preset = preset
        self.max_detectors = max_detectors
        self.self_radius = self_radius
        self.seed = seed
        self.n_jobs = n_jobs
        self.settings = settings

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from normal rows. `y` is ignored."""
        given = {key: value for key, value in self.get_params().items() if key not in ("n_jobs", "settings")}
        others = {key.replace("-", "_"): value for key, value in (self.settings or {}).items()}
        if twice := given.keys() & others.keys():
            raise ImmunoError(f"give {listing(sorted(twice))} as a parameter, not in settings")
        settings = resolve(given | others)
        if settings.label_column:
            raise ImmunoError("fit takes normal rows only; select them in place of giving label_column")
        table: Table
        if _is_named_frame(X):
            table = FrameTable.of(X)
            validate_data(self, X, skip_check_array=True)
            schema = choose_schema(table, settings)
        else:
            array = validate_data(
                self, X, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=least_rows(1)
            )
            table = ArrayTable(numbered_names(array.shape[1]), array)
            schema = Schema(tuple(map(Column, table.names)), header=tuple(table.names))
            if settings.columns or settings.ignore or settings.categorical or settings.time_column:
                schema = choose_schema(table, settings)
        self._hold(train(table, None, schema, settings, effective_n_jobs(self.n_jobs)))
        return self

    def anomaly_score(self, X: Any) -> Floats:
        """The command's `anomaly_score`: higher is stranger, and NaN where a row was not judged."""
        return np.concatenate([results.scores for results in self._judge(X)], dtype=np.float64)

    def score_samples(self, X: Any) -> Floats:
        """The opposite of `anomaly_score`, as scikit-learn has it: lower is stranger.

        Its metrics take no NaN, so a row that was not judged gets the score of a typical normal row.
        """
        scores = self.anomaly_score(X)
        typical = min(float(np.median(self.model_.calibration.held_out)), -self.offset_)
        return -np.where(np.isnan(scores), typical, scores)

    def decision_function(self, X: Any) -> Floats:
        """Negative for anomalies."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Ints:
        """-1 for anomalies, and 1 for all other rows."""
        status = np.concatenate([results.status for results in self._judge(X)])
        return np.where(status == Status.ANOMALY, -1, 1)

    def explain(self, X: Any) -> pl.DataFrame:
        """The command's five result columns, one row for each row of X."""
        return pl.concat(results.columns() for results in self._judge(X, reasons=True))

    def save(self, path: str | Path) -> None:
        """Write a model file that the command and `load` open."""
        check_is_fitted(self)
        save_model(self.model_, path)

    def _hold(self, model: Model) -> None:
        self.model_ = model
        self.offset_ = -float(np.float32(model.threshold))

    def _judge(self, X: Any, reasons: bool = False) -> Iterator[Results[Table]]:
        check_is_fitted(self)
        judge, table = Judge(self.model_, effective_n_jobs(self.n_jobs), reasons), self._table(X)
        return judge.tables(table[rows] for rows in judge.slices(len(table)))

    def _table(self, X: Any) -> ArrayTable | FrameTable:
        schema = self.model_.schema
        if _is_named_frame(X) and not schema.nameless:
            if not len(X):
                raise ImmunoError("X has no rows")
            return FrameTable.of(X)
        array = check_array(X, dtype=np.float64, ensure_all_finite=False, estimator=self)
        names = schema.names_for_width(array.shape[1])
        if names is None:
            raise ImmunoError(
                f"X has {array.shape[1]} features, but AnomalyDetector is expecting "
                f"{len(schema.names)} features as input"
            )
        return ArrayTable(names, array)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _is_named_frame(X: Any) -> bool:
    if isinstance(X, pl.LazyFrame):
        raise ImmunoError("X is a lazy frame; collect it first")
    return hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)


def load(path: str | Path) -> AnomalyDetector:
    """A fitted detector, from a model file that the command or `save` wrote."""
    model = load_model(path)
    defaults = asdict(resolve({key: model.settings.get(key) for key in ("algorithm", "preset")}))
    # JSON has no tuples.
    stored: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in model.settings.items()
        if key in defaults
    }
    own = {key: stored.pop(key) for key in AnomalyDetector().get_params() if key in stored}
    others = {key: value for key, value in stored.items() if value != defaults[key] and "label" not in key}
    detector = AnomalyDetector(**own, settings=others or None)
    detector._hold(model)
    detector.n_features_in_ = len(model.schema.header)
    if not model.schema.nameless:
        detector.feature_names_in_ = np.array(model.schema.header, object)
    return detector
