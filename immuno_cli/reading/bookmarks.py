"""How far each file has been read, so that the next run takes its new rows only."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from immuno_cli.columns.decimals import DecimalMark
from immuno_cli.errors import ImmunoError
from immuno_cli.reading.blocks import Block
from immuno_cli.reading.dialect import Layout
from immuno_cli.reading.reader import EDGE_BYTES, Position, TableReader
from immuno_cli.reading.sources import read_bytes
from immuno_cli.stored import stored

# Beyond this many, the bookmarks of files that have moved or gone are dropped.
_MOST_OLD_MARKS = 100


@stored("bookmark")
@dataclass(frozen=True)
class Bookmark:
    path: str
    inode: int
    fingerprint: str
    offset: int
    line: int
    layout: Layout | None
    decimal: DecimalMark
    # 0, or the number of the run that is waiting for the next line to be finished.
    waits: int = 0

    def is_named_like(self, file: Path) -> bool:
        """Whether the file has this one's name, or one that rotation gives: log.csv.1, log.csv-2025.gz."""
        return str(file).startswith(self.path)

    def position_in(self, file: Path, encoding: str) -> Position | None:
        """Where to go on in the file, if it begins with what was read."""
        size = min(self.offset, EDGE_BYTES)
        head, tail = (_read_span(file, encoding, start, size) for start in (0, self.offset - size))
        position = Position(
            offset=self.offset,
            line=self.line,
            layout=self.layout,
            decimal=replace(self.decimal),
            head=head,
            tail=tail,
        )
        return position if position.fingerprint() == self.fingerprint else None


class Bookmarks:
    def __init__(
        self,
        marks: Sequence[Bookmark],
        encoding: str,
        open_reader: Callable[[str, Position | None], TableReader],
    ) -> None:
        # The newest comes first.
        self.marks = list(marks)
        self._encoding, self._open_reader = encoding, open_reader

    def new_blocks(self, path: str) -> Iterator[Block]:
        """The rows that no run has read. The bookmarks cover each block by the time that it is yielded."""
        file = Path(path).resolve()
        last = next((mark for mark in self.marks if mark.path == str(file)), None)
        mark = self._find(file, last)
        if not mark and last and (rotated := self._rotated(last)):
            yield from self._read_on(str(rotated), last, growing=False)
        yield from self._read_on(path, mark, growing=file.suffix != ".gz")

    def end_run(self) -> list[str]:
        """Notes on lines that an earlier run left for this one, in vain. Each is given once."""
        stalled = [mark for mark in self.marks if mark.waits == 2]
        kept = self.marks[:_MOST_OLD_MARKS] + list(filter(_is_in_place, self.marks[_MOST_OLD_MARKS:]))
        self.marks = [replace(mark, waits=mark.waits + 1) if mark.waits else mark for mark in kept]
        return [
            f"{mark.path} is not judged from line {mark.line} on: a line end or a closing quote is lacking"
            for mark in stalled
        ]

    def _find(self, file: Path, last: Bookmark | None) -> Bookmark | None:
        """The file's bookmark, under its present name or an earlier one."""
        inode = file.stat().st_ino
        renamed = [
            mark
            for mark in self.marks
            if mark.offset and mark.path != str(file) and (mark.inode == inode or mark.is_named_like(file))
        ]
        candidates = [last, *renamed] if last else renamed
        return next((mark for mark in candidates if mark.position_in(file, self._encoding)), None)

    def _rotated(self, mark: Bookmark) -> Path | None:
        """The file that rotation has made of the bookmarked one. It may hold rows from after the last run."""
        for file in sorted(Path(mark.path).parent.iterdir()) if mark.offset else ():
            try:
                related = file.is_file() and (mark.is_named_like(file) or file.stat().st_ino == mark.inode)
                if related and mark.position_in(file, self._encoding):
                    return file
            # A neighbour that cannot be read is not the one sought.
            except (ImmunoError, OSError):
                continue
        return None

    def _read_on(self, path: str, mark: Bookmark | None, growing: bool) -> Iterator[Block]:
        file = Path(path).resolve()
        # A rotated file stays under its first name, with which its later names begin too.
        name, inode = mark.path if mark and mark.is_named_like(file) else str(file), file.stat().st_ino
        reader = self._open_reader(path, mark.position_in(file, self._encoding) if mark else None)
        for block in reader.blocks(growing=growing):
            mark = self._move(mark, _bookmark(name, inode, reader.position))
            yield block
        waits = 0
        if growing and self._is_unfinished(file, reader.position):
            waits = max(mark.waits, 1) if mark and mark.offset == reader.position.offset else 1
        if mark or waits or reader.position.layout:
            self._move(mark, replace(_bookmark(name, inode, reader.position), waits=waits))

    def _is_unfinished(self, file: Path, position: Position) -> bool:
        # The span's own line end is dropped, so that a lone header counts as finished.
        rest = _read_span(file, self._encoding, position.offset, EDGE_BYTES)[:-1]
        return bool(rest.strip()) and (position.layout is not None or not rest.endswith((b"\n", b"\r")))

    def _move(self, old: Bookmark | None, new: Bookmark) -> Bookmark:
        # A rotated file keeps its place, behind the newer file of the same name.
        if old and old.path == new.path:
            self.marks = [new if mark is old else mark for mark in self.marks]
        else:
            self.marks = [new, *(mark for mark in self.marks if mark is not old)]
        return new


def _bookmark(path: str, inode: int, position: Position) -> Bookmark:
    return Bookmark(
        path,
        inode,
        position.fingerprint(),
        position.offset,
        position.line,
        position.layout,
        replace(position.decimal),
    )


def _is_in_place(mark: Bookmark) -> bool:
    return Path(mark.path).exists() and Path(mark.path).stat().st_ino == mark.inode


def _read_span(file: Path, encoding: str, start: int, size: int) -> bytes:
    span = b""
    # The reader ends a finished file's last line, and that line end is part of the fingerprint.
    for piece in chain(read_bytes(str(file), encoding, start), [b"\n"]):
        span += piece
        if len(span) >= size:
            break
    return span[:size]
