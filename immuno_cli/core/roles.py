"""What each column of the training data is: a feature, the time, or something to pass through."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from immuno_cli.core.arrays import Floats
from immuno_cli.core.encoding import Table, category_text, check_category_count, column_text, find_columns
from immuno_cli.core.numbers import NO_NUMBER, is_one_of, parse_numbers
from immuno_cli.core.schema import RESULT_COLUMNS, Column, Schema, column_key
from immuno_cli.core.times import parse_times, parse_timestamps, steps
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.settings import Settings

_MOST_SLOTS = 32
_LABEL = re.compile(
    r"(is[_ ]?)?(labels?|class|anomal(y|ous)|outlier|target|fault|attack|changepoint|ground.truth)"
)
_TIME = re.compile(r"(.*[_ ])?(time|timestamp|date|datetime|ts|t|epoch|elapsed)([_ (\[].*)?")
_COUNTER = re.compile(
    r"(.*[_ ])?(index|idx|row|seq|sequence|counter|uptime|total|step|sample|no|nr|n|#)|column_\d+"
)
_ID = re.compile(r"(?i:(.*[_ ])?(id|uuid|guid|key|serial))|.*[a-z](Id|ID)")


def choose_schema(table: Table, settings: Settings) -> Schema:
    names = list(table.names)

    def places(wanted: Sequence[str | None]) -> set[int]:
        return set(find_columns([name for name in wanted if name], names))

    only, categorical = places(settings.columns), places(settings.categorical)
    reasons = {place: "not in --columns" for place in range(len(names)) if only and place not in only}
    reasons |= dict.fromkeys(places(settings.ignore), "ignored") | dict.fromkeys(
        places([settings.label_column]), "label"
    )
    clock = next(iter(places([settings.time_column])), None)
    if clock is not None and np.isnan(parse_times(column_text(table, clock))).all():
        raise ImmunoError(f"--time-column {names[clock]} holds no timestamps or numbers that can be read")

    kinds = {
        place: "categorical" if place in categorical else _kind(table, place)
        for place in range(len(names))
        if reasons.get(place, "not in --columns") == "not in --columns" and place != clock
    }
    numeric = [
        place
        for place, kind in kinds.items()
        if kind == "numeric" and (place not in reasons or _named_time(names[place]))
    ]
    numbers = dict(zip(numeric, table.numbers(numeric).T, strict=True))
    if clock is None:
        clock = next(
            (
                place
                for place in kinds
                if _keeps_time(table, place, kinds[place], numbers.get(place)) and place not in only
            ),
            None,
        )
    if clock is not None:
        reasons[clock] = "time"

    columns = []
    for place in (place for place in kinds if place not in reasons):
        asked = place in only or place in categorical or len(names) == 1
        found = _feature(table, place, kinds[place], numbers.get(place), asked, clock is not None)
        if isinstance(found, Column):
            columns.append(found)
        else:
            reasons[place] = found
    left_out = {names[place]: reasons[place] for place in sorted(reasons)}
    if not columns:
        why = listing(f"{name} ({reason})" for name, reason in left_out.items())
        raise ImmunoError(f"no column to learn from: {why}; name the columns with --columns")
    return Schema(tuple(columns), None if clock is None else names[clock], None, tuple(names), left_out)


def _kind(table: Table, place: int) -> str:
    rows = np.unique(np.linspace(0, len(table) - 1, min(len(table), 200)).astype(int))
    cells = table.cells(rows, np.full(len(rows), place))
    if not cells.cast(pl.Float64, strict=False).null_count():
        return "numeric"
    present = cells.filter(~is_one_of(cells, NO_NUMBER))
    if len(present) < 20:
        cells = column_text(table, place)
        present = cells.filter(~is_one_of(cells, NO_NUMBER)).head(200)
    if present.is_empty():
        return "categorical"
    if np.isnan(parse_numbers(present)).mean() < 0.5:
        return "numeric"
    return "timestamp" if np.isnan(parse_timestamps(present)).all(axis=1).mean() < 0.5 else "categorical"


def _named_time(name: str) -> bool:
    return bool(_TIME.fullmatch(column_key(name)))


def _keeps_time(table: Table, place: int, kind: str, numbers: Floats | None) -> bool:
    """Whether the rows are in this column's order, oldest or newest first."""
    if kind != "timestamp" and not (numbers is not None and _named_time(table.names[place])):
        return False
    moves = steps(parse_times(column_text(table, place)))
    forward, backward = (moves > 0).sum(), (moves < 0).sum()
    return bool(max(forward, backward) > (4 if kind == "timestamp" else 50) * min(forward, backward))


def _feature(
    table: Table, place: int, kind: str, numbers: Floats | None, asked: bool, timed: bool
) -> Column | str:
    """The column as a feature, or the reason to leave it out."""
    name = table.names[place]
    if not asked and column_key(name) in RESULT_COLUMNS:
        return "result of detect"
    if not asked and kind == "timestamp":
        return "timestamp"
    if numbers is not None:
        numbers = numbers[np.isfinite(numbers)]
        if not len(numbers):
            return "empty"
        return Column(name) if asked else _reason_against_numbers(name, numbers, timed) or Column(name)

    cells = column_text(table, place)
    boolean = set(category_text(cells.unique(), boolean=True).drop_nulls().head(3)) <= {"true", "false"}
    counts = category_text(cells, boolean).drop_nulls().rename("value").value_counts()
    counts = counts.sort(["count", "value"], descending=[True, False])
    present, singles = counts["count"].sum(), (counts["count"] == 1).sum()
    if not present:
        return "empty"
    if not asked and _LABEL.fullmatch(column_key(name)):
        return "looks like a label"
    if not asked and (
        singles > max(0.5 * present, 2) or singles > max(0.2 * present, 20) or len(counts) > 1_000
    ):
        return "id" if _ID.fullmatch(name) else "free text"
    check_category_count(name, len(counts))
    return Column(
        name, "boolean" if boolean else "categorical", tuple(counts["value"]), min(len(counts), _MOST_SLOTS)
    )


def _reason_against_numbers(name: str, numbers: Floats, timed: bool) -> str | None:
    key, moves = column_key(name), np.diff(numbers)
    if _LABEL.fullmatch(key) and len(np.unique(numbers)) <= 25 and (numbers % 1 == 0).all():
        return "looks like a label"
    if _ID.fullmatch(name) and len(np.unique(numbers)) > min(len(numbers) / 2, 100):
        return "id"
    if len(moves) < 2 or (moves < 0).mean() > 0.02 or (moves > 0).mean() < 0.3:
        return None
    # A table sorted by a real measure rises too, so rising alone does not make a counter.
    even = np.isclose(moves, np.median(moves), rtol=1e-3, atol=0).mean() > 0.9
    always = len(moves) >= 30 and (moves > 0).mean() > 0.98
    if _COUNTER.fullmatch(key) and (even or always) or always and (timed or (moves % 1 == 0).all()):
        return "counter"
    return "counter" if even and len(moves) >= 5 and np.median(moves) == 1 else None
