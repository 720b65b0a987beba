"""The files that rotation makes of a log: their names, their order and their content."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from stat import S_ISREG

from immuno_cli.reading.position import EDGE_BYTES, Position
from immuno_cli.reading.sources import read_bytes
from immuno_cli.settings import Reading

_PACKED = r"\.(?:gz|bz2|xz|zst|lz4|zip|Z)"
_DATE = r"[-_.]\d{4}[-_.]?\d\d[-_.:T\d]*"


@dataclass(frozen=True)
class LogFile:
    path: Path
    inode: int
    size: int
    # In nanoseconds.
    modified: int
    reading: Reading

    @classmethod
    def at(cls, path: Path, reading: Reading) -> "LogFile | None":
        """None if there is no regular file."""
        with suppress(FileNotFoundError):
            if S_ISREG((status := path.stat()).st_mode):
                return cls(path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns, reading)
        return None

    @property
    def stamp(self) -> tuple[int, ...]:
        """Stays the same under a new name, and changes with the content."""
        return self.inode, self.size, self.modified

    @property
    def packed(self) -> bool:
        return bool(re.fullmatch(_PACKED, self.path.suffix))

    def read(self, start: int = 0) -> Iterator[bytes]:
        return read_bytes(str(self.path), self.reading, start)

    def position_at(self, offset: int) -> Position:
        size = min(offset, EDGE_BYTES)
        return Position(offset, head=self._span(0, size), tail=self._span(offset - size, size))

    def end(self) -> Position:
        position = Position()
        for piece in self.read():
            position.advance(piece)
        return position

    def _span(self, start: int, size: int) -> bytes:
        span = b""
        # Bookmarks of format 1 count a line end that a finished file lacks.
        for piece in chain(self.read(start), [b"\n"]):
            span += piece
            if len(span) >= size:
                break
        return span[:size]


def list_files(folders: Iterable[Path], reading: Reading) -> list[LogFile]:
    """Without links, what cannot be looked at, and archives that are still being packed."""
    files = []
    for folder in set(folders):
        with suppress(OSError):
            paths = set(folder.iterdir())
            for path in paths:
                file = None if path.is_symlink() else LogFile.at(path, reading)
                if file and not (file.packed and path.with_suffix("") in paths):
                    files.append(file)
    return sorted(files, key=lambda file: _age_order(file.path))


def is_rotation_of(log: Path, path: Path) -> bool:
    """For log.csv: log.csv.1, log.csv-20250131, log.1.csv or log-2025-01-31.csv, packed or not."""
    name, stem, suffix = map(re.escape, (log.name, log.stem, log.suffix))
    mark = rf"(?:\.\d+|{_DATE})"
    pattern = rf"(?:{name}(?:{mark}|\.old)(?:\.log|{suffix})?|{stem}{mark}{suffix})(?:{_PACKED})?"
    return bool(re.fullmatch(pattern, path.name))


def lies_between(first: Path, path: Path, last: Path) -> bool:
    """Whether the three are named alike but for their numbers, and those rise: day1, day2, day3."""
    forms = {re.sub(rf"\d+|{_PACKED}$", "", each.name) for each in (first, path, last)}
    return len(forms) == 1 and _numbers(first) < _numbers(path) < _numbers(last)


def _age_order(path: Path) -> tuple[int, list[int], str]:
    """The oldest first: rotation counts upward as files age, and dates sort as they are."""
    counted = re.search(r"\.(0|[1-9]\d{0,2})(?:\.[a-zA-Z]\w*)*$", path.name)
    dotted_date = re.search(r"\d{4}(\.\d\d){2}", path.name)
    return -int(counted[1]) if counted and not dotted_date else 0, _numbers(path), str(path)


def _numbers(path: Path) -> list[int]:
    return list(map(int, re.findall(r"\d+", re.sub(f"{_PACKED}$", "", path.name))))
