"""How many rows are judged together, where the user has not said."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import Schema
from immuno_cli.model.features import autocorrelation
from immuno_cli.model.recipe import Recipe
from immuno_cli.model.track import follow
from immuno_cli.numeric.scaling import standardised

AUTO_WINDOW = 10
_CORRELATED = 0.4
_LEAST_SERIES = 100
_MOST_RANKED = 20_000


class Why(Enum):
    SET = auto()
    PUBLISHED = auto()
    NO_TIME = auto()
    FEW_ROWS = auto()
    INDEPENDENT = auto()
    CORRELATED = auto()


@dataclass(frozen=True)
class WindowChoice:
    rows: int
    why: Why
    correlation: float = 0.0


def choose_window(rows: Rows, schema: Schema, recipe: Recipe) -> WindowChoice:
    if recipe.window is not None:
        return WindowChoice(recipe.window, Why.SET)
    if not recipe.chooses_window:
        return WindowChoice(recipe.least_window, Why.PUBLISHED)
    if schema.time_column is None:
        return WindowChoice(recipe.least_window, Why.NO_TIME)
    ages = follow(rows.values[:, :1], rows.breaks, ordered=True).age
    if (ages >= AUTO_WINDOW).sum() < max(_LEAST_SERIES - AUTO_WINDOW, len(rows) / 2):
        return WindowChoice(recipe.least_window, Why.FEW_ROWS)
    # Ranks keep a few bursts from passing for a steady correlation.
    ranks = standardised(rows.values[:_MOST_RANKED, ~schema.categorical])
    for column in ranks.T:
        _, which, counts = np.unique(column, return_inverse=True, return_counts=True)
        column[:] = (counts.cumsum() - counts / 2)[which]
    strongest = autocorrelation(ranks).max(initial=0)
    if strongest < _CORRELATED:
        return WindowChoice(recipe.least_window, Why.INDEPENDENT)
    return WindowChoice(AUTO_WINDOW, Why.CORRELATED, strongest)
