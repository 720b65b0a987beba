"""Judged rows as CSV, as JSON lines or as lines for a person to read."""

import io

import numpy as np
import polars as pl

from immuno_cli.core.encoding import column_text, find_columns, time_place
from immuno_cli.core.judging import Results
from immuno_cli.core.reasons import plain
from immuno_cli.core.schema import RESULT_COLUMNS, Schema, column_key
from immuno_cli.errors import ImmunoError
from immuno_cli.files.blocks import Block
from immuno_cli.files.layout import Layout
from immuno_cli.files.records import SPACES

_RED, _DIM, _PLAIN = "\x1b[1;31m", "\x1b[2m", "\x1b[0m"


class Formatter:
    def __init__(self, form: str, schema: Schema, only_anomalies: bool, colour: bool = False) -> None:
        self.form, self.schema, self.only_anomalies, self.colour = form, schema, only_anomalies, colour
        # The columns of the output: those of the first input.
        self.layout: Layout | None = None
        self.headed = False

    def header(self, layout: Layout) -> bytes:
        """What stands above the first row; nothing after the first call."""
        self.layout = self.layout or layout
        if self.headed:
            return b""
        self.headed = True
        if self.form == "table":
            first = "time".ljust(19) if time_place(layout.names, self.schema) is not None else "line".rjust(7)
            return f"{first} {'score':>8} {'p':>7}  status   level   reason\n".encode()
        if self.form == "csv" and layout.header is not None:
            return (layout.delimiter.join([layout.header, *RESULT_COLUMNS]) + "\n").encode()
        return b""

    def rows(self, block: Block, results: Results) -> bytes:
        added = results.columns().with_columns(pl.col("anomaly_p").cast(pl.Float32))
        if block.ragged.any():
            counts = pl.Series(block.cell_counts).cast(pl.String)
            reason = "row has " + counts + f" cells, not {len(block.names)}"
            added = added.with_columns(
                anomaly_reason=reason.zip_with(pl.Series(block.ragged), added["anomaly_reason"])
            )
        shown = pl.col("anomaly_status") == "anomaly" if self.only_anomalies else pl.lit(True)
        out = io.BytesIO()
        if self.form == "jsonl":
            self._objects(block, results, added).filter(shown).write_ndjson(out)
        elif self.form == "table":
            self._lines(block, added).filter(shown).select("line").write_csv(
                out, include_header=False, quote_style="never"
            )
        else:
            delimiter = (self.layout or block.layout).delimiter
            self._records(block, added, delimiter).filter(shown).write_csv(
                out,
                include_header=False,
                quote_style="never",
                separator=delimiter,
                null_value='""' * (delimiter == SPACES),
            )
        return out.getvalue()

    def _records(self, block: Block, added: pl.DataFrame, delimiter: str) -> pl.DataFrame:
        reason = _inert(pl.col("anomaly_reason"))
        return added.select(
            pl.lit(self._input_text(block)).alias("text"), *RESULT_COLUMNS[:-1], _quoted(reason, delimiter)
        )

    def _input_text(self, block: Block) -> pl.Series:
        """Each row's own text, with as many cells as the header so that the results line up."""
        layout = self.layout or block.layout
        if (layout.delimiter, list(map(column_key, layout.names))) != (
            block.layout.delimiter,
            list(map(column_key, block.names)),
        ):
            return _rearranged(block, layout)
        lacking = layout.width - block.cell_counts
        if not lacking.any() or layout.delimiter == SPACES:
            return block.records
        padding = pl.Series([layout.delimiter * count for count in range(layout.width + 1)]).gather(
            np.maximum(lacking, 0)
        )
        trimmed = block.records.str.strip_chars_end(" ").str.strip_suffix(layout.delimiter)
        return trimmed.zip_with(pl.Series((lacking < 0) & ~block.ragged), block.records + padding)

    def _objects(self, block: Block, results: Results, added: pl.DataFrame) -> pl.DataFrame:
        places = find_columns(self.schema.names, block.names)
        numeric = {place: index for index, place in enumerate(places) if not self.schema.categorical[index]}
        cells = {
            name: pl.Series(results.values[:, numeric[place]])
            if place in numeric
            else column_text(block, place)
            for place, name in enumerate(block.names)
            if name not in (*RESULT_COLUMNS, "anomaly_causes")
        }
        findings = results.findings.filter(~pl.Series(block.ragged).gather(results.findings["row"]))
        causes = findings.group_by("row").agg(
            anomaly_causes=pl.struct("column", "problem", "observed", "expected", "text")
        )
        rows = pl.DataFrame({"row": np.arange(len(block))}).join(causes, "row", "left", maintain_order="left")
        return pl.DataFrame(cells).hstack(added).with_columns(rows["anomaly_causes"].fill_null([]))

    def _lines(self, block: Block, added: pl.DataFrame) -> pl.DataFrame:
        def text(column: pl.Expr) -> pl.Expr:
            return column.cast(pl.String).fill_null("")

        place = time_place(block.names, self.schema)
        first = (
            pl.Series(block.lines).cast(pl.String).str.pad_start(7)
            if place is None
            else plain(column_text(block, place)).str.pad_end(19)
        )
        status = pl.col("anomaly_status")
        line = pl.format(
            "{} {} {}  {} {} {}",
            first,
            text(pl.col("anomaly_score").round(2)).str.pad_start(8),
            text(pl.col("anomaly_p").round_sig_figs(2)).str.pad_start(7),
            status.str.pad_end(8),
            text(pl.col("anomaly_level")).str.pad_end(7),
            text(pl.col("anomaly_reason")),
        ).str.strip_chars_end()
        if self.colour:
            line = status.replace_strict({"normal": "", "anomaly": _RED}, default=_DIM) + line + _PLAIN
        return added.with_columns(line=line)


def safe_csv(frame: pl.DataFrame) -> str:
    return frame.with_columns(_inert(pl.col(pl.String))).write_csv()


def _inert(cell: pl.Expr) -> pl.Expr:
    """A spreadsheet would run a cell that starts like a formula."""
    return cell.str.replace(r"^([=+\-@\t\r])", "'${1}")


def _quoted(cell: pl.Expr, delimiter: str) -> pl.Expr:
    special = cell.str.contains_any([delimiter, '"', "\n", "\r"])
    return (
        pl.when(special)
        .then('"' + cell.str.replace_all('"', '""', literal=True) + '"')
        .otherwise(cell)
        .name.keep()
    )


def _rearranged(block: Block, layout: Layout) -> pl.Series:
    """A later file's rows in the first file's column order and separator."""
    if set(map(column_key, block.names)) != set(map(column_key, layout.names)):
        raise ImmunoError(
            f"{block.source} has other columns than the rows before it; use --format jsonl, or -o FOLDER/"
        )
    cells = pl.DataFrame(
        {str(place): column_text(block, place) for place in find_columns(layout.names, block.names)}
    )
    joined = cells.select(_quoted(pl.all().fill_null(""), layout.delimiter)).select(
        pl.concat_str(pl.all(), separator=layout.delimiter)
    )
    return joined.to_series() + layout.delimiter * (layout.width - len(layout.names))
