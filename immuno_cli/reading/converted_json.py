"""Format-1 states mark a place in JSON lines by the CSV that release 0.1 made of them."""

import io
from itertools import islice

import polars as pl

from immuno_cli.columns.decimals import DecimalMark
from immuno_cli.columns.frames import plain_columns
from immuno_cli.reading.json_lines import layout_of
from immuno_cli.reading.log_files import LogFile
from immuno_cli.reading.position import Position


def position_after_converted(file: LogFile, offset: int, line: int, fingerprint: str) -> Position | None:
    """The same place in the file itself, if it is JSON lines whose CSV begins with what was read."""
    if not next(file.read(), b"").lstrip().startswith(b"{"):
        return None
    lines = io.BytesIO(b"".join(file.read())).readlines()
    # Two lines less: the header, and the line that was to come next.
    filled = list(islice((number for number, text in enumerate(lines) if text.strip()), max(line - 2, 0)))
    try:
        objects = b"".join(lines[number] for number in filled)
        table = plain_columns(pl.scan_ndjson(objects, infer_schema_length=None)).collect()
    except pl.exceptions.PolarsError:
        return None
    text = table.write_csv(null_value="" if table.width > 1 else "NA").encode()[:offset]
    (converted := Position()).advance(text)
    if converted.fingerprint() != fingerprint:
        return None
    # Cells may hold line ends, so rows are counted anew.
    count = filled[len(pl.read_csv(text, infer_schema=False)) - 1] + 1
    position = Position(line=count + 1, layout=layout_of(table.columns), decimal=DecimalMark("."))
    position.advance(b"".join(lines[:count]))
    return position
