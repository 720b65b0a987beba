"""The rows of logs that no run has read, whatever rotation has done meanwhile."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from immuno_cli.errors import ImmunoError, describe
from immuno_cli.reading.blocks import Block
from immuno_cli.reading.bookmarks import Bookmark
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.log_files import LogFile, is_rotation_of
from immuno_cli.reading.position import Position
from immuno_cli.reading.reader import TableReader
from immuno_cli.reading.rotation import Survey
from immuno_cli.settings import Reading
from immuno_cli.stored import stored

# Beyond this many, the bookmarks of files that have moved or gone are dropped.
_MOST_OLD_MARKS = 100


@stored("progress")
@dataclass(frozen=True)
class Progress:
    # The oldest comes first.
    bookmarks: tuple[Bookmark, ...] = ()
    # Parts of logs that could not be judged, until the user has been told.
    missed: tuple[str, ...] = ()


class RotatedMeanwhile(Exception):
    """A file has changed places since the survey."""


class Follower:
    def __init__(
        self,
        progress: Progress,
        paths: Sequence[str],
        reading: Reading,
        open_reader: Callable[[str, Position, Layout | None], TableReader],
    ) -> None:
        # It covers each block by the time that the block is yielded.
        self.progress = progress
        # Whether each log was there, and was read to its end.
        self.complete = True
        # The layout of the rows that were read last.
        self.layout: Layout | None = None
        self._reading, self._open_reader = reading, open_reader
        self._logs = {*map(_log_name, paths), *(mark.log for mark in progress.bookmarks if mark.current)}

    def new_blocks(self, path: str) -> Iterator[Block]:
        name, file = _log_name(path), LogFile.at(Path(path), self._reading)
        log = self._log_of(name)
        marks = self._marks_of(log, file)
        self.layout = next(filter(None, (mark.layout or mark.known for mark in reversed(marks))), None)
        try:
            if log != name and file:
                mark = next((mark for mark in reversed(marks) if mark.is_in(file)), None)
                newest = mark.newest if mark else 0
                yield from self._read(log, file, mark, not file.packed, newest, rotated=True)
            else:
                yield from self._follow(path, file, marks)
        except RotatedMeanwhile:
            # The bookmarks are true, so the next run finds the rest.
            self.complete = False

    def end_run(self) -> list[str]:
        """Notes on lines that an earlier run left for this one, in vain. Each is given once."""
        marks = self.progress.bookmarks
        kept = [*filter(_is_in_place, marks[:-_MOST_OLD_MARKS]), *marks[-_MOST_OLD_MARKS:]]
        waited = tuple(replace(mark, waits=mark.waits + 1) if mark.waits else mark for mark in kept)
        self.progress = replace(self.progress, bookmarks=waited)
        return [
            f"{mark.path} is not judged from line {mark.line} on: a line end or a closing quote is lacking"
            for mark in marks
            if mark.waits == 2
        ]

    def _log_of(self, name: str) -> str:
        """An archive that is named as an input shares its log's bookmarks. Of two logs, the nearer one's."""
        logs = [log for log in self._logs if is_rotation_of(Path(log), Path(name))]
        return min(logs, key=lambda log: (-len(os.path.commonprefix([log, name])), log), default=name)

    def _marks_of(self, log: str, file: LogFile | None) -> list[Bookmark]:
        """Also that of a file which was read under another name."""
        names = (log, str(Path(log).resolve()))
        return [
            mark
            for mark in self.progress.bookmarks
            if mark.log in names or (file and mark.inode == file.inode and mark.is_in(file))
        ]

    def _follow(self, path: str, live: LogFile | None, marks: list[Bookmark]) -> Iterator[Block]:
        log = _log_name(path)
        survey = Survey(Path(log), live, marks, self._reading)
        if not live and not survey.rotated and not survey.lost and len(survey.gone) == len(marks):
            raise ImmunoError(f"{path}: No such file or directory")
        self._forget(survey.gone)
        for mark in survey.lost:
            self._miss(f"{mark.path} from line {mark.line} on, as the file that was read cannot be found")
        files = [*(file for file, _ in survey.rotated), *filter(None, [live])]
        for place, (file, old) in enumerate(survey.rotated, 1):
            # Until a newer file has something in it, the writer may still be at this one.
            growing = not file.packed and not any(later.size for later in files[place:])
            yield from self._read(log, file, old, growing, newest=survey.since, rotated=True)
        if live:
            yield from self._read(log, live, survey.live_mark, not live.packed, newest=survey.newest)
        else:
            self.complete = False

    def _read(
        self,
        log: str,
        file: LogFile,
        mark: Bookmark | None,
        growing: bool,
        newest: int,
        rotated: bool = False,
    ) -> Iterator[Block]:
        """The file from its bookmark on."""
        if mark and mark.finished == file.stamp:
            current = mark.current and not rotated
            self._move(mark, replace(mark, log=log, path=str(file.path), newest=newest, current=current))
            return
        position = self._start_in(file, mark)
        reader = self._open_reader(str(file.path), position, self.layout)
        waits, waited_at = (mark.waits, mark.offset) if mark else (0, 0)

        def reached() -> Bookmark:
            self.layout = position.layout or self.layout
            known = None if position.layout else self.layout
            return replace(Bookmark.of(log, file, position), newest=newest, known=known)

        try:
            for block in reader.blocks(growing):
                mark = self._move(mark, reached())
                yield block
        except (ImmunoError, PermissionError) as error:
            # Nobody will mend an old file, and it must not keep the newer ones from being judged.
            if not rotated:
                raise
            self._miss(f"{file.path} from line {position.line} on ({describe(error)})")
            self._move(mark, replace(reached(), finished=file.stamp, current=False))
            return
        if reader.left_unfinished:
            stalled = waits > 0 and position.offset == waited_at
            self.complete &= not stalled
            self._move(mark, replace(reached(), waits=waits if stalled else 1))
        else:
            finished = file.stamp if position.offset else ()
            self._move(mark, replace(reached(), finished=finished, current=growing and not rotated))

    def _start_in(self, file: LogFile, mark: Bookmark | None) -> Position:
        now = LogFile.at(file.path, self._reading)
        if now and now.inode == file.inode and (position := mark.position_in(file) if mark else Position()):
            return position
        raise RotatedMeanwhile

    def _move(self, old: Bookmark | None, new: Bookmark) -> Bookmark:
        marks = self.progress.bookmarks
        moved = tuple(new if mark == old else mark for mark in marks) if old in marks else (*marks, new)
        self.progress = replace(self.progress, bookmarks=moved)
        return new

    def _forget(self, gone: list[Bookmark]) -> None:
        kept = tuple(mark for mark in self.progress.bookmarks if mark not in gone)
        self.progress = replace(self.progress, bookmarks=kept)

    def _miss(self, part: str) -> None:
        self.progress = replace(self.progress, missed=(*self.progress.missed, part))


def _log_name(path: str) -> str:
    """Links stay as they are, as they may be pointed elsewhere."""
    return os.path.normpath(Path(path).absolute())


def _is_in_place(mark: Bookmark) -> bool:
    return Path(mark.path).exists() and Path(mark.path).stat().st_ino == mark.inode
