"""Where a table starts in its file, what separates its cells and what its columns are called."""

import re
from collections import Counter
from dataclasses import replace

from immuno_cli import limits
from immuno_cli.columns.schema import Schema, column_key, numbered_names
from immuno_cli.columns.table import find_columns, time_place
from immuno_cli.columns.units import UNIT
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.reading.head import Row, split_head
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.lines import NOT_TEXT, UNDECODED
from immuno_cli.reading.names import filled_names, fitted, with_groups
from immuno_cli.reading.omissions import omitted_by_model, omitted_in
from immuno_cli.reading.preamble import COMMENT, end_of_preamble, repeatable, rows_from
from immuno_cli.reading.records import SPACES, as_record
from immuno_cli.reading.sniffing import guess_delimiter, guess_header, numeric_places
from immuno_cli.settings import Reading

DELIMITERS = ",;\t|" + SPACES
# After this many lines that start with a figure, no header is going to come.
_PATIENCE = 10


def find_layout(
    lines: list[str], final: bool, reading: Reading, schema: Schema | None, source: str
) -> Layout | None:
    """The layout, or None if these first lines cannot tell. `final` says that no more will be offered.

    With a model's schema, the header and one row are enough, so a live pipe is judged from its first row.
    """
    if not lines or (schema is None and not final):
        return None
    if "\0" in lines[0]:
        raise ImmunoError(
            f"{source} is a binary file, or text in another encoding; for UTF-16 give --encoding utf-16"
        )
    delimiters = reading.delimiter or DELIMITERS
    if declared := re.fullmatch(r'(?i)"?sep=([\t -~])"?\s*', lines[0]):
        lines, delimiters = ["\n", *lines[1:]], reading.delimiter or declared[1]
    rows_by_delimiter = {delimiter: split_head(lines, delimiter, final) for delimiter in delimiters}
    if not any(rows_by_delimiter.values()):
        return None

    if schema is None:
        delimiter = guess_delimiter(rows_by_delimiter, reading.header)
        header = guess_header(rows_by_delimiter[delimiter], delimiter, reading.header, source)
    elif found := _find_model_columns(rows_by_delimiter, schema, reading.header, final, source):
        delimiter, header = found
    else:
        return None

    rows = rows_by_delimiter[delimiter]
    if header is None:
        layout = _layout_without_header(rows, delimiter, schema, source)
        return replace(layout, preamble=repeatable(lines[: layout.skip], layout))
    if reading.header is None:
        _refuse_data_above(header, rows, source)
    if (surplus := _surplus(header, lines, delimiter)) is None and not final:
        return None
    layout = _header_layout(header, surplus or 0, lines, delimiter, source)
    below = [row for row in rows if row.start >= header.end]
    layout = replace(layout, numeric=_numeric_places(layout.names, below, schema))
    time = time_place(layout.names, schema) if schema else rows[-1].time_place
    skip, first = end_of_preamble(lines, layout, time)
    if not first and not final:
        return None
    # In a lone column, 1,5 is one number.
    lone = len(layout.names) == 1 and len(delimiters) > 1
    if lone and first and re.fullmatch(rf"-?[\d.]+,\d+ ?({UNIT})?", delimiter.join(first.cells)):
        delimiter = ";"
    layout = replace(
        layout,
        delimiter=delimiter,
        skip=skip,
        starts_with_figure=bool(first and first.figures[0]),
        omissible=omitted_by_model(first, layout, schema) if schema else omitted_in(below, layout),
    )
    return replace(layout, preamble=repeatable(lines[:skip], layout))


def _surplus(header: Row, lines: list[str], delimiter: str) -> int | None:
    """How many cells the header has that name no column of their own. None until a row shows it."""
    width = len(header.cells)
    if len(fitted(header, width, delimiter).cells) == width:
        return 0
    for number, row in rows_from(lines, header.end, delimiter):
        if not re.match(COMMENT, lines[number]) and not row.describes(tuple(range(len(row.cells)))):
            return width - len(fitted(header, width - len(row.cells), delimiter).cells)
    return None


def _header_layout(header: Row, surplus: int, lines: list[str], delimiter: str, source: str) -> Layout:
    """All that the header alone tells."""
    written, named = lines[header.start : header.end], fitted(header, surplus, delimiter)
    text = "".join(written).rstrip("\r\n")
    if named.cells != split_head(written, delimiter, final=True)[0].cells:
        text = as_record(named.cells, delimiter)
    return Layout(
        delimiter, _header_names(named, source), text, len(named.cells), header.end, surplus=surplus
    )


def _find_model_columns(
    rows_by_delimiter: dict[str, list[Row]], schema: Schema, has_header: bool | None, final: bool, source: str
) -> tuple[str, Row | None] | None:
    """The separator and the header, from the first line that names the model's columns or is its data."""
    by_position = has_header is False or (has_header is None and schema.nameless)
    wanted = {column_key(name) for name in schema.names}
    by_line: dict[int, dict[str, Row]] = {}
    for delimiter, rows in rows_by_delimiter.items():
        for above, row in zip([None, *rows], rows, strict=False):
            by_line.setdefault(row.start, {})[delimiter] = row if by_position else with_groups(row, above)

    data_lines = 0
    for _, splits in sorted(by_line.items()):
        for delimiter, row in splits.items():
            names = row.cells if by_position else filled_names(row)
            if has_header is not False and wanted <= set(map(column_key, names)):
                return delimiter, row
        if by_position and (schema.categorical.all() or any(any(row.readings) for row in splits.values())):
            return max(splits, key=lambda delimiter: _fit(splits[delimiter], schema)), None
        data_lines += any(row.figures[0] for row in splits.values())
        if data_lines == _PATIENCE:
            break
    if not final and data_lines < _PATIENCE:
        return None

    # The columns are not there. Guess what the user took for the header, to say what it lacks.
    delimiter = guess_delimiter(rows_by_delimiter, None)
    if header := guess_header(rows_by_delimiter[delimiter], delimiter, has_header, source):
        find_columns(schema.names, _header_names(header, source), source)
    raise ImmunoError(
        f"{source} starts with data, not with the names {listing(schema.names)}; give --no-header"
    )


def _refuse_data_above(header: Row, rows: list[Row], source: str) -> None:
    for row in rows:
        if row.start < header.start and len(row.cells) == len(header.cells) > 1 and all(row.figures):
            raise ImmunoError(
                f"{source}, line {row.start + 1}: numbers above the header in line {header.start + 1}; "
                "give --header to skip them, or --no-header if they are data"
            )


def _fit(row: Row, schema: Schema) -> tuple[bool, bool, int]:
    """How well a line without names splits into the model's columns."""
    figures = sum(row.readings) >= (~schema.categorical).sum()
    return _names_by_position(row, schema) is not None, figures, len(row.cells)


def _layout_without_header(rows: list[Row], delimiter: str, schema: Schema | None, source: str) -> Layout:
    first = next((row for row in rows if any(row.readings)), rows[0])
    # Rows as wide as the data are data, even if no reading in them is a number.
    start = next(row.start for row in rows if len(row.cells) == len(first.cells))
    _check_width(len(first.cells), source)
    names: tuple[str, ...] | None = numbered_names(len(first.cells))
    if schema is not None:
        names = _names_by_position(first, schema)
    if names is None:
        expected = listing(schema.header if schema else ())
        raise ImmunoError(
            f"{source} has {len(first.cells)} columns; without a header they must be {expected}"
        )
    numeric = _numeric_places(names, rows, schema)
    return Layout(delimiter, names, None, len(first.cells), start, first.figures[0], numeric)


def _names_by_position(row: Row, schema: Schema) -> tuple[str, ...] | None:
    width, trailing_separator = len(row.cells), row.cells[-1] == ""
    return schema.names_for_width(width) or schema.names_for_width(width - trailing_separator)


def _header_names(header: Row, source: str) -> tuple[str, ...]:
    _check_width(len(header.cells) - (header.cells[-1] == ""), source)
    names = filled_names(header)
    if UNDECODED in "".join(names):
        raise ImmunoError(f"{source}, line {header.start + 1}: {NOT_TEXT}")
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise ImmunoError(f"{source}: duplicate column name {listing(twice)} in the header")
    return names


def _numeric_places(names: tuple[str, ...], rows: list[Row], schema: Schema | None) -> tuple[int, ...]:
    if schema is None:
        return tuple(place for place in numeric_places(rows) if place < len(names)) if rows else ()
    return tuple(find_columns([column.name for column in schema.columns if column.kind == "numeric"], names))


def _check_width(count: int, source: str) -> None:
    if count > limits.COLUMNS:
        raise ImmunoError(f"{source} has more columns than the limit of {limits.COLUMNS:,}")
