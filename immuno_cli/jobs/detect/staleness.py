"""For --stale-after: how long no row has come, by the wall clock."""

import time
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from immuno_cli.read_ahead import ReadAhead
from immuno_cli.reading.sources import is_regular_file

Item = TypeVar("Item")


class Silence:
    """Stands for the rows that have not come."""


def with_silences(items: Iterator[Item], seconds: float) -> Generator[Item | Silence, None, None]:
    """The items, and one silence for each wait that is longer than this."""
    with ReadAhead(items, most=1) as waiting:
        while True:
            if waiting.is_silent(seconds):
                yield Silence()
            if (item := next(waiting, None)) is None:
                return
            yield item


def quiet_seconds(paths: Sequence[str], last_arrival: float) -> float:
    """Rows that were read just now may have been written long ago, which their files' times show."""
    if all(map(is_regular_file, paths)):
        last_arrival = min(last_arrival, max(Path(path).stat().st_mtime for path in paths))
    return time.time() - last_arrival
