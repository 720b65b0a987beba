"""Where rotation has taken a log's rows since the last run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from immuno_cli.errors import ImmunoError
from immuno_cli.reading.bookmarks import Bookmark
from immuno_cli.reading.log_files import LogFile, is_rotation_of, lies_between, list_files
from immuno_cli.reading.position import Position
from immuno_cli.settings import Reading


class Survey:
    """Files are known by what they begin with, as rotation changes names and inodes."""

    def __init__(self, log: Path, live: LogFile | None, marks: Sequence[Bookmark], reading: Reading) -> None:
        """`live` is the file that the log's name leads to now. `marks` are the log's, oldest first."""
        self._log, self._live, self._marks = log, live, marks
        self.live_mark = next((mark for mark in reversed(marks) if live and mark.is_in(live)), None)
        # Files leave this list as they are accounted for.
        self._files = [
            file for file in list_files(self._folders(), reading) if not live or file.path != live.path
        ]
        self._family = list(filter(self._is_of_family, self._files))
        # The next run's `since`.
        self.newest = max((file.modified for file in [*self._family, live] if file), default=0)

        # The files to read before the live one, oldest first. Those that no run has read have no bookmark.
        self.rotated: list[tuple[LogFile, Bookmark | None]] = []
        # Bookmarks that serve no more, and those of them in which more rows were to be expected.
        self.gone: list[Bookmark] = []
        self.lost: list[Bookmark] = []
        for mark in marks:
            if mark.offset and mark is not self.live_mark:
                self._find_file_of(mark)
        # What has changed later than this is new. Bookmarks of format 1 hold no such time.
        self.since = max((mark.newest for mark in marks), default=0) or max(
            (file.modified for file, _ in self.rotated), default=self.newest
        )
        self._add_new_files(self._find_empty_files())

    def _folders(self) -> set[Path]:
        home = self._log.parent.resolve()
        folders = {home, self._log.resolve().parent, *(Path(mark.path).parent for mark in self._marks)}
        if self._marks and not self.live_mark:
            # logrotate's olddir
            with suppress(OSError):
                folders |= {path.resolve() for path in home.iterdir() if self._is_archive_folder(path)}
        return folders

    def _is_archive_folder(self, folder: Path) -> bool:
        """Not if it has a log of this name itself, as the folder of another host would."""
        with suppress(OSError):
            return folder.is_dir() and not (folder / self._log.name).exists()
        return False

    def _is_of_family(self, file: LogFile) -> bool:
        target = self._log.resolve()
        if is_rotation_of(self._log, file.path) or is_rotation_of(target, file.path):
            return True
        # A link may have been pointed at other files meanwhile.
        former = Path(self._marks[-1].path) if self._marks and self._log.is_symlink() else target
        return former != target and lies_between(former, file.path, target)

    def _find_file_of(self, mark: Bookmark) -> None:
        stems = (self._log.stem, Path(mark.path).stem)
        related = [
            file
            for file in self._files
            if file.inode == mark.inode or file.path.name.startswith(stems) or file in self._family
        ]
        # Looking into an archive is slow, so the likely files are tried first.
        found = (
            [file for file in related if file.stamp == mark.finished]
            or [file for file in related if file.modified >= mark.modified and mark.is_in(file)]
            or [file for file in related if mark.current and mark.is_in(file)]
        )
        if not found:
            self._give_up(mark, missed=mark.current)
            return
        # The others are copies from before the last rows were written.
        self.rotated.append((max(found, key=_length) if len(found) > 1 else found[0], mark))
        self._files = [file for file in self._files if file not in found]

    def _find_empty_files(self) -> dict[LogFile, Bookmark]:
        """Those that had no rows when they were last seen. Only the inode tells which they are."""
        found = {}
        for mark in (mark for mark in self._marks if not mark.offset):
            same = [
                file
                for file in self._files
                if (file.inode == mark.inode and file.modified >= mark.modified)
                and (file in self._family or str(file.path) == mark.path)
            ]
            if same:
                found[same[0]] = mark
            else:
                still_live = self._live is not None and self._live.inode == mark.inode
                copied = any(file.modified >= mark.modified for file in self._family)
                self._give_up(mark, missed=mark.current and not still_live and not copied)
        return found

    def _give_up(self, mark: Bookmark, missed: bool) -> None:
        self.gone.append(mark)
        if missed:
            self.lost.append(mark)

    def _add_new_files(self, once_empty: dict[LogFile, Bookmark]) -> None:
        """Those that were the log for a while between two runs. Older archives are history."""
        new = [
            file
            for file in self._files
            if file in once_empty
            or (not self.live_mark and file in self._family and file.modified > self.since)
        ]
        known = [*(file for file, _ in self.rotated), *filter(None, [self._live])]
        for file in list(new):
            others = [*known, *new]
            mark = once_empty.get(file)
            if not (mark and mark.finished == file.stamp) and _is_copy(file, others):
                # It holds nothing new, unless a late writer adds to it.
                new.remove(file)
                self.gone += filter(None, [mark])
                mark = replace(
                    Bookmark.of(str(self._log), file, Position()), finished=file.stamp, current=False
                )
            self.rotated.append((file, mark))


def _length(file: LogFile) -> int:
    with suppress(ImmunoError, OSError):
        return file.end().offset
    return 0


def _is_copy(file: LogFile, others: Sequence[LogFile]) -> bool:
    """Whether another file begins with all of this one."""
    with suppress(ImmunoError, OSError):
        whole = Bookmark.of("", file, file.end())
        return not whole.offset or any(whole.is_in(other) for other in others if other != file)
    return False
