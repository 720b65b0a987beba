"""Tables and progress bars: Rich on a terminal, and plain text elsewhere."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from immuno_cli.errors import printable


def show_table(rows: Sequence[Sequence[str]], header: Sequence[str] = (), left: int = 2) -> None:
    """The first `left` columns are text, and the others figures."""
    rows = [[printable(cell) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        lines = [[title.replace("\n", " ") for title in header], *rows] if header else rows
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            cells = (
                cell.ljust(width) if i < left else cell.rjust(width)
                for i, (cell, width) in enumerate(zip(line, widths, strict=True))
            )
            print("  ".join(cells).rstrip())
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(
        box=box.SIMPLE_HEAD if header else box.ROUNDED,
        show_header=bool(header),
        show_edge=not header,
        collapse_padding=bool(header),
        pad_edge=not header,
    )
    for index in range(len(rows[0])):
        title = Text(header[index] if header else "")
        table.add_column(
            title,
            justify="left" if index < left else "right",
            style="cyan" if index == 0 else None,
            overflow="fold",
        )
    for row in rows:
        table.add_row(*map(Text, row))
    Console().print(table)


def show_json(content: Any) -> None:
    print(json.dumps(content, indent=2, allow_nan=False))


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}" if share == 0 or share >= 0.001 else f"{100 * share:.2g}%"


def total_size(paths: Sequence[str]) -> int | None:
    """Bytes of text in these files, where their sizes tell."""
    plain = all(
        Path(path).is_file() and Path(path).suffix not in (".gz", ".parquet", ".xlsx") for path in paths
    )
    return sum(Path(path).stat().st_size for path in paths) if plain else None


@contextmanager
def progress(task: str, total: int | None = None, wanted: bool = True) -> Iterator[Callable[[int], None]]:
    """A function that moves the bar on."""
    if not wanted or not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        handle = bar.add_task(task, total=total)
        yield lambda amount: bar.advance(handle, amount)
