"""The columns' names, where a header's cells are not simply those."""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise

from immuno_cli.columns.schema import numbered_names
from immuno_cli.reading.head import Row
from immuno_cli.reading.records import SPACES


def filled_names(row: Row) -> tuple[str, ...]:
    """Empty names become column_N, but for those that trailing separators make."""
    count = max((place + 1 for place, cell in enumerate(row.cells) if cell), default=1)
    return tuple(cell or numbered for cell, numbered in zip(row.cells, numbered_names(count), strict=False))


def fitted(header: Row, surplus: int, delimiter: str) -> Row:
    """The header with a name for each cell of the rows, if it has up to `surplus` cells more than they."""
    cells = ["time", *header.cells[1:]] if header.is_stamped else header.cells
    # The mark of a comment, as in "# a b" and "#fields a b". In CSV, # names the row numbers.
    if surplus > 0 and delimiter.isspace() and re.fullmatch(r"#\w*:?|%", cells[0]) and len(cells) > 1:
        cells, surplus = cells[1:], surplus - 1
    # In aligned rows a date and its time of day are one cell.
    for place, pair in enumerate(pairwise(cells) if surplus > 0 and delimiter == SPACES else ()):
        if re.fullmatch(r"(?i)#?date time", " ".join(pair)):
            return replace(header, cells=[*cells[:place], " ".join(pair), *cells[place + 2 :]])
    return header if cells == header.cells else replace(header, cells=cells)


def has_duplicates(row: Row) -> bool:
    names = list(filter(None, row.cells))
    return len(set(names)) < len(names)


def with_groups(header: Row, above: Row | None) -> Row:
    """A name that comes twice gets that of its group, which the line above gives where the group starts."""
    if above is None or above.end != header.start or not has_duplicates(header) or any(above.figures):
        return header
    groups = [""]
    for start in (above.cells + [""] * len(header.cells))[: len(header.cells)]:
        groups.append(start or groups[-1])
    counts = Counter(filter(None, header.cells))
    cells = [
        f"{group} {cell}".strip() if counts[cell] > 1 else cell
        for group, cell in zip(groups[1:], header.cells, strict=True)
    ]
    grouped = replace(header, cells=cells)
    return header if has_duplicates(grouped) else grouped
