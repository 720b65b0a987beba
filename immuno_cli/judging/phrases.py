"""Causes and unread cells, put into words."""

from collections.abc import Sequence
from dataclasses import fields
from functools import cache

import numpy as np
import polars as pl

from immuno_cli.columns.encode import are_missing
from immuno_cli.columns.table import Table, find_columns, no_texts
from immuno_cli.errors import printable
from immuno_cli.judging.causes import NO_RATE, PLAIN_RATE, Cause, Causes
from immuno_cli.model.model import Model
from immuno_cli.model.rates import UNITS
from immuno_cli.model.relations import NO_CONTEXT
from immuno_cli.model.shifts import LENGTHS
from immuno_cli.numeric.arrays import Floats, Ints

_MOST_UNREAD = 5
_LONGEST_TEXT = 40
_RATES = {NO_RATE: "", PLAIN_RATE: " rate"} | {seconds: f"/{unit}" for seconds, unit in UNITS.items()}
FINDING = pl.Schema(
    {
        "row": pl.Int64,
        "column": pl.String,
        "problem": pl.String,
        "observed": pl.Float64,
        "expected": pl.Float64,
        "text": pl.String,
        "phrase": pl.String,
    }
)
NO_FINDINGS = FINDING.to_frame()


def findings_of(model: Model, table: Table, values: Floats, causes: Sequence[Causes]) -> pl.DataFrame:
    """One line for each column that a reason names: first the causes, then the cells that were not read."""
    findings = NO_FINDINGS
    if causes:
        parts = (np.concatenate([getattr(part, item.name) for part in causes]) for item in fields(Causes))
        findings = _of_causes(model, table, Causes(*parts))
    if not np.isnan(values).any():
        return findings
    named = findings.filter(problem="absent")
    return findings.vstack(
        _of_unread(model, table, values).join(named, ["row", "column"], "anti", maintain_order="left")
    )


def _of_causes(model: Model, table: Table, causes: Causes) -> pl.DataFrame:
    """One line for each cause. `causes.rows` count from the table's first row."""
    schema, columns = model.schema, causes.columns
    categorical = schema.categorical[columns]
    no_advice = (causes.expected == causes.observed) | ~np.isfinite(causes.expected)
    figures = {
        "row": causes.rows,
        "form": 2 * causes.kinds + categorical,
        "observed": np.where(categorical, np.nan, causes.observed),
        "expected": np.where(categorical | no_advice, np.nan, causes.expected),
        "detail": causes.detail,
        "window": causes.windows,
    }
    own, within = np.flatnonzero(categorical), np.flatnonzero(causes.contexts != NO_CONTEXT)
    text, contexts = no_texts(len(columns)).alias("text"), no_texts(len(columns)).alias("context")
    if len(own):
        text.scatter(own, _shown(model, table, causes.rows[own], columns[own]))
    if len(within):
        cells = _shown(model, table, causes.rows[within], causes.contexts[within])
        contexts.scatter(
            within, "for " + _shown_names(model).gather(causes.contexts[within]) + "=" + cells + ", "
        )
    names = _shown_names(model).gather(columns).alias("name")
    frame = pl.DataFrame(
        [
            *(pl.Series(name, values, nan_to_null=True) for name, values in figures.items()),
            pl.Series("column", schema.names).gather(columns),
            pl.Series("problem", [cause.name.lower() for cause in Cause]).gather(causes.kinds),
            pl.Series("unit", ["s" * bool(column.span) for column in schema.columns]).gather(columns),
            names + pl.Series(causes.units).replace_strict(_RATES) if causes.units.any() else names,
            text,
            contexts,
        ]
    )
    return frame.select(_findings(tuple(np.flatnonzero(np.bincount(figures["form"])).tolist())))


@cache
def _findings(forms: tuple[int, ...]) -> list[pl.Expr]:
    """Building these takes longer than a block's phrases do."""
    phrases = [
        pl.when(pl.col("form") == form).then(_phrase(Cause(form // 2), bool(form % 2))) for form in forms
    ]
    return [*map(pl.col, FINDING.names()[:-1]), pl.coalesce(phrases).alias("phrase")]


def _phrase(kind: Cause, categorical: bool) -> pl.Expr:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.String).str.strip_suffix(".0")

    name, about = pl.col("name"), pl.col("expected").cast(pl.String) + pl.col("unit")
    if kind is Cause.ABSENT:
        return pl.format("{} missing for {} rows", name, number("detail"))
    if categorical:
        what = "unseen value" if kind is Cause.NOVEL else "unusual with the other values"
        return pl.format("{}={} ({})", name, pl.col("text"), pl.lit(what))
    observed = (number("observed") + pl.col("unit")).fill_null("missing")
    if kind is Cause.JUMP:
        before = pl.format("expected about {}, the reading before: ", about).fill_null("")
        return pl.format("{}={} ({}sudden change)", name, observed, before)
    reached = pl.format("reached {} in the last {} rows", number("detail"), "window")
    note = {
        Cause.VALUE: pl.lit(None, pl.String),
        Cause.NOVEL: pl.lit("constant in training"),
        Cause.STUCK: pl.format("stuck for {} rows", number("detail")),
        Cause.SHIFT: pl.format(f"averaged {{}} in the last {LENGTHS[0]} rows", number("detail")),
        Cause.WINDOW: pl.when(pl.col("detail").ne_missing(pl.col("observed"))).then(reached),
    }[kind]
    advice = pl.format("{}expected about {}", pl.col("context").fill_null(""), about)
    plainly = pl.lit(
        "unusual over the last rows" if kind is Cause.WINDOW else "unusual with the other values"
    )
    return pl.format("{}={} ({})", name, observed, pl.coalesce(advice + "; " + note, advice, note, plainly))


def _of_unread(model: Model, table: Table, values: Floats) -> pl.DataFrame:
    """One line for each of a row's first few missing or unreadable cells."""
    rows, columns = np.nonzero(np.isnan(values))
    # An empty cell is no news where most are.
    if len(seldom := np.flatnonzero(model.schema.mostly_missing[columns])):
        text = _shown(model, table, rows[seldom], columns[seldom])
        usual = seldom[are_missing(text, columns[seldom], model.schema)]
        # A row with no value at all still needs its reason.
        usual = usual[~np.asarray(np.isnan(values).all(axis=1))[rows[usual]]]
        rows, columns = np.delete(rows, usual), np.delete(columns, usual)
    rank = np.arange(len(rows)) - rows.searchsorted(rows)
    rows, columns, rank = (part[rank <= _MOST_UNREAD] for part in (rows, columns, rank))
    text = _shown(model, table, rows, columns)
    frame = pl.DataFrame(
        {
            "row": rows,
            "column": pl.Series(model.schema.names).gather(columns),
            "name": _shown_names(model).gather(columns),
            "text": text,
            "missing": are_missing(text, columns, model.schema),
            "more": rank == _MOST_UNREAD,
        }
    )
    phrase = (
        pl.when("missing")
        .then(pl.format("{} missing", "name"))
        .otherwise(pl.format("{} unreadable ({})", "name", "text"))
    )
    return (
        frame.with_columns(
            phrase=pl.when("more").then(pl.lit("and more cells")).otherwise(phrase),
            problem=pl.when("missing").then(pl.lit("missing")).otherwise(pl.lit("unreadable")),
            observed=None,
            expected=None,
        )
        .select(FINDING.names())
        .cast(FINDING)
    )


def _shown_names(model: Model) -> pl.Series:
    titles = [column.title for column in model.schema.columns]
    return pl.Series(titles if "".join(titles).isprintable() else list(map(printable, titles)))


def _shown(model: Model, table: Table, rows: Ints, columns: Ints) -> pl.Series:
    places = np.array(find_columns(model.schema.names, table.names))
    return plain(table.cells(rows, places[columns]))


def plain(cells: pl.Series) -> pl.Series:
    """Cells' own text, cut short and without control characters."""
    text = cells.fill_null("").str.strip_chars().str.slice(0, _LONGEST_TEXT)
    return text.str.replace_all(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]", "\ufffd")
