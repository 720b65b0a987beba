"""Model files. docs/file-formats.md describes the format."""

from dataclasses import fields
from pathlib import Path

import numpy as np

from immuno_cli.core.model import Model
from immuno_cli.core.track import follow
from immuno_cli.errors import ImmunoError
from immuno_cli.files.archives import read_archive, write_archive
from immuno_cli.settings import parse_setting

FORMAT_VERSION = 1


def save_model(model: Model, path: str | Path) -> None:
    write_archive(path, model, FORMAT_VERSION)


def load_model(path: str | Path) -> Model:
    sizes: dict[str, int] = {}
    model = read_archive(path, Model, FORMAT_VERSION, sizes)
    try:
        _check_parts_fit(model, sizes)
    except (ValueError, IndexError, ArithmeticError) as error:
        raise ImmunoError(f"{path} is damaged: its parts do not fit together ({error})") from None
    return model


def _check_parts_fit(model: Model, sizes: dict[str, int]) -> None:
    for item in fields(model.settings):
        if (value := getattr(model.settings, item.name)) is not None:
            parse_setting(item.name, value)
    columns, held_out = model.schema.columns, model.calibration.held_out
    if (len(columns), sum(column.slots or 1 for column in columns)) != (sizes["COLUMNS"], sizes["INPUTS"]):
        raise ValueError("columns")
    if model.scorer.space.windows.length != model.window:
        raise ValueError("window")
    if not len(held_out) or (np.diff(held_out) < 0).any():
        raise ValueError("held-out scores")
    # Judging one row meets every shape that the parts must share.
    track = follow(model.scorer.guards.low[None], np.zeros(1, bool), model.ordered)
    with np.errstate(divide="raise", invalid="raise"):
        verdicts = model.judge(track, 0.0)
        model.filler.expectation.surprises(verdicts.inputs)
        if model.window_expectation:
            model.window_expectation.surprises(verdicts.points)
    if (model.window_expectation is None) != (model.window == 1):
        raise ValueError("window")
