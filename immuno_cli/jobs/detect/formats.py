"""Judged rows as CSV, as JSON lines, as frames for Parquet or as lines for a person to read."""

import io
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl

from immuno_cli.columns.groups import groups_of
from immuno_cli.columns.schema import ALL_RESULT_COLUMNS, KIND_COLUMN, RESULT_COLUMNS, Schema, column_key
from immuno_cli.columns.table import column_text, find_columns, time_place, time_text
from immuno_cli.jobs.detect.csv_rows import csv_cells, has_kinds, inert, without_results
from immuno_cli.judging.events import CAUSE_FIELDS
from immuno_cli.judging.phrases import plain
from immuno_cli.judging.results import Results
from immuno_cli.model.kinds import UNKNOWN
from immuno_cli.model.model import Model
from immuno_cli.numeric.arrays import Floats
from immuno_cli.reading.blocks import Block
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.records import SPACES

_RED, _DIM, _PLAIN = "\x1b[1;31m", "\x1b[2m", "\x1b[0m"
_TIME_WIDTH, _LINE_WIDTH, _GROUP_WIDTH = 19, 7, 16
_RESULT_TYPES = pl.Schema(
    dict.fromkeys(ALL_RESULT_COLUMNS, pl.String) | dict.fromkeys(RESULT_COLUMNS[:2], pl.Float32)
)


class Formatter:
    def __init__(self, form: str, model: Model, only_anomalies: bool, colour: bool = False) -> None:
        self.form, self.schema, self.only_anomalies, self.colour = form, model.schema, only_anomalies, colour
        self._kinds = model.kinds
        self._kind_width = min(max(map(len, (*model.kinds, UNKNOWN))), _GROUP_WIDTH) if model.kinds else 0
        # The start of a CSV output that an earlier run began, perhaps with another count of result columns.
        self._top = b""
        self._writes_kinds: bool | None = None
        # The columns of the output: those of the first input.
        self.layout: Layout | None = None
        self._headed = False
        # That of the first input to show one.
        self._decimal: str | None = None

    def continue_after(self, layout: Layout | None, top: bytes) -> None:
        """Go on below the header and the rows of an earlier run, which start with `top`."""
        self.layout, self._headed, self._top = layout, True, top

    def header(self, layout: Layout) -> bytes:
        """What stands above the first row; nothing after the first call."""
        self.layout = self.layout or without_results(layout)
        if self._headed:
            return b""
        self._headed = True
        if self.form == "table":
            timed = time_place(layout.names, self.schema) is not None
            first = "time".ljust(_TIME_WIDTH) if timed else "line".rjust(_LINE_WIDTH)
            first += f" {'group':<{_GROUP_WIDTH}}" if self.schema.group_by else ""
            kind = "kind".ljust(self._kind_width + 1) if self._kinds else ""
            return f"{first} {'score':>8} {'p':>7}  status   level   {kind}reason\n".encode()
        names = (*RESULT_COLUMNS, KIND_COLUMN) if self._kinds else RESULT_COLUMNS
        if self.form == "parquet":
            values = np.zeros((0, len(self.schema.names)))
            cells = _typed_cells(layout.names, values, lambda place: pl.Series(dtype=pl.String), self.schema)
            return _arrow(cells.hstack(_RESULT_TYPES.to_frame().select(names)))
        if self.form == "csv" and self.layout.header is not None:
            return (layout.delimiter.join([self.layout.header, *names]) + "\n").encode()
        return b""

    def lacks(self, layout: Layout) -> list[str]:
        """The columns for which the output has no place, as its header is written."""
        if self.form != "csv":
            return []
        kind = [KIND_COLUMN] if self._kinds and not self._has_kinds(layout) else []
        if self.layout is None or self.layout.names == layout.names:
            return kind
        written = {*map(column_key, self.layout.names), *ALL_RESULT_COLUMNS}
        return [name for name in layout.names if column_key(name) not in written] + kind

    def _has_kinds(self, layout: Layout) -> bool:
        if self._writes_kinds is None:
            own = self.layout or without_results(layout)
            self._writes_kinds = has_kinds(self._top, own) if self._top else bool(self._kinds)
        return self._writes_kinds

    def rows(self, results: Results[Block]) -> bytes:
        frame = self.frame(results)
        return self.written(frame[results.alarms] if self.only_anomalies else frame)

    def frame(self, results: Results[Block]) -> pl.DataFrame:
        """One line for each row, ready to be `written`. The header comes first."""
        block, added = results.table, results.columns().with_columns(pl.col("anomaly_p").cast(pl.Float32))
        if self.form in ("jsonl", "parquet"):
            cells = _typed_cells(
                block.names, results.values, partial(column_text, block), self.schema
            ).hstack(added)
            return cells if self.form == "parquet" else cells.with_columns(_causes(results))
        if self.form == "table":
            return _lines(block, added, self.schema, self.colour, self._kind_width)
        if not self._has_kinds(block.layout):
            added = added.select(RESULT_COLUMNS)
        elif not self._kinds:
            added = added.with_columns(pl.lit(None, pl.String).alias(KIND_COLUMN))
        self._decimal = self._decimal or block.decimal.mark
        return csv_cells(block, added, self.layout or block.layout, self._decimal == ",")

    def written(self, frame: pl.DataFrame) -> bytes:
        assert self.layout
        out, delimiter = io.BytesIO(), self.layout.delimiter
        if self.form == "parquet":
            return _arrow(frame)
        if self.form == "jsonl":
            frame.write_ndjson(out)
        else:
            empty = '""' if delimiter == SPACES else ""
            frame.write_csv(
                out, include_header=False, quote_style="never", separator=delimiter, null_value=empty
            )
        return out.getvalue()


def safe_csv(frame: pl.DataFrame) -> str:
    return frame.with_columns(inert(pl.col(pl.String))).write_csv()


def _typed_cells(
    names: Sequence[str], values: Floats, text: Callable[[int], pl.Series], schema: Schema
) -> pl.DataFrame:
    """The model's numeric columns as numbers, and the others as text. Earlier results are left out."""
    places = find_columns(schema.names, names)
    numeric = {place: index for index, place in enumerate(places) if schema.columns[index].is_number}
    return pl.DataFrame(
        {
            name: pl.Series(values[:, numeric[place]], nan_to_null=True) if place in numeric else text(place)
            for place, name in enumerate(names)
            if column_key(name) not in ALL_RESULT_COLUMNS
        }
    )


def _causes(results: Results[Block]) -> pl.Series:
    """Each row's reason in parts."""
    causes = results.findings.group_by("row").agg(anomaly_causes=pl.struct(*CAUSE_FIELDS))
    rows = pl.DataFrame({"row": np.arange(len(results.table))})
    return rows.join(causes, "row", "left", maintain_order="left")["anomaly_causes"].fill_null([])


def _arrow(frame: pl.DataFrame) -> bytes:
    return frame.write_ipc_stream(None).getvalue()


def _lines(block: Block, added: pl.DataFrame, schema: Schema, colour: bool, kind_width: int) -> pl.DataFrame:
    def text(column: pl.Expr) -> pl.Expr:
        return column.cast(pl.String).fill_null("")

    times, status = time_text(block, schema), pl.col("anomaly_status")
    if times is None:
        first = pl.Series(block.lines).cast(pl.String).str.pad_start(_LINE_WIDTH)
    else:
        first = plain(times).str.pad_end(_TIME_WIDTH)
    if schema.group_by:
        groups = groups_of(block, schema.group_by)
        first += " " + plain(pl.Series([*groups.names, ""]).gather(groups.codes)).str.pad_end(_GROUP_WIDTH)
    reason = text(pl.col("anomaly_reason"))
    if kind_width:
        reason = pl.lit(plain(added[KIND_COLUMN]).str.pad_end(kind_width)) + " " + reason
    line = pl.format(
        "{} {} {}  {} {} {}",
        first,
        text(pl.col("anomaly_score").cast(pl.Decimal(38, 2))).str.pad_start(8),
        text(pl.col("anomaly_p").round_sig_figs(2)).str.pad_start(7),
        status.str.pad_end(8),
        text(pl.col("anomaly_level")).str.pad_end(7),
        reason,
    ).str.strip_chars_end()
    if colour:
        line = status.replace_strict({"normal": "", "anomaly": _RED}, default=_DIM) + line + _PLAIN
    return added.select(line)
