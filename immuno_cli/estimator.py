"""The Python API: a scikit-learn outlier detector over the command's own core and model files."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, OutlierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from immuno_cli.columns.fleets import find_group_columns
from immuno_cli.columns.frames import ArrayTable, FrameTable, as_pandas, is_pandas
from immuno_cli.columns.long_tables import widen_whole
from immuno_cli.columns.schema import Column, Schema, numbered_names
from immuno_cli.columns.table import Table
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.jobs.fault_names import all_labelled, labels_of
from immuno_cli.jobs.shaping import shape
from immuno_cli.jobs.teach import teach
from immuno_cli.jobs.train import train
from immuno_cli.judging.judge import Judge, block_slices
from immuno_cli.judging.results import Results
from immuno_cli.model.fit import least_rows
from immuno_cli.model.model import Model, Status
from immuno_cli.numeric.arrays import Floats, Ints
from immuno_cli.numeric.threads import one_thread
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
        self._hold(self._learn(X, vetted=True))
        return self

    def scan(self, X: Any) -> Any:
        """Judge each row of X by the others, as `immuno scan` does. It needs no `fit`, and changes nothing.

        The result is that of `results`.
        """
        scanner = clone(self)
        scanner._hold(scanner._learn(X, vetted=False))
        return scanner.results(X)

    def results(self, X: Any) -> Any:
        """As `explain`, but for pandas data a pandas frame with the same index."""
        explained = self.explain(X)
        return as_pandas(explained, X.index) if is_pandas(X) else explained

    def _learn(self, X: Any, vetted: bool) -> Model:
        given = {key: value for key, value in self.get_params().items() if key not in ("n_jobs", "settings")}
        others = {key.replace("-", "_"): value for key, value in (self.settings or {}).items()}
        if twice := given.keys() & others.keys():
            raise ImmunoError(f"give {listing(sorted(twice))} as a parameter, not in settings")
        settings = resolve(given | others)
        if settings.label_column:
            raise ImmunoError("fit takes normal rows only; select them in place of giving label_column")
        table: Table
        schema = None
        if _is_named_frame(X):
            table = FrameTable.of(X)
            validate_data(self, X, skip_check_array=True)
        else:
            array = validate_data(
                self, X, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=least_rows(1)
            )
            table = ArrayTable(numbered_names(array.shape[1]), array)
            if not others.keys() & {"columns", "ignore", "categorical", "time_column", "group_by", "pivot"}:
                schema = Schema(tuple(map(Column, table.names)), header=tuple(table.names))
        if not schema:
            table, _, schema = shape(table, None, find_group_columns(table, settings), settings)
        return train(table, None, schema, settings, effective_n_jobs(self.n_jobs), vetted)

    def teach(self, X: Any, y: Any, normal_label: Any = None) -> Self:
        """Remember known faults, as `immuno teach` does. `y` names each row's fault, or is one name for all.

        Rows labelled 0, False, "normal" or nothing are context. A kind that cannot be learned is a warning,
        or an error if it is the only one.
        """
        check_is_fitted(self)
        table = self._table(X)
        labels = all_labelled(table, y) if isinstance(y, str) else labels_of(y, len(table))
        outcome = teach(self.model_, [(table, labels)], None if normal_label is None else str(normal_label))
        for failure in filter(None, (lesson.failure for lesson in outcome.lessons)):
            warnings.warn(f"not taught: {failure}", stacklevel=2)
        self._hold(outcome.model)
        return self

    def anomaly_score(self, X: Any) -> Floats:
        """The command's `anomaly_score`: higher is stranger, and NaN where a row was not judged."""
        return (
            self._judge(X, lambda results: pl.DataFrame([results.scores]))
            .to_series()
            .to_numpy()
            .astype(np.float64)
        )

    def score_samples(self, X: Any) -> Floats:
        """The opposite of `anomaly_score`, as scikit-learn has it: lower is stranger.

        Its metrics take no NaN, so a row that was not judged gets the score of a typical normal row.
        """
        scores = self.anomaly_score(X)
        typical = min(float(np.median(self.model_.calibration.held_out)), -self.offset_)
        return -np.where(np.isnan(scores), typical, scores)

    def decision_function(self, X: Any) -> Floats:
        """Negative for anomalies."""
        margins = self.score_samples(X) - self.offset_
        if not self.model_.fleet:
            return margins
        # Each group has a threshold of its own.
        return np.copysign(margins, self.predict(X))

    def predict(self, X: Any) -> Ints:
        """-1 for anomalies, and 1 for all other rows."""
        status = self._judge(X, lambda results: pl.DataFrame([results.status])).to_series().to_numpy()
        return np.where(status == Status.ANOMALY, -1, 1)

    def explain(self, X: Any) -> pl.DataFrame:
        """The command's result columns, one row for each row of X: five, and `anomaly_kind` once taught."""
        return self._judge(X, Results.columns, reasons=True)

    def save(self, path: str | Path) -> None:
        """Write a model file that the command and `load` open."""
        check_is_fitted(self)
        save_model(self.model_, path)

    def _hold(self, model: Model) -> None:
        self.model_ = model
        self.offset_ = -float(np.float32(model.threshold))

    def _judge(
        self, X: Any, pick: Callable[[Results[Table]], pl.DataFrame], reasons: bool = False
    ) -> pl.DataFrame:
        """What `pick` takes of the results. Under a pivot, each row of X gets that of its wide row."""
        check_is_fitted(self)
        table = self._table(X)
        wide = widen_whole(table, pivot) if (pivot := self.model_.schema.pivot) else None
        rows = table if wide is None else wide
        blocks = block_slices(self.model_, len(rows))
        judge = Judge(self.model_, min(effective_n_jobs(self.n_jobs), len(blocks)), reasons)
        with one_thread() if judge.threads > 1 else nullcontext():
            picked = pl.concat(map(pick, judge.tables(rows[block] for block in blocks)))
        return (
            picked
            if wide is None
            else picked.select(pl.all().gather(pl.Series(wide.owners).replace(-1, None)))
        )

    def _table(self, X: Any) -> ArrayTable | FrameTable:
        schema = self.model_.schema.of_input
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
    detector.n_features_in_ = len(model.schema.of_input.header)
    if not model.schema.nameless:
        detector.feature_names_in_ = np.array(model.schema.of_input.header, object)
    return detector
