"""From a table of normal rows to a model, with an account of what was chosen for the user."""

from dataclasses import asdict, replace

import numpy as np

from immuno_cli.algorithms.protocol import Stop
from immuno_cli.columns.encode import encode
from immuno_cli.columns.numbers import NO_NUMBER, is_one_of
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import Schema
from immuno_cli.columns.table import Table, find_columns
from immuno_cli.errors import counted, listing
from immuno_cli.jobs.summary import Facts
from immuno_cli.judging.judge import Judge
from immuno_cli.model.fit import LARGEST, fit_model, least_rows
from immuno_cli.model.memory import advance
from immuno_cli.model.model import Model, Status
from immuno_cli.model.recipe import Recipe
from immuno_cli.model.window_choice import Why
from immuno_cli.numeric.arrays import Mask
from immuno_cli.numeric.scaling import standardised
from immuno_cli.settings import Settings

_STOPS = {
    Stop.CLUSTERED: "clustering finished",
    Stop.KEPT_ALL: "every row kept",
    Stop.COVERED: "coverage reached",
    Stop.FULL: "reached --max-detectors",
    Stop.NO_CANDIDATES: "ran out of candidates",
}
_WINDOW_REASONS = {
    Why.SET: "as set",
    Why.PUBLISHED: "as published",
    Why.NO_TIME: "no time column",
    Why.FEW_ROWS: "too few rows in a row for a longer one",
    Why.INDEPENDENT: "neighbouring rows are not correlated",
    Why.CORRELATED: "neighbouring rows are correlated, up to {:.2f}",
}


def train(table: Table, breaks: Mask | None, schema: Schema, settings: Settings, jobs: int = 1) -> Model:
    rows, recipe = encode(table, schema, breaks), Recipe.of(settings)
    fitted = fit_model(rows, schema, recipe, jobs)
    model = fitted.model
    facts = Facts(
        rows=len(rows),
        rows_used=len(rows),
        stop=_STOPS[fitted.generation.stop],
        coverage=fitted.generation.coverage,
        window_reason=_WINDOW_REASONS[fitted.window.why].format(fitted.window.correlation),
        held_out_rate=float((model.calibration.held_out > np.float32(model.threshold)).mean()),
        mode_rows=fitted.mode_rows,
        notes=_cell_notes(table, rows, schema, fitted.unlearned),
    )
    if schema.time_column is not None or recipe.window_rows > 1:
        facts = _with_drift(facts, model, rows, replace(recipe, window=model.window), jobs)
    return replace(model, settings=asdict(replace(settings, window=model.window)), facts=asdict(facts))


def _cell_notes(table: Table, encoded: Rows, schema: Schema, unlearned: Mask) -> tuple[str, ...]:
    names, notes = schema.names, []
    places = np.array(find_columns(names, table.names))
    rows, columns = np.nonzero(np.isnan(encoded.values))
    if len(rows):
        missing = is_one_of(table.cells(rows, places[columns]), NO_NUMBER).to_numpy()
        for word, these in (("missing", missing), ("unreadable", ~missing)):
            if these.any():
                counts = listing(f"{names[c]} {n:,}" for c, n in enumerate(np.bincount(columns[these])) if n)
                first = table.place(rows[these][0])
                notes.append(f"{counted(these.sum(), f'{word} cell')} ({counts}), first at {first}")
    rows, columns = np.nonzero(unlearned)
    for row, column in zip(rows[:5], columns[:5], strict=True):
        value = f"{names[column]}={encoded.values[row, column]:.10g}"
        notes.append(
            f"suspect row at {table.place(row)}: {value} is far from all others, and was not learned"
        )
    if len(rows) > 5:
        notes.append(f"{counted(len(rows) - 5, 'more suspect cell')} not learned")
    return tuple(notes)


def _with_drift(facts: Facts, model: Model, rows: Rows, recipe: Recipe, jobs: int) -> Facts:
    """Train again on the first three quarters, and see how the last one fares."""
    schema, cut = model.schema, len(rows) * 3 // 4
    if (advance(model, rows[:cut])[0].age >= model.window).sum() < max(least_rows(model.window), 30):
        return facts
    earlier = fit_model(rows[:cut], schema, recipe.for_verdicts_only(), jobs).model
    status = Judge(earlier).rows(rows).status[cut:]
    judged = status[status <= Status.ANOMALY]

    numbers = rows.values[:, ~schema.categorical]
    scaled = standardised(np.where(np.abs(numbers) > LARGEST, np.nan, numbers))
    moved = np.abs(scaled[cut:].mean(axis=0) - scaled[:cut].mean(axis=0)) > scaled[:cut].std(axis=0)
    drifting = tuple(schema.names[column] for column in np.flatnonzero(~schema.categorical)[moved])
    return replace(facts, latest_rate=float(judged.mean()) if len(judged) else None, drifting=drifting)
