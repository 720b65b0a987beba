"""Where a table starts in its file, what separates its cells and what its columns are called."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from immuno_cli import limits
from immuno_cli.core.encoding import find_columns
from immuno_cli.core.numbers import NO_NUMBER
from immuno_cli.core.schema import Schema, column_key, numbered_names
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.files.records import SPACES, WORD
from immuno_cli.settings import Reading

HEAD_LINES = 100
_DELIMITERS = ",;\t|" + SPACES
_FIGURE = re.compile(r"[\s$€£(+−-]*[.,]?\d[\d\s.,:/'’TZ+)%€-]*([eE][+-]?\d+)?")
_FAILED_READING = re.compile(
    r"(?i)#.*|[+-]?inf(inity)?|.*(err|fault|fail|bad|invalid|offline|timeout|missing).*"
)


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: tuple[str, ...]
    # The header as written; None where there is none.
    header: str | None
    # Cells in the header, with the empty ones that trailing separators make.
    width: int
    # Lines above the first row of data.
    skip: int


@dataclass(frozen=True)
class _Record:
    cells: list[str]
    start: int
    end: int

    @property
    def figures(self) -> list[bool]:
        return [bool(_FIGURE.fullmatch(cell)) for cell in self.cells]


def find_layout(
    lines: list[str], final: bool, reading: Reading, schema: Schema | None, source: str
) -> Layout | None:
    """The layout, or None if these first lines cannot tell yet. It never depends on how many more there are.

    With a model's schema, the header and one row are enough, so a live pipe is judged from its first row.
    """
    final = final or len(lines) >= HEAD_LINES
    if schema is None and not final:
        return None
    lines = lines[:HEAD_LINES]
    if lines and "\0" in lines[0]:
        raise ImmunoError(
            f"{source} is a binary file, or text in another encoding; for UTF-16 give --encoding utf-16"
        )
    declared = re.fullmatch(r'(?i)"?sep=(.)"?\s*', lines[0]) if lines else None
    delimiters = reading.delimiter or (declared[1] if declared and declared[1].isascii() else _DELIMITERS)
    readings = {mark: _records(["", *lines[1:]] if declared else lines, mark, final) for mark in delimiters}
    if not any(readings.values()):
        return None
    if schema is None:
        delimiter, header = _infer(readings, reading.header, source)
    elif found := _match(readings, schema, reading.header, final, source):
        delimiter, header = found
    else:
        return None

    records = readings[delimiter]
    if header is None:
        first = next((record for record in records if any(record.figures)), records[0])
        return Layout(
            delimiter, _given_names(first.cells, schema, source), None, len(first.cells), first.start
        )
    below, names = [record for record in records if record.start >= header.end], _names(header.cells, source)
    if not below and not final:
        return None
    if (
        len(names) == 1
        and below
        and not reading.delimiter
        and re.fullmatch(r"-?[\d.]+,\d+\s*", lines[below[0].start])
    ):
        delimiter = ";"
    units = below and _is_units(below[0], _numeric_places(names, below, schema))
    text = "".join(lines[header.start : header.end]).rstrip("\r\n")
    return Layout(delimiter, names, text, len(header.cells), below[0].end if units else header.end)


def _records(lines: list[str], delimiter: str, final: bool) -> list[_Record]:
    if delimiter == SPACES:
        words = ([word.strip('"') for word in re.findall(WORD, line)] for line in lines)
        return [_Record(cells, index, index + 1) for index, cells in enumerate(words) if cells]
    csv.field_size_limit(2**31 - 1)
    reader, records, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [], 0
    for cells in reader:
        unfinished = (
            not final and reader.line_num == len(lines) and cells and cells[-1].endswith(("\r", "\n"))
        )
        if not unfinished and (len(cells) > 1 or "".join(cells).strip()):
            records.append(_Record([cell.strip() for cell in cells], start, reader.line_num))
        start = reader.line_num
    return records


def _match(
    readings: dict[str, list[_Record]], schema: Schema, has_header: bool | None, final: bool, source: str
) -> tuple[str, _Record | None] | None:
    """Find the first line that names all the model's columns."""
    wanted = {column_key(name) for name in schema.names}
    in_order = sorted(
        ((mark, record) for mark, records in readings.items() for record in records), key=lambda p: p[1].start
    )
    unnamed = has_header is False or (has_header is None and schema.nameless)
    data_lines: set[int] = set()
    for mark, record in in_order:
        if unnamed and (any(record.figures) or schema.categorical.all()):
            rivals = [pair for pair in in_order if pair[1].start == record.start]
            return max(
                rivals, key=lambda pair: (_known_names(pair[1].cells, schema) is not None, len(pair[1].cells))
            )[0], None
        if not unnamed and wanted <= {
            column_key(cell or f"column_{i + 1}") for i, cell in enumerate(record.cells)
        }:
            return mark, record
        if any(record.figures) and len(record.cells) >= len(wanted):
            data_lines.add(record.start)
    # Export details above a header hold figures too, so a few such lines prove nothing.
    if not final and len(data_lines) < 20:
        return None
    mark, header = _infer(readings, True if unnamed else None, source)
    if header is None:
        raise ImmunoError(
            f"{source} starts with data, not with the names {listing(schema.names)}; give --no-header"
        )
    find_columns(schema.names, _names(header.cells, source), source)
    return mark, header


def _infer(
    readings: dict[str, list[_Record]], has_header: bool | None, source: str
) -> tuple[str, _Record | None]:
    """Choose the separator that makes the most regular table with a header."""

    def merit(mark: str) -> tuple[float, ...]:
        body = _body(readings[mark])
        width, figures = len(body[0].cells), sum(sum(record.figures) for record in body)
        named = has_header is not False and _header(readings[mark]) is not None
        regular = width > 1 and 2 * len(body) >= len(readings[mark])
        return regular or figures > 0, named, regular, mark != SPACES, figures / len(body) / width, len(body)

    mark = max((mark for mark in readings if readings[mark]), key=merit)
    if has_header is False:
        return mark, None
    records = readings[mark]
    header = _header(records)
    if header is None:
        first = next((record for record in records if len(record.cells) > 1), _body(records)[0])
        if (
            has_header
            or not any(first.figures)
            or first.cells == [str(n) for n in range(len(first.cells))]
            and len(first.cells) > 2
        ):
            return mark, first
        if not all(figure or not cell for figure, cell in zip(first.figures, first.cells, strict=True)):
            raise ImmunoError(
                f"{source}, line {first.start + 1}: this may be names or data; give --header or --no-header"
            )
    return mark, header


def _body(records: list[_Record]) -> list[_Record]:
    """The records of the most common width. Later ones count for more, as titles come first."""
    widths = Counter(len(record.cells) for record in records[len(records) // 3 :] if any(record.cells))
    width = widths.most_common(1)[0][0] if widths else len(records[0].cells)
    return [record for record in records if len(record.cells) == width]


def _header(records: list[_Record]) -> _Record | None:
    """Of the lines above the data, the one with the most distinct names."""
    body = _body(records)
    width, numeric = len(body[0].cells), _mostly_figures(body)

    def is_data(record: _Record) -> bool:
        return len(record.cells) == width and any(record.figures[place] for place in numeric)

    data = [is_data(record) for record in records]
    first_data = next((index for index in range(len(records)) if all(data[index : index + 8])), len(records))
    candidates = [
        (index, record)
        for index, record in enumerate(records[:first_data])
        if not data[index] and abs(len(record.cells) - width) <= 1 and any(record.cells)
        if not (len(record.cells) == 1 < width) and not (index and data[0] and _is_gap_in_data(record))
    ]
    if not numeric:
        return next((record for _, record in candidates if all(record.cells)), records[0])

    def merit(pair: tuple[int, _Record]) -> tuple[int, bool, bool, int]:
        index, record = pair
        # A blank line parts a title from the header, but not the header from its units.
        after_blank = index > 0 and record.start > records[index - 1].end
        return len(set(record.cells) - {""}), not _is_gap_in_data(record), after_blank, -index

    return max(candidates, key=merit)[1] if candidates else None


def _is_gap_in_data(record: _Record) -> bool:
    return all(cell.lower() in NO_NUMBER or _FAILED_READING.fullmatch(cell) for cell in record.cells)


def _mostly_figures(records: list[_Record]) -> list[int]:
    columns = zip(*(record.figures for record in records[len(records) // 2 :]), strict=False)
    return [place for place, figures in enumerate(columns) if 2 * sum(figures) >= len(figures)]


def _numeric_places(names: tuple[str, ...], below: list[_Record], schema: Schema | None) -> list[int]:
    if schema is None:
        return _mostly_figures(_body(below))
    return find_columns([column.name for column in schema.columns if column.kind == "numeric"], names)


def _is_units(record: _Record, numeric: list[int]) -> bool:
    """Whether the line under the header holds units, rather than a row whose readings all failed."""
    cells = [record.cells[place] for place in numeric if place < len(record.cells)]
    words = [cell for cell in cells if cell.lower() not in NO_NUMBER]
    worded = bool(words) and not any(_FAILED_READING.fullmatch(word) for word in words)
    return (
        worded
        and len(cells) == len(numeric)
        and not any(record.figures)
        and not re.search(r"\d:\d\d", " ".join(record.cells))
    )


def _names(cells: list[str], source: str) -> tuple[str, ...]:
    _check_width(cells, source)
    count = max((place + 1 for place, cell in enumerate(cells) if cell), default=1)
    names = tuple(cell or numbered for cell, numbered in zip(cells, numbered_names(count), strict=False))
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise ImmunoError(f"{source}: duplicate column name {listing(twice)} in the header")
    return names


def _known_names(cells: list[str], schema: Schema) -> tuple[str, ...] | None:
    return schema.names_for_width(len(cells)) or schema.names_for_width(len(cells) - (cells[-1] == ""))


def _given_names(cells: list[str], schema: Schema | None, source: str) -> tuple[str, ...]:
    _check_width(cells, source)
    names = numbered_names(len(cells)) if schema is None else _known_names(cells, schema)
    if names is None:
        raise ImmunoError(
            f"{source} has {len(cells)} columns; without a header they must be {listing(schema.header if schema else [])}"
        )
    return names


def _check_width(cells: list[str], source: str) -> None:
    if len(cells) > limits.COLUMNS:
        raise ImmunoError(f"{source} has {len(cells):,} columns; the limit is {limits.COLUMNS:,}")
