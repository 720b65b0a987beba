"""Judged rows as CSV: each row's own text, then the results."""

import numpy as np
import polars as pl

from immuno_cli.columns.schema import ALL_RESULT_COLUMNS, KIND_COLUMN, RESULT_COLUMNS, column_key
from immuno_cli.columns.table import column_text, find_columns
from immuno_cli.reading.blocks import Block
from immuno_cli.reading.head import split_head
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.records import SPACES, as_record, quoted, quoted_cells

# Enough for a first row, whose cells may hold line breaks.
_TOP_LINES = 50


def without_results(layout: Layout) -> Layout:
    """That of an output, in which new results take the place of those of an earlier run."""
    names = tuple(name for name in layout.names if column_key(name) not in ALL_RESULT_COLUMNS)
    if names in (layout.names, ()):
        return layout
    return Layout(layout.delimiter, names, as_record(names, layout.delimiter), len(names), layout.skip)


def csv_cells(block: Block, added: pl.DataFrame, layout: Layout, decimal_comma: bool) -> pl.DataFrame:
    """Columns to be written without further quoting, in an output that has this layout."""
    text = _own_text(block) if _same_columns(block.layout, layout) else _rearranged(block, layout)
    if broken := np.flatnonzero(block.broken).tolist():
        text = text.clone().scatter(
            broken, [_fitted(block.own_cells(row), block.layout, layout) for row in broken]
        )
    if decimal_comma:
        figures = pl.col("anomaly_score", "anomaly_p").cast(pl.String).str.replace(".", ",", literal=True)
        added = added.with_columns(quoted_cells(figures, layout.delimiter))
    texts = (added[name] for name in ("anomaly_reason", KIND_COLUMN) if name in added.columns)
    added = added.with_columns(_safe(cells, layout.delimiter) for cells in texts)
    return pl.DataFrame([text.alias("text"), *added.get_columns()])


def has_kinds(top: bytes, layout: Layout) -> bool:
    """Whether the output that starts with these bytes has the sixth result column."""
    text = top.decode(errors="replace")
    if layout.header is not None:
        return f"{RESULT_COLUMNS[-1]}{layout.delimiter}{KIND_COLUMN}\n" in text
    rows = split_head(text.splitlines(keepends=True)[:_TOP_LINES], layout.delimiter, final=True)
    return bool(rows) and len(rows[0].cells) > layout.width + len(RESULT_COLUMNS)


def _safe(cells: pl.Series, delimiter: str) -> pl.Series:
    """Cells that hold users' text. Most are empty, and need not be searched."""
    if not len(rows := cells.is_not_null().arg_true()):
        return cells
    safe = cells.gather(rows).to_frame().select(quoted_cells(inert(pl.first()), delimiter))
    return cells.clone().scatter(rows, safe.to_series())


def inert(cell: pl.Expr) -> pl.Expr:
    """A spreadsheet would run a cell that starts like a formula."""
    return cell.str.replace(r"^([=+\-@\t\r])", "'${1}")


def _same_columns(one: Layout, other: Layout) -> bool:
    same_names = list(map(column_key, one.names)) == list(map(column_key, other.names))
    return same_names and (one.delimiter, one.width) == (other.delimiter, other.width)


def _own_text(block: Block) -> pl.Series:
    """Each row's text, with a separator more or less at its end where the results would not line up."""
    delimiter, width = block.layout.delimiter, block.layout.width
    lacking = width - block.cell_counts
    if not lacking.any():
        return block.records
    empty_cell = ' ""' if delimiter == SPACES else delimiter
    padding = pl.Series([empty_cell * count for count in range(width + 1)]).gather(np.maximum(lacking, 0))
    trimmed = block.records.str.strip_chars_end(" ").str.strip_suffix(delimiter)
    return trimmed.zip_with(pl.Series(lacking < 0), block.records + padding)


def _fitted(cells: list[str], own: Layout, layout: Layout) -> str:
    """A broken row with the output's count of cells. The last holds all that is too much."""
    last = len(layout.names) - 1
    cells = [*cells[:last], own.delimiter.join(cells[last:])]
    cells += [""] * (layout.width - len(cells))
    empty = '""' if layout.delimiter == SPACES else ""
    return layout.delimiter.join(quoted(cell, layout.delimiter) or empty for cell in cells)


def _rearranged(block: Block, layout: Layout) -> pl.Series:
    """Rows in the output's columns and separator. A column that they lack is empty."""
    present = set(map(column_key, block.names))
    names = [name for name in layout.names if column_key(name) in present]
    places = find_columns(names, block.names)
    cells = pl.DataFrame({str(index): column_text(block, place) for index, place in enumerate(places)})
    texts = dict(
        zip(names, cells.select(quoted_cells(pl.all().fill_null(""), layout.delimiter)), strict=True)
    )
    row = pl.concat_str([texts.get(name, pl.lit("")) for name in layout.names], separator=layout.delimiter)
    return pl.select(row).to_series() + layout.delimiter * (layout.width - len(layout.names))
