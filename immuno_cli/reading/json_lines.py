"""JSON lines as records of CSV, one line at a time. Each key is a column from the line that first has it."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import polars as pl

from immuno_cli import limits
from immuno_cli.columns.schema import column_key
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.records import as_record

NOT_AN_OBJECT = "line cannot be read as a JSON object"
_BLOCK_CELLS = 500_000
_MOST_ALIKE_KEYS = 200
# Values that are the same in CSV, but for a text's quotes.
_PLAIN_VALUE = r'(?:-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null|"[^",\\]*")'
# Numbers keep their text, so a cell never depends on other lines.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)


def is_json_lines(lines: Sequence[str]) -> bool:
    """By the first line, or by the second if the first is torn."""
    first, second, *_ = [*filter(str.strip, lines), "", ""]
    return bool(re.match(r'\s*\{\s*"', first) or re.fullmatch(r'\{\s*".*\}\s*', second))


def first_keys(lines: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Those of the first object that has any."""
    return next((list(cells) for line in lines if (cells := _cells(line, wanted))), [])


def layout_of(keys: Iterable[str], wanted: Sequence[str] = ()) -> Layout:
    """The wanted columns are always there, as a key may be left out where its value is missing."""
    names = list(keys)
    present = set(map(column_key, names))
    names += [name for name in wanted if column_key(name) not in present]
    return Layout(",", tuple(names), as_record(names, ","), len(names), skip=0, json=True)


def convert(
    lines: pl.Series, layout: Layout, wanted: Sequence[str], keys_only: bool = False
) -> tuple[pl.Series, Layout]:
    """A record for each line, or null if it is no object. Stops before a new key, with the wider layout."""
    if keys := _keys_of_all(lines, layout.names):
        cuts = {f"{key}null": "," for key in keys[1:]} | dict.fromkeys(keys[1:], ",")
        cuts = {f"{keys[0]}null": "", keys[0]: "", '"': ""} | cuts
        return lines if keys_only else lines.str.replace_many(cuts, leftmost=True).str.strip_suffix(
            "}"
        ), layout
    names, known = layout.names, set(layout.names)
    records: list[str | None] = []
    for line in lines:
        cells = _cells(line, wanted)
        if cells is not None and tuple(cells) != names:
            cells = _as_spelled_in(names, cells) if cells.keys() - known else cells
            if new := [key for key in cells if key not in known][: max(limits.COLUMNS - len(names), 0)]:
                return pl.Series(records, dtype=pl.String), layout_of([*names, *new])
            cells = {name: cells.get(name, "") for name in names}
        records.append(None if cells is None else _record(cells.values()))
        if len(records) * len(names) > _BLOCK_CELLS:
            break
    return pl.Series(records, dtype=pl.String), layout


def _keys_of_all(lines: pl.Series, names: Sequence[str]) -> list[str]:
    """What stands before each value, if each line has just these keys, in order and with plain values.

    Cutting that out is many times faster than decoding.
    """
    if lines.is_empty() or len(names) > _MOST_ALIKE_KEYS or any("," in name for name in names):
        return []
    space = " " if '": ' in lines[0] else ""
    keys = [
        f"{f',{space}' if place else '{'}{json.dumps(name, ensure_ascii=False)}:{space}"
        for place, name in enumerate(names)
    ]
    pattern = "".join(pl.escape_regex(key) + _PLAIN_VALUE for key in keys)
    return keys if lines.str.contains(rf"^{pattern}\}}$").all() else []


def _record(cells: Collection[str]) -> str:
    record = ",".join(cells)
    plain = record.count(",") == len(cells) - 1 and '"' not in record and record.isprintable()
    return record if plain else as_record(cells, ",")


def _as_spelled_in(names: Sequence[str], cells: dict[str, str]) -> dict[str, str]:
    unfilled = {column_key(name): name for name in names if name not in cells}
    return {key if key in names else unfilled.get(column_key(key), key): cell for key, cell in cells.items()}


def _cells(line: str, wanted: Sequence[str]) -> dict[str, str] | None:
    try:
        found = _DECODER.decode(line)
        if not isinstance(found, dict):
            return None
        if set(map(type, found.values())) != {str}:
            found = _flattened(found, wanted)
    except (ValueError, RecursionError):
        return None
    # An escape may spell half a character, which no output can hold.
    return {_whole(key): _whole(cell) for key, cell in found.items()} if "\\u" in line else found


def _flattened(found: dict[str, Any], wanted: Sequence[str], prefix: str = "") -> dict[str, str]:
    """Nested objects become columns such as cpu.user. Lists have no form in CSV."""
    cells = {}
    for key, value in found.items():
        name = prefix + key
        if isinstance(value, str):
            cells[name] = value
        elif value is None:
            cells[name] = ""
        elif isinstance(value, bool) or name in wanted:
            cells[name] = json.dumps(value)
        elif isinstance(value, dict):
            cells |= _flattened(value, wanted, f"{name}.")
    return cells


def _whole(text: str) -> str:
    return text.encode(errors="replace").decode()
