"""How far one file of a log has been read."""

from dataclasses import dataclass, replace

from immuno_cli.columns.decimals import DecimalMark
from immuno_cli.errors import ImmunoError
from immuno_cli.reading.converted_json import position_after_converted
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.log_files import LogFile
from immuno_cli.reading.position import Position
from immuno_cli.stored import stored


@stored("bookmark")
@dataclass(frozen=True)
class Bookmark:
    # The log as the user names it, and where this file of it was last seen.
    log: str
    path: str
    inode: int
    fingerprint: str
    offset: int
    line: int
    layout: Layout | None
    # The reader's own, and no copy: numbers settle it, and they are read after the bookmark is made.
    decimal: DecimalMark
    # The time of the file's last change, in nanoseconds; 0 if that is not known.
    modified: int = 0
    # The same for any file of the log, as far as they are all accounted for.
    newest: int = 0
    # While this file has no layout of its own, that of the file before it.
    known: Layout | None = None
    # The file's stamp when nothing in it was left unread.
    finished: tuple[int, ...] = ()
    # Whether more rows were to be expected in it, so that it is missed if it cannot be found.
    current: bool = True
    # 0, or the number of the run that is waiting for the next line to be finished.
    waits: int = 0

    @classmethod
    def of(cls, log: str, file: LogFile, position: Position) -> "Bookmark":
        place = position.fingerprint(), position.offset, position.line
        return cls(log, str(file.path), file.inode, *place, position.layout, position.decimal, file.modified)

    def position_in(self, file: LogFile) -> Position | None:
        """Where to go on in the file, if it begins with what was read."""
        position = file.position_at(self.offset)
        if position.fingerprint() == self.fingerprint:
            return replace(position, line=self.line, layout=self.layout, decimal=replace(self.decimal))
        if not self.modified:
            return position_after_converted(file, self.offset, self.line, self.fingerprint)
        return None

    def is_in(self, file: LogFile) -> bool:
        """No file is known by an empty beginning, and one that cannot be read is not the one sought."""
        try:
            return self.offset > 0 and (file.stamp == self.finished or self.position_in(file) is not None)
        except (ImmunoError, OSError):
            return False
