"""From a table as it was read to the one that is learned, with its schema."""

from dataclasses import replace

from immuno_cli.columns.infer import choose_schema
from immuno_cli.columns.long_tables import find_pivot, widen_whole
from immuno_cli.columns.pivot import wide_names
from immuno_cli.columns.schema import Schema, column_key
from immuno_cli.columns.table import Table
from immuno_cli.errors import ImmunoError
from immuno_cli.numeric.arrays import Mask
from immuno_cli.settings import Settings


def shape(
    table: Table, breaks: Mask | None, group_by: tuple[str, ...], settings: Settings
) -> tuple[Table, Mask | None, Schema]:
    if not settings.pivot:
        return table, breaks, choose_schema(table, settings, group_by)
    pivot = find_pivot(table, settings, group_by)
    labels = (settings.label_column, settings.normal_label) if settings.label_column else None
    wide = widen_whole(table, pivot, labels)
    if wide.flaws is not None:
        row = int(wide.flaws.is_not_null().arg_true()[0])
        raise ImmunoError(f"{wide.place(row)}: {wide.flaws[row]}")
    ignored = tuple(name for name in settings.ignore if column_key(name) not in map(column_key, table.names))
    schema = choose_schema(
        wide, replace(settings, ignore=ignored, time_column=wide_names(pivot)[0]), group_by
    )
    return wide, None, replace(schema, pivot=pivot)
