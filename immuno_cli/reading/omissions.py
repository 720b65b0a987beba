"""How many of its last cells a row may leave off. Without evidence of that habit, a short row is torn."""

import re
from collections.abc import Sequence
from itertools import takewhile

from immuno_cli.columns.schema import Schema, column_key
from immuno_cli.reading.head import Row
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.records import SPACES

_REMARKS = re.compile(r"(?i)(comment|remark|note|event|message|flag)s?")


def omitted_in(rows: Sequence[Row], layout: Layout) -> int:
    """By what a tenth of these first rows do, and at least two."""
    widths = sorted(len(row.cells) for row in rows if any(row.readings) and len(row.cells) > 1)
    if len(widths) < 2:
        return 0
    lacking = layout.names[widths[max(len(widths) // 10, 1)] :]
    # Between aligned columns any cell may be the one that lacks.
    return len(lacking) if layout.delimiter != SPACES or all(map(_REMARKS.fullmatch, lacking)) else 0


def omitted_by_model(first: Row | None, layout: Layout, schema: Schema) -> int:
    """By what training saw, or what the first row does with columns that the model can do without."""
    habit = set(map(column_key, schema.habits.omitted))
    needed = [column.name for column in schema.columns if not column.mostly_missing]
    needed_keys = {column_key(name) for name in (*needed, schema.time_column, schema.date_column) if name}
    last_keys = [column_key(name) for name in layout.names[:0:-1]]
    habitual = len(list(takewhile(habit.__contains__, last_keys)))
    spare = len(list(takewhile(lambda key: key in habit or key not in needed_keys, last_keys)))
    shown = first and layout.delimiter != SPACES and 0 < len(layout.names) - len(first.cells) <= spare
    return spare if shown else habitual
