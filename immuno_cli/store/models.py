"""Model files."""

from pathlib import Path

import numpy as np

from immuno_cli import limits
from immuno_cli.errors import ImmunoError
from immuno_cli.model.cuts import RateCut
from immuno_cli.model.model import Model
from immuno_cli.model.track import follow
from immuno_cli.store.archive import read_archive, write_archive


def save_model(model: Model, path: str | Path) -> None:
    write_archive(path, model)


def load_model(path: str | Path) -> Model:
    sizes: dict[str, int] = {}
    model = read_archive(path, Model, sizes)
    try:
        _check_parts_fit(model, sizes)
    except (ValueError, IndexError, ArithmeticError) as error:
        raise ImmunoError(f"{path} is damaged: its parts do not fit together ({error})") from None
    return model


def _check_parts_fit(model: Model, sizes: dict[str, int]) -> None:
    columns, held_out = model.schema.columns, model.calibration.held_out
    if (len(columns), sum(column.slots or 1 for column in columns)) != (sizes["COLUMNS"], sizes["INPUTS"]):
        raise ValueError("columns")
    if not 1 <= model.window <= limits.WINDOW or (model.window > 1 and not model.ordered):
        raise ValueError("window")
    if not len(held_out) or (np.diff(held_out) < 0).any():
        raise ValueError("held-out scores")
    if isinstance(model.cut, RateCut) and not 0 < model.cut.rate < 1:
        raise ValueError("false alarm rate")
    # Judging one row meets every shape that the parts must share.
    track = follow(model.guards.low[None], np.zeros(1, bool), model.ordered)
    with np.errstate(divide="raise", invalid="raise"):
        verdicts = model.judge(track)
        model.filler.expectation.surprises(verdicts.inputs)
        if model.window_expectation:
            model.window_expectation.surprises(verdicts.points)
        if model.taught:
            if not model.normals or not 0 < len(model.kinds) == len(model.taught.kinds):
                raise ValueError("taught faults")
            model.kinds_of(track, verdicts, np.zeros(1, int))
    if (model.window_expectation is None) != (model.window == 1):
        raise ValueError("window")
