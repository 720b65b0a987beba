"""The separator and the header of a table that nothing is known about."""

from collections import Counter

from immuno_cli.errors import ImmunoError
from immuno_cli.reading.head import Row, is_failed_reading
from immuno_cli.reading.records import SPACES

# Export details above a header hold figures too, so the data starts with a run of this many rows.
_DATA_RUN = 8


def guess_delimiter(rows_by_delimiter: dict[str, list[Row]], has_header: bool | None) -> str:
    """The separator that makes the best table. Each point of merit only breaks ties in those before it."""

    def merit(delimiter: str) -> tuple[float, ...]:
        rows = rows_by_delimiter[delimiter]
        body = _body(rows)
        width = len(body[0].cells)
        figure_share = sum(sum(row.figures) for row in body) / len(body) / width
        regular = width > 1 and 2 * len(body) >= len(rows)
        header = None if has_header is False else _names_above_data(rows)
        named = header is not None and _reads_as_names(header)
        return regular or figure_share > 0, named, regular, delimiter != SPACES, figure_share, len(body)

    return max((delimiter for delimiter, rows in rows_by_delimiter.items() if rows), key=merit)


def guess_header(rows: list[Row], has_header: bool | None, source: str) -> Row | None:
    if has_header is False:
        return None
    if header := _names_above_data(rows):
        return header
    first = next((row for row in rows if len(row.cells) > 1), _body(rows)[0])
    below = [row for row in rows if row.start > first.start and len(row.cells) == len(first.cells)]
    if has_header or not any(first.figures) or _numbers_the_columns(first, below):
        return first
    words = [(place, cell) for place, cell in enumerate(first.cells) if cell and not first.figures[place]]
    # A word above numbers is a name, and one that comes again further down is a category.
    numeric = set(numeric_places(rows))
    if any(place in numeric and not is_failed_reading(word) for place, word in words):
        return first
    words = [(place, word) for place, word in words if place not in numeric]
    if all(any(row.cells[place] == word for row in below) for place, word in words):
        return None
    raise ImmunoError(
        f"{source}, line {first.start + 1}: this may be names or data; give --header or --no-header"
    )


def numeric_places(rows: list[Row]) -> list[int]:
    """The columns that mostly hold figures."""
    body = _body(rows)
    columns = zip(*(row.figures for row in body[len(body) // 2 :]), strict=True)
    return [place for place, figures in enumerate(columns) if 2 * sum(figures) >= len(figures)]


def _body(rows: list[Row]) -> list[Row]:
    """The rows of the most common width. The first third has no say, as titles come first."""
    widths = Counter(len(row.cells) for row in rows[len(rows) // 3 :] if any(row.cells))
    width = widths.most_common(1)[0][0] if widths else len(rows[0].cells)
    return [row for row in rows if len(row.cells) == width]


def _names_above_data(rows: list[Row]) -> Row | None:
    """Of the rows of words above the data, the one with the most distinct names."""
    width, numeric = len(_body(rows)[0].cells), numeric_places(rows)
    is_data = [len(row.cells) == width and any(row.figures[place] for place in numeric) for row in rows]
    data_start = next((i for i in range(len(rows)) if all(is_data[i : i + _DATA_RUN])), len(rows))

    def may_be_header(index: int) -> bool:
        row = rows[index]
        if is_data[index] or not any(row.cells):
            return False
        if any(is_data[:index]) and (any(row.figures) or row.all_failed):
            return False
        # A trailing separator may be in the header alone, or in the data alone.
        return len(row.cells) == width or (len(row.cells) > 1 and abs(len(row.cells) - width) == 1)

    def merit(index: int) -> tuple[int, ...]:
        row = rows[index]
        names = {cell for cell, figure in zip(row.cells, row.figures, strict=True) if cell and not figure}
        fits = len(row.cells) == width or not row.cells[-1]
        # A blank line parts a title from the header, but not the header from its units.
        after_blank = index > 0 and row.start > rows[index - 1].end
        return min(len(names), width), fits, not row.all_failed, after_blank

    candidates = list(filter(may_be_header, range(data_start)))
    if not numeric:
        # Among words alone nothing tells names from data, so the first full row has them.
        return next((rows[index] for index in candidates if all(rows[index].cells)), rows[0])
    return rows[max(candidates, key=merit)] if candidates else None


def _reads_as_names(header: Row) -> bool:
    """A wrong separator cuts numbers such as 1,5 in two, or leaves the names in one piece."""
    one_piece = len(header.cells) == 1 and "," in header.cells[0]
    return not one_piece and not any(cell[:1].isdigit() for cell in header.cells)


def _numbers_the_columns(first: Row, below: list[Row]) -> bool:
    """pandas names columns 0, 1, 2. Above fractions, such a row is no data."""
    names = first.cells if first.cells[0] else first.cells[1:]
    counting = len(names) > 2 and names == [str(number) for number in range(len(names))]
    return counting and any("." in cell for row in below for cell in row.cells)
