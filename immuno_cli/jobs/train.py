"""From a table of normal rows to a model, with an account of what was chosen for the user."""

from dataclasses import asdict, replace

import numpy as np

from immuno_cli.algorithms.protocol import Stop
from immuno_cli.columns.encode import encode
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import Schema
from immuno_cli.columns.table import Table, row_times
from immuno_cli.errors import ImmunoError, counted, printable
from immuno_cli.jobs.column_notes import column_notes
from immuno_cli.jobs.fleet import fit_fleet
from immuno_cli.jobs.summary import Facts
from immuno_cli.judging.judge import Judge
from immuno_cli.model.fit import Fitted, fit_model
from immuno_cli.model.memory import advance
from immuno_cli.model.model import Model, Status
from immuno_cli.model.past_faults import PastFault, past_faults
from immuno_cli.model.recipe import Recipe
from immuno_cli.model.window_choice import Why
from immuno_cli.numeric.arrays import Mask
from immuno_cli.numeric.scaling import standardised
from immuno_cli.settings import Settings

_MOST_FAULTS_TOLD = 8
# The check for drift learns from this share of the rows, if that has so many whole windows.
_EARLIER_SHARE, _LEAST_EARLIER_ROWS = 0.75, 30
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


def train(
    table: Table, breaks: Mask | None, schema: Schema, settings: Settings, jobs: int = 1, vetted: bool = True
) -> Model:
    """Rows that are not `vetted` give a model that can judge those very rows: a scan."""
    rows, recipe = encode(table, schema, breaks), replace(Recipe.of(settings), vetted=vetted)
    if rows.groups:
        fleet = fit_fleet(rows, schema, recipe, jobs)
        model, fitted, faults = fleet.model, fleet.common, fleet.faults
    else:
        fitted = fit_model(rows, schema, recipe, jobs)
        model, faults = fitted.model, past_faults(fitted)
    facts = Facts(
        rows=len(rows),
        rows_used=len(rows),
        stop=_STOPS[fitted.generation.stop],
        coverage=fitted.generation.coverage,
        window_reason=_WINDOW_REASONS[fitted.window.why].format(fitted.window.correlation),
        held_out_rate=float((model.calibration.held_out > np.float32(model.threshold)).mean()),
        mode_rows=tuple(map(len, fitted.screening.modes if fitted.screening else ())),
        notes=column_notes(table, rows, schema) + _fault_notes(table, schema, faults),
    )
    if not rows.groups and vetted:
        settings = replace(settings, window=model.window)
        if schema.time_column is not None or recipe.window_rows > 1:
            facts = _with_drift(facts, fitted, rows, replace(recipe, window=model.window), jobs)
    return replace(model, settings=asdict(settings), facts=asdict(facts))


def _fault_notes(table: Table, schema: Schema, faults: list[PastFault]) -> tuple[str, ...]:
    """When each of the longest was, and the reading that shows it most."""
    notes, longest = [], sorted(faults, key=lambda fault: -len(fault.rows))[:_MOST_FAULTS_TOLD]
    for fault in sorted(longest, key=lambda fault: fault.rows[0]):
        first, last = (printable(time or "") for time in row_times(table, schema, fault.rows[[0, -1]]))
        where = table.place(fault.rows[0])
        if len(fault.rows) == 1:
            text = f"suspect row at {f'{first} ({where})' if first else where}"
        else:
            when = f"{first} to {last}" if first and last else f"{where} to {table.place(fault.rows[-1])}"
            text = f"past fault from {when} ({counted(len(fault.rows), 'row')})"
        if fault.column is not None:
            name = "the rate of " * fault.is_rate + schema.columns[fault.column].title
            text += f": {name}={fault.reading:.10g} is far from what is usual"
        notes.append(f"{'' if fault.group is None else f'{fault.group}: '}{text}; not learned")
    if len(faults) > len(longest):
        notes.append(f"{len(faults) - len(longest):,} more suspect rows or past faults not learned")
    return tuple(notes)


def _with_drift(facts: Facts, fitted: Fitted, rows: Rows, recipe: Recipe, jobs: int) -> Facts:
    """Train again on the earlier rows, and see how the latest fare."""
    model, schema, cut = fitted.model, fitted.model.schema, int(_EARLIER_SHARE * len(rows))
    if (advance(model, rows[:cut]).track.age >= model.window).sum() < _LEAST_EARLIER_ROWS:
        return facts
    try:
        earlier = fit_model(rows[:cut], schema, recipe.for_verdicts_only(), jobs).model
    # The earlier rows alone are too few for the window or the season.
    except ImmunoError:
        return facts
    status = Judge(earlier).rows(rows).status[cut:]
    judged = status[(status <= Status.ANOMALY) & ~fitted.prepared.far[cut:].any(axis=1)]

    scaled = standardised(fitted.prepared.rows.values[:, ~schema.categorical])
    moved = np.abs(scaled[cut:].mean(axis=0) - scaled[:cut].mean(axis=0)) > scaled[:cut].std(axis=0)
    drifting = tuple(schema.names[column] for column in np.flatnonzero(~schema.categorical)[moved])
    return replace(facts, latest_rate=float(judged.mean()) if len(judged) else None, drifting=drifting)
