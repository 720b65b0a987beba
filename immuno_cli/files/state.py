"""What one run of detect hands to the next."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path

from immuno_cli.core.incidents import Incidents
from immuno_cli.core.judging import History
from immuno_cli.core.model import Model
from immuno_cli.errors import ImmunoError
from immuno_cli.files.archives import read_archive, write_archive
from immuno_cli.files.decimals import DecimalMark
from immuno_cli.files.layout import Layout
from immuno_cli.files.sources import read_bytes
from immuno_cli.files.tables import EDGE_BYTES, Position

FORMAT_VERSION = 1
_MOST_BOOKMARKS = 1_000


@dataclass(frozen=True)
class Bookmark:
    path: str
    inode: int
    fingerprint: str
    offset: int
    line: int
    layout: Layout
    decimal: DecimalMark


@dataclass
class Totals:
    rows: int = 0
    judged: int = 0
    anomalies: int = 0
    invalid: int = 0

    def add(self, other: "Totals") -> None:
        for item in fields(self):
            setattr(self, item.name, getattr(self, item.name) + getattr(other, item.name))


@dataclass
class State:
    model: str
    incidents: Incidents
    totals: Totals
    history: History | None = None
    bookmarks: tuple[Bookmark, ...] = ()
    # The columns of the output that later runs append to.
    output_layout: Layout | None = None

    def position_in(self, path: str, encoding: str) -> Position | None:
        """Where to go on in a file, if it still begins with what was read. A renamed file counts."""
        place, inode = str(Path(path).resolve()), Path(path).stat().st_ino
        for mark in self.bookmarks:
            if mark.path == place or mark.inode == inode:
                size = min(mark.offset, EDGE_BYTES)
                head, tail = (_read_span(path, encoding, start, size) for start in (0, mark.offset - size))
                position = Position(mark.offset, mark.line, mark.layout, replace(mark.decimal), head, tail)
                if position.fingerprint() == mark.fingerprint:
                    return position
        return None

    def remember(self, path: str, inode: int, position: Position) -> None:
        if position.layout:
            mark = Bookmark(
                str(Path(path).resolve()),
                inode,
                position.fingerprint(),
                position.offset,
                position.line,
                position.layout,
                replace(position.decimal),
            )
            self.bookmarks = (mark, *(old for old in self.bookmarks if old.inode != inode))[:_MOST_BOOKMARKS]


def _read_span(path: str, encoding: str, start: int, size: int) -> bytes:
    span = b""
    for piece in read_bytes(path, encoding, start):
        span += piece
        if len(span) >= size:
            break
    return span[:size]


def lineage(model: Model) -> str:
    """The same for a trained model and for those that `accept` makes of it, so that they share a state."""
    digest = hashlib.sha256(repr((model.schema.names, model.schema.time_column, model.window)).encode())
    digest.update(model.calibration.held_out.tobytes() + model.scorer.space.scaling.centre.tobytes())
    return digest.hexdigest()


@contextmanager
def locked(path: str) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(f"{Path(path).resolve()}.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise ImmunoError(f"{path} is locked: another run of detect is using it") from None
    try:
        yield
    finally:
        lock.release()


def load_state(path: str, model: Model) -> State | None:
    if not Path(path).exists() or not Path(path).stat().st_size:
        return None
    state = read_archive(path, State, FORMAT_VERSION)
    if state.model != lineage(model):
        raise ImmunoError(f"{path} is the state of another model; give this model a state file of its own")
    return state


def save_state(state: State, path: str) -> None:
    write_archive(path, state, FORMAT_VERSION)
