"""Judged rows as CSV: each row's own text, then the results."""

import numpy as np
import polars as pl

from immuno_cli.columns.schema import column_key
from immuno_cli.columns.table import column_text, find_columns
from immuno_cli.errors import ImmunoError
from immuno_cli.reading.blocks import Block
from immuno_cli.reading.dialect import Layout
from immuno_cli.reading.records import SPACES


def csv_cells(block: Block, added: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Columns to be written without further quoting, in an output that has this layout."""
    text = _own_text(block) if _same_columns(block.layout, layout) else _rearranged(block, layout)
    reasons = added["anomaly_reason"]
    # Most rows have no reason, and need not be searched.
    if len(rows := reasons.is_not_null().arg_true()):
        safe = reasons.gather(rows).to_frame().select(_quoted(inert(pl.first()), layout.delimiter))
        reasons = reasons.clone().scatter(rows, safe.to_series())
    return pl.DataFrame([text.alias("text"), *added.get_columns()[:-1], reasons])


def inert(cell: pl.Expr) -> pl.Expr:
    """A spreadsheet would run a cell that starts like a formula."""
    return cell.str.replace(r"^([=+\-@\t\r])", "'${1}")


def _quoted(cell: pl.Expr, delimiter: str) -> pl.Expr:
    special = cell.str.contains_any([delimiter, '"', "\n", "\r"])
    quoted = '"' + cell.str.replace_all('"', '""', literal=True) + '"'
    return pl.when(special).then(quoted).otherwise(cell).name.keep()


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
    return trimmed.zip_with(pl.Series((lacking < 0) & ~block.ragged), block.records + padding)


def _rearranged(block: Block, layout: Layout) -> pl.Series:
    """A later file's rows in the first file's column order and separator."""
    if set(map(column_key, block.names)) != set(map(column_key, layout.names)):
        raise ImmunoError(
            f"{block.source} has other columns than the rows before it; use --format jsonl, or -o FOLDER/"
        )
    places = find_columns(layout.names, block.names)
    cells = pl.DataFrame({str(place): column_text(block, place) for place in places})
    quoted = cells.select(_quoted(pl.all().fill_null(""), layout.delimiter))
    joined = quoted.select(pl.concat_str(pl.all(), separator=layout.delimiter)).to_series()
    return joined + layout.delimiter * (layout.width - len(layout.names))
