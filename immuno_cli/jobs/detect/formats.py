"""Judged rows as CSV, as JSON lines or as lines for a person to read."""

import io

import numpy as np
import polars as pl

from immuno_cli.columns.schema import RESULT_COLUMNS, Schema, column_key
from immuno_cli.columns.table import column_text, find_columns, time_place
from immuno_cli.jobs.detect.csv_rows import csv_cells, inert
from immuno_cli.judging.events import CAUSE_FIELDS
from immuno_cli.judging.phrases import plain
from immuno_cli.judging.results import Results
from immuno_cli.reading.blocks import Block
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.records import SPACES

_RED, _DIM, _PLAIN = "\x1b[1;31m", "\x1b[2m", "\x1b[0m"
_TIME_WIDTH, _LINE_WIDTH = 19, 7


class Formatter:
    def __init__(self, form: str, schema: Schema, only_anomalies: bool, colour: bool = False) -> None:
        self.form, self.schema, self.only_anomalies, self.colour = form, schema, only_anomalies, colour
        # The columns of the output: those of the first input.
        self.layout: Layout | None = None
        self._headed = False

    def continue_after(self, layout: Layout | None) -> None:
        """Go on below the header and the rows of an earlier run."""
        self.layout, self._headed = layout, True

    def header(self, layout: Layout) -> bytes:
        """What stands above the first row; nothing after the first call."""
        self.layout = self.layout or layout
        if self._headed:
            return b""
        self._headed = True
        if self.form == "table":
            timed = time_place(layout.names, self.schema) is not None
            first = "time".ljust(_TIME_WIDTH) if timed else "line".rjust(_LINE_WIDTH)
            return f"{first} {'score':>8} {'p':>7}  status   level   reason\n".encode()
        if self.form == "csv" and layout.header is not None:
            return (layout.delimiter.join([layout.header, *RESULT_COLUMNS]) + "\n").encode()
        return b""

    def lacks(self, layout: Layout) -> list[str]:
        """The columns for which the output has no place, as its header is written."""
        if self.form != "csv" or self.layout is None or self.layout.names == layout.names:
            return []
        written = set(map(column_key, self.layout.names))
        return [name for name in layout.names if column_key(name) not in written]

    def rows(self, results: Results[Block]) -> bytes:
        block, added = results.table, results.columns().with_columns(pl.col("anomaly_p").cast(pl.Float32))
        layout, out = self.layout or block.layout, io.BytesIO()
        shown = added["anomaly_status"] == "anomaly" if self.only_anomalies else pl.lit(True)
        if self.form == "jsonl":
            _objects(block, results, added, self.schema).filter(shown).write_ndjson(out)
        elif self.form == "table":
            lines = _lines(block, added, self.schema, self.colour).filter(shown)
            lines.write_csv(out, include_header=False, quote_style="never")
        else:
            empty = '""' if layout.delimiter == SPACES else ""
            csv_cells(block, added, layout).filter(shown).write_csv(
                out, include_header=False, quote_style="never", separator=layout.delimiter, null_value=empty
            )
        return out.getvalue()


def safe_csv(frame: pl.DataFrame) -> str:
    return frame.with_columns(inert(pl.col(pl.String))).write_csv()


def _objects(block: Block, results: Results[Block], added: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """The model's numeric columns as numbers, the others as text, the results, and the reason in parts."""
    places = find_columns(schema.names, block.names)
    numeric = {place: index for index, place in enumerate(places) if not schema.categorical[index]}
    cells = {
        name: pl.Series(results.values[:, numeric[place]]) if place in numeric else column_text(block, place)
        for place, name in enumerate(block.names)
        if name not in (*RESULT_COLUMNS, "anomaly_causes")
    }
    causes = results.findings.group_by("row").agg(anomaly_causes=pl.struct(*CAUSE_FIELDS))
    rows = pl.DataFrame({"row": np.arange(len(block))}).join(causes, "row", "left", maintain_order="left")
    return pl.DataFrame(cells).hstack(added).with_columns(rows["anomaly_causes"].fill_null([]))


def _lines(block: Block, added: pl.DataFrame, schema: Schema, colour: bool) -> pl.DataFrame:
    def text(column: pl.Expr) -> pl.Expr:
        return column.cast(pl.String).fill_null("")

    place, status = time_place(block.names, schema), pl.col("anomaly_status")
    if place is None:
        first = pl.Series(block.lines).cast(pl.String).str.pad_start(_LINE_WIDTH)
    else:
        first = plain(column_text(block, place)).str.pad_end(_TIME_WIDTH)
    line = pl.format(
        "{} {} {}  {} {} {}",
        first,
        text(pl.col("anomaly_score").cast(pl.Decimal(38, 2))).str.pad_start(8),
        text(pl.col("anomaly_p").round_sig_figs(2)).str.pad_start(7),
        status.str.pad_end(8),
        text(pl.col("anomaly_level")).str.pad_end(7),
        text(pl.col("anomaly_reason")),
    ).str.strip_chars_end()
    if colour:
        line = status.replace_strict({"normal": "", "anomaly": _RED}, default=_DIM) + line + _PLAIN
    return added.select(line)
