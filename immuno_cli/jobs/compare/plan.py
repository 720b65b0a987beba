"""What an experiment asks for, as a list of cases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from immuno_cli import limits
from immuno_cli.errors import ImmunoError
from immuno_cli.jobs.compare.splits import Labelled
from immuno_cli.model.recipe import Recipe
from immuno_cli.settings import BASELINES, Settings, resolve, spelled

MEASURES = (
    "detection_rate",
    "false_alarm_rate",
    "precision",
    "f1",
    "roc_auc",
    "average_precision",
    "detectors",
    "coverage",
    "train_seconds",
    "detect_seconds",
)
_OF_BASELINES = {"seed", "false_alarm_rate"}


@dataclass(frozen=True)
class Experiment:
    # Settings for every variant, under each variant's own.
    shared: dict[str, Any]
    variants: dict[str, dict[str, Any]]
    # The label that is self in each round; None stands for the usual words for normal.
    selves: Sequence[str | None]
    train_shares: Sequence[float]
    repeats: int
    sweep: tuple[str, Sequence[float]] | None

    @property
    def swept_column(self) -> str | None:
        """Where the results hold the swept value. Two settings have the name of a measure."""
        if self.sweep is None:
            return None
        return f"target_{self.sweep[0]}" if self.sweep[0] in MEASURES else self.sweep[0]


@dataclass(frozen=True)
class Case:
    """One line of the results."""

    self_label: str | None
    train_share: float
    method: str
    swept: float | None
    baseline: str | None
    settings: Settings

    def reads(self, setting: str) -> bool:
        return setting in _OF_BASELINES if self.baseline else setting not in Recipe.of(self.settings).unread()


def cases_of(experiment: Experiment) -> list[Case]:
    key = experiment.sweep[0] if experiment.sweep else ""
    values: Sequence[float | None] = experiment.sweep[1] if experiment.sweep else [None]
    count = len(experiment.selves) * len(experiment.train_shares) * len(experiment.variants) * len(values)
    if count * experiment.repeats > limits.RUNS:
        raise ImmunoError(f"that makes {count * experiment.repeats:,} runs; the limit is {limits.RUNS:,}")
    cases = []
    for label, share, method in product(experiment.selves, experiment.train_shares, experiment.variants):
        given = experiment.shared | experiment.variants[method]
        algorithm = given.get("algorithm", Settings.algorithm)
        baseline = algorithm if algorithm in BASELINES else None
        if baseline:
            given = {name: given[name] for name in given if name in _OF_BASELINES}
        swept = [
            Case(label, share, method, value, baseline, resolve(given | {key: value}))
            for value in (values if experiment.sweep else ())
        ]
        # A method that lacks the swept setting runs once, to compare with.
        varies = swept and swept[0].reads(key)
        cases += swept if varies else [Case(label, share, method, None, baseline, resolve(given))]
    if experiment.sweep and unread(cases, [key]):
        raise ImmunoError(f"--sweep: no chosen method reads {spelled(key)} under these settings")
    return cases


def unread(cases: Sequence[Case], settings: Iterable[str]) -> list[str]:
    """Those of the settings that no chosen method reads. Baselines count only where they are alone."""
    chosen = [case for case in cases if not case.baseline] or cases
    return [setting for setting in settings if not any(case.reads(setting) for case in chosen)]


def usual_split(data: Labelled, cases: Sequence[Case]) -> str:
    """By time where a time column or a chosen window says that the rows have an order.

    Published windows say nothing of the kind: the matrix paper forms them from Iris, class by class.
    """
    windowed = any(case.settings.window_rows > 1 and Recipe.of(case.settings).summarises for case in cases)
    return "time" if windowed or data.schema.time_column is not None else "random"
