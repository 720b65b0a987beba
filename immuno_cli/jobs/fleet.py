"""A model for each group of a fleet, and two of what the groups have in common.

No algorithm knows of groups.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from immuno_cli.algorithms.protocol import Generation
from immuno_cli.columns.encode import with_own_categories
from immuno_cli.columns.exclusions import is_counter
from immuno_cli.columns.fleets import check_groups
from immuno_cli.columns.rows import Rows
from immuno_cli.columns.schema import Schema
from immuno_cli.columns.times import one_clock
from immuno_cli.errors import ImmunoError
from immuno_cli.model.fit import Fitted, fit_model
from immuno_cli.model.gaps import steps_before
from immuno_cli.model.model import Fleet, Model
from immuno_cli.model.newcomers import LEAST_ROWS, level_and_spread
from immuno_cli.model.normals import GROUP_ROWS
from immuno_cli.model.parts import recoded
from immuno_cli.model.past_faults import PastFault, past_faults
from immuno_cli.model.recipe import Recipe
from immuno_cli.numeric.arrays import Ints, Mask, at_most

# What the groups have in common is learned from stretches of so many of them.
_COMMON_ROWS, _COMMON_GROUPS, _STRETCH = 10_000, 100, 100
# Each worker has to import the libraries again, which fewer groups do not repay.
_LEAST_FOR_WORKERS = 30
# A stretch starts with a warm-up, which must not be most of it.
_WINDOWS_A_STRETCH = 5


@dataclass(frozen=True, eq=False)
class FittedFleet:
    model: Model
    common: Fitted
    faults: list[PastFault]

    @property
    def generation(self) -> Generation:
        return self.common.generation


def fit_fleet(rows: Rows, schema: Schema, recipe: Recipe, jobs: int = 1) -> FittedFleet:
    """Groups are spread over the joblib backend in force, and with -1 jobs even if they are few."""
    from joblib import Parallel, delayed

    assert rows.groups
    check_groups(len(rows.groups.names), len(rows), schema.group_by)
    places, alone = rows.groups.split(), replace(schema, group_by=(), pivot=None, left_out={})
    large = [group for group, own in places.items() if len(own) >= LEAST_ROWS]
    rows = replace(rows, groups=None)
    outcomes = Parallel(1 if jobs > 0 and len(large) < _LEAST_FOR_WORKERS else jobs)(
        delayed(_fit_member)(rows[places[group]], alone, recipe) for group in large
    )
    fitted = {
        group: outcome for group, outcome in zip(large, outcomes, strict=True) if not isinstance(outcome, str)
    }
    if large and not fitted:
        raise ImmunoError(outcomes[0])
    members = {group: model for group, (model, _) in fitted.items()}
    faults = [
        replace(fault, rows=places[group][fault.rows], group=group)
        for group, (_, own) in fitted.items()
        for fault in own
    ]

    sound = np.ones(len(rows), bool)
    sound[np.concatenate([np.zeros(0, int), *(fault.rows for fault in faults)])] = False
    stretches = _stretches(rows, sound, places, recipe)
    # Groups differ in their levels and rhythms, and none of them is a fault for that.
    plain = replace(recipe, cleans=False, finds_rhythm=False, period=None)
    threads = max(jobs, 1)
    common = fit_model(_joined(list(stretches.values())), schema, plain, threads)
    if limits := [member.outage_limit for member in members.values() if member.outage_limit]:
        # One outage of the whole fleet comes in each of the stretches, and would seem to recur.
        common = replace(common, model=replace(common.model, outage_limit=float(np.median(limits))))
    small = tuple(group for group in places if group not in members)
    if folds := common.model.folds:
        # A small group's rows may be among those of the common model.
        firsts = dict(zip(stretches, np.cumsum([0, *map(len, stretches.values())]).tolist(), strict=False))
        members |= {
            group: replace(common.model, folds=replace(folds, first=firsts.get(group, 0))) for group in small
        }
    fleet = Fleet(
        members,
        small,
        expected=_still_reporting(rows, places, common.model),
        standard=None if folds else _standard(list(stretches.values()), common.model, alone, plain, threads),
    )
    identity = hashlib.sha256(
        repr([common.model.id, *((group, one.id) for group, one in members.items())]).encode()
    )
    return FittedFleet(replace(common.model, id=identity.hexdigest(), fleet=fleet), common, faults)


def _fit_member(rows: Rows, schema: Schema, recipe: Recipe) -> tuple[Model, list[PastFault]] | str:
    """As if it were alone; or why its rows are too few for that."""
    own = with_own_categories(rows.values, schema)
    columns = [
        column
        if categorical or column.span
        else replace(column, kind="counter" if is_counter(column.name, values, rows.times) else "numeric")
        for column, categorical, values in zip(own.columns, own.categorical, rows.values.T, strict=True)
    ]
    try:
        fitted = fit_model(recoded(rows, schema, own), replace(own, columns=tuple(columns)), recipe)
    except ImmunoError as error:
        return str(error)
    normals = fitted.model.normals and fitted.model.normals.thinned(GROUP_ROWS)
    return replace(fitted.model, normals=normals), past_faults(fitted)


def _stretches(rows: Rows, sound: Mask, places: dict[str, Ints], recipe: Recipe) -> dict[str, Rows]:
    """For some of the groups, stretches from all over their sound rows."""
    rng, length = np.random.default_rng(recipe.seed), max(_STRETCH, _WINDOWS_A_STRETCH * recipe.window_rows)
    pairs = list(places.items())
    chosen = at_most(max(_COMMON_GROUPS, _COMMON_ROWS * len(pairs) // len(rows)), np.arange(len(pairs)), rng)
    found = {}
    for group, own in (pairs[index] for index in chosen):
        kept = own[sound[own]]
        numbers = np.arange(len(kept)) // length
        taken = at_most(max(_COMMON_ROWS // length // len(chosen), 1), np.unique(numbers), rng)
        stretches = rows[own].only(own.searchsorted(kept[np.isin(numbers, taken)]))
        stretches.breaks[:1] = True
        found[group] = stretches
    return found


def _joined(parts: Sequence[Rows]) -> Rows:
    values, breaks = (
        np.vstack([part.values for part in parts]),
        np.concatenate([part.breaks for part in parts]),
    )
    if parts[0].times is None:
        return Rows.of(values, breaks)
    times = np.vstack([part.times for part in parts if part.times is not None])
    return Rows(
        values, breaks, times, np.concatenate([part.clock for part in parts if part.clock is not None])
    )


def _standard(
    stretches: Sequence[Rows], common: Model, schema: Schema, recipe: Recipe, threads: int
) -> Model | None:
    """Only --adapt uses it."""
    if not common.norms or not common.ordered or schema.categorical.all():
        return None
    parts = []
    for rows in stretches:
        readings = (
            common.rates.apply(rows, schema.counters, steps_before(rows)) if common.rates else rows.values
        )
        parts.append(replace(rows, values=level_and_spread(readings, schema.categorical).apply(readings)))
    columns = [
        replace(column, kind="numeric") if column.kind == "counter" else column for column in schema.columns
    ]
    model = fit_model(_joined(parts), replace(schema, columns=tuple(columns)), recipe, threads).model
    return replace(model, schema=schema, rates=common.rates)


def _still_reporting(rows: Rows, places: dict[str, Ints], common: Model) -> tuple[str, ...]:
    if rows.times is None or common.gap_limit is None:
        return ()
    times = one_clock(rows.times, common.schema.month_first)
    end = np.nanmax(times) - max(common.gap_limit, common.outage_limit or 0)
    return tuple(group for group, own in places.items() if np.fmax.reduce(times[own]) >= end)
