"""From a table of normal rows to a model: the choices that are made for the user, and the account of them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import rankdata

from immuno_cli.core.arrays import Floats, Mask
from immuno_cli.core.encoding import Table, encode, encode_times, find_columns
from immuno_cli.core.fitting import fit_model, least_rows
from immuno_cli.core.model import Model, Status
from immuno_cli.core.numbers import NO_NUMBER, is_one_of
from immuno_cli.core.scaling import Scaling, wild_cells
from immuno_cli.core.schema import Schema
from immuno_cli.core.times import gap_limit, gaps
from immuno_cli.core.track import follow
from immuno_cli.core.windows import autocorrelation
from immuno_cli.errors import counted, listing
from immuno_cli.settings import Settings

_AUTO_WINDOW = 10
_CORRELATED = 0.4
_LEAST_SERIES = 100
_MOST_RANKED = 20_000
# Sums of squares of anything larger would overflow.
_LARGEST = 1e150


@dataclass(frozen=True)
class Series:
    """Encoded rows, and where each unbroken stretch of them starts."""

    values: Floats
    breaks: Mask
    schema: Schema


def read_series(table: Table, breaks: Mask, schema: Schema) -> Series:
    """Encode a table, and learn how long a step in time is a gap."""
    times = encode_times(table, schema)
    limit = None if times is None else gap_limit(times, breaks)
    if times is not None and limit is not None:
        breaks = breaks | gaps(times, limit)
    return Series(encode(table, schema), breaks, replace(schema, gap_limit=limit))


def train(table: Table, breaks: Mask, schema: Schema, settings: Settings, jobs: int = 1) -> Model:
    series = read_series(table, breaks, schema)
    model = learn(series, settings, jobs)
    notes = _cell_notes(table, series, settings)
    model = replace(model, facts=replace(model.facts, notes=notes))
    timed = schema.time_column is not None or settings.window_rows > 1
    return _with_drift(model, series, jobs) if timed else model


def learn(series: Series, settings: Settings, jobs: int = 1, calibrate: bool = True) -> Model:
    values = np.where(_unusable(series, settings), np.nan, series.values)
    window, reason = _choose_window(values, series, settings)
    # Without a time column or a chosen window, rows are neighbours by chance, and no break means anything.
    breaks = series.breaks & (series.schema.time_column is not None or settings.window is not None)
    model = fit_model(values, breaks, series.schema, replace(settings, window=window), jobs, calibrate)
    return replace(model, facts=replace(model.facts, window_reason=reason))


def _unusable(series: Series, settings: Settings) -> Mask:
    huge = np.abs(series.values) > _LARGEST
    if settings.published:
        return huge
    return huge | wild_cells(np.where(huge, np.nan, series.values)) & ~series.schema.categorical


def _standardised(values: Floats, schema: Schema) -> Floats:
    """The numeric columns, with missing cells at the mean and no far ones."""
    numbers = np.ma.masked_invalid(values[:, ~schema.categorical])
    filled = np.where(numbers.mask, np.ma.median(numbers, axis=0).filled(0), numbers.data)
    return np.clip(Scaling.fit(filled).apply(filled), -10, 10)


def _choose_window(values: Floats, series: Series, settings: Settings) -> tuple[int, str]:
    if settings.window is not None:
        return settings.window, "as set"
    least = 2 if settings.algorithm == "matrix" else 1
    if settings.published:
        return least, "as published"
    if series.schema.time_column is None:
        return least, "no time column"
    ages = follow(values[:, :1], series.breaks, ordered=True).age
    if (ages >= _AUTO_WINDOW).sum() < max(_LEAST_SERIES - _AUTO_WINDOW, len(values) / 2):
        return least, "too few rows in a row for a longer one"
    # Ranks keep a few bursts from passing for a steady correlation.
    ranks = rankdata(_standardised(values[:_MOST_RANKED], series.schema), axis=0)
    strongest = autocorrelation(ranks).max(initial=0)
    if strongest < _CORRELATED:
        return least, "neighbouring rows are not correlated"
    return _AUTO_WINDOW, f"neighbouring rows are correlated, up to {strongest:.2f}"


def _cell_notes(table: Table, series: Series, settings: Settings) -> tuple[str, ...]:
    names, notes = series.schema.names, []
    places = np.array(find_columns(names, table.names))
    rows, columns = np.nonzero(np.isnan(series.values))
    if len(rows):
        missing = is_one_of(table.cells(rows, places[columns]), NO_NUMBER).to_numpy()
        for word, these in (("missing", missing), ("unreadable", ~missing)):
            if these.any():
                counts = listing(f"{names[c]} {n:,}" for c, n in enumerate(np.bincount(columns[these])) if n)
                first = table.place(rows[these][0])
                notes.append(f"{counted(these.sum(), f'{word} cell')} ({counts}), first at {first}")
    rows, columns = np.nonzero(_unusable(series, settings))
    for row, column in zip(rows[:5], columns[:5], strict=True):
        value = f"{names[column]}={series.values[row, column]:.10g}"
        notes.append(
            f"suspect row at {table.place(row)}: {value} is far from all others, and was not learned"
        )
    if len(rows) > 5:
        notes.append(f"{counted(len(rows) - 5, 'more suspect cell')} not learned")
    return tuple(notes)


def _with_drift(model: Model, series: Series, jobs: int) -> Model:
    """Train again on the first three quarters, and see how the last one fares."""
    values, cut = series.values, len(series.values) * 3 // 4
    track = follow(values, series.breaks, ordered=True)
    if (track.age[:cut] >= model.window).sum() < max(least_rows(model.window), 30):
        return model
    earlier = learn(
        Series(values[:cut], series.breaks[:cut], series.schema), model.settings, jobs, calibrate=False
    )
    status = earlier.judge(track[cut - model.window + 1 :], earlier.threshold()).status[model.window - 1 :]
    judged = status[status <= Status.ANOMALY]

    scaled = _standardised(np.where(np.abs(values) > _LARGEST, np.nan, values), series.schema)
    shift = np.abs(scaled[cut:].mean(axis=0) - scaled[:cut].mean(axis=0))
    numeric = [column.name for column in series.schema.columns if column.kind == "numeric"]
    drifting = tuple(
        name for name, moved in zip(numeric, shift > scaled[:cut].std(axis=0), strict=True) if moved
    )
    rate = float(judged.mean()) if len(judged) else None
    return replace(model, facts=replace(model.facts, latest_rate=rate, drifting=drifting))
