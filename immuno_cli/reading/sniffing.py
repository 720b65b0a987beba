"""The separator and the header of a table that nothing is known about."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from immuno_cli.errors import ImmunoError
from immuno_cli.reading.head import Row, is_failed_reading
from immuno_cli.reading.names import fitted, has_duplicates, with_groups
from immuno_cli.reading.records import SPACES

# Export details above a header hold figures too, so the data starts with a run of this many rows.
_DATA_RUN = 8
# Unlike A or min, these are never names.
_SURE_UNIT = re.compile(r"[\[(].*|°.*|%")


def guess_delimiter(rows_by_delimiter: dict[str, list[Row]], has_header: bool | None) -> str:
    """The separator that makes the best table. Each point of merit only breaks ties in those before it."""

    def merit(delimiter: str) -> tuple[float, ...]:
        rows = rows_by_delimiter[delimiter]
        body = _body(rows)
        width = len(body[0].cells)
        figure_share = sum(sum(row.readings) for row in body) / len(body) / width
        # The space in 288 W separates nothing.
        quantities = _mostly(body, lambda row: row.readings[0] > row.figures[0], 0.5)
        regular = (width > 1 or quantities) and 2 * len(body) >= len(rows)
        header = None if has_header is False else _names_above_data(rows, delimiter)
        named = header is not None and _reads_as_names(header)
        return regular or figure_share > 0, named, regular, delimiter != SPACES, figure_share, len(body)

    return max((delimiter for delimiter, rows in rows_by_delimiter.items() if rows), key=merit)


def guess_header(rows: list[Row], delimiter: str, has_header: bool | None, source: str) -> Row | None:
    if has_header is False:
        return None
    if header := _names_above_data(rows, delimiter):
        return _told_apart(header, rows)
    first = next((row for row in rows if len(row.cells) > 1), _body(rows)[0])
    below = [row for row in rows if row.start > first.start and len(row.cells) == len(first.cells)]
    if has_header or not any(first.readings) or _numbers_the_columns(first, below):
        return first
    words = [(place, cell) for place, cell in enumerate(first.cells) if cell and not first.readings[place]]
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
    """The columns that mostly hold numbers or times."""
    body = _body(rows)
    columns = zip(*(row.readings for row in body[len(body) // 2 :]), strict=True)
    return [place for place, figures in enumerate(columns) if 2 * sum(figures) >= len(figures)]


def _body(rows: list[Row]) -> list[Row]:
    """The rows of the most common width. The first third has no say, as titles come first."""
    widths = Counter(len(row.cells) for row in rows[len(rows) // 3 :] if any(row.cells))
    width = widths.most_common(1)[0][0] if widths else len(rows[0].cells)
    return [row for row in rows if len(row.cells) == width]


def _told_apart(header: Row, rows: list[Row]) -> Row:
    """Names that come twice may be those of groups, with the columns' own below; or the other way round."""
    place = rows.index(header)
    for above, row in pairwise(rows[max(place - 1, 0) : place + 2] if has_duplicates(header) else ()):
        if (grouped := with_groups(row, above)) != row and not any(row.figures):
            return grouped
    return header


def _mostly(rows: list[Row], holds: Callable[[Row], bool], share: float) -> bool:
    """Whether this is true of more than a share of the later rows, among which a header may come again."""
    later = rows[len(rows) // 2 :]
    return sum(map(holds, later)) > share * len(later)


def _data_rows(rows: list[Row]) -> list[bool]:
    """Which rows are like most."""
    body, numeric = _body(rows), numeric_places(rows)
    # Names such as 5m stand out only above plain numbers.
    with_units = _mostly(body, lambda row: row.readings != row.figures, 0.2)
    words_first = _mostly(body, lambda row: row.starts_with_word, 0.2)

    def is_data(row: Row) -> bool:
        if (row.is_stamped and len(numeric) > 1) or (row.starts_with_word and not words_first):
            return False
        # Rows may leave off their last cells, and a figure at the start tells those from export details.
        if len(row.cells) != len(body[0].cells):
            return 0 in numeric and row.figures[0] and sum(row.readings) > 1
        return any((row.readings if with_units else row.figures)[place] for place in numeric)

    return list(map(is_data, rows))


def _names_above_data(rows: list[Row], delimiter: str) -> Row | None:
    """Of the rows of words above the data, the one with the most distinct names."""
    body, is_data = _body(rows), _data_rows(rows)
    width = len(body[0].cells)
    # An empty first column has room for a comment's mark, which is no name.
    margin = int(width > 1 and _mostly(body, lambda row: not row.cells[0], 0.8))
    data_start = next((i for i in range(len(rows)) if all(is_data[i : i + _DATA_RUN])), len(rows))
    above = {
        index: fitted(row, len(row.cells) - width, delimiter)
        for index, row in enumerate(rows[:data_start])
        if any(row.cells) and not is_data[index]
        if not (any(is_data[:index]) and (any(row.figures) or row.all_failed))
    }

    def merit(index: int) -> tuple[int, ...]:
        row = above[index]
        if index and not all(rows[index - 1].cells[1:]):
            row = with_groups(row, rows[index - 1])
        cells = list(zip(row.cells, row.figures, strict=True))[margin:]
        names = {cell for cell, figure in cells if cell and not figure and not cell.endswith("--")}
        # Export details may be as wide as the header, but end above it.
        last = not any(any(above[later].figures) for later in above if later > index)
        fits = len(row.cells) == width or not row.cells[-1]
        plain = not rows[index].cells[0].startswith("#")
        # A blank line parts a title from the header, but not the header from its units.
        after_blank = index > 0 and row.start > rows[index - 1].end
        count = min(len(names), width - margin)
        return count, last, not _is_units(row), fits, plain, not row.all_failed, after_blank

    # A trailing separator may be in the header alone, or in the data alone.
    candidates = [i for i, row in above.items() if abs(len(row.cells) - width) <= (len(row.cells) > 1)]
    if not numeric_places(rows):
        # Among words alone nothing tells names from data, so the first full row has them.
        return next((rows[index] for index in candidates if all(rows[index].cells)), rows[0])
    if delimiter != SPACES and width > 1:
        # Where rows leave off cells, the header is wider, and no other lies below it.
        lowest = max((index for index in candidates if not _is_units(above[index])), default=-1)
        wider = (i for i, row in above.items() if len(row.cells) > width and not any(row.figures))
        candidates += [index for index in wider if index > lowest]
    return rows[max(sorted(candidates), key=merit)] if candidates else None


def _is_units(row: Row) -> bool:
    long_cells = [cell for cell in row.cells if len(cell) > 4]
    return any(map(_SURE_UNIT.fullmatch, row.cells)) and all(map(_SURE_UNIT.fullmatch, long_cells))


def _reads_as_names(header: Row) -> bool:
    """A wrong separator cuts numbers such as 1,5 in two, or leaves the names in one piece."""
    one_piece = len(header.cells) == 1 and "," in header.cells[0]
    cells = zip(header.cells, header.figures, header.readings, strict=True)
    cut = any(cell[:1].isdigit() and figure == reading for cell, figure, reading in cells)
    return not one_piece and (header.is_stamped or not cut)


def _numbers_the_columns(first: Row, below: list[Row]) -> bool:
    """pandas names columns 0, 1, 2. Above fractions, such a row is no data."""
    names = first.cells if first.cells[0] else first.cells[1:]
    counting = len(names) > 2 and names == [str(number) for number in range(len(names))]
    return counting and any("." in cell for row in below for cell in row.cells)
