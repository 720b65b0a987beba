"""Writes that leave the old file whole until the new one is."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO

from immuno_cli.errors import ImmunoError, is_closed_pipe

_MOST_LINKS = 40


@contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends without an error."""
    if is_stream(path):
        with open_stream(path) as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("xb") as stream:
            copy_access(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        put_in_place(draft, target)
    except OSError as error:
        if error.filename in (None, str(draft)) and not is_closed_pipe(error):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def copy_access(old: Path, new: Path) -> None:
    """The mode, and the group and owner as far as this user may give them away."""
    if not old.exists():
        return
    if sys.platform != "win32":
        for owner, group in ((-1, old.stat().st_gid), (old.stat().st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
    shutil.copymode(old, new)


def put_in_place(draft: Path, target: Path) -> None:
    draft.replace(target)
    sync_folder(target.parent)


def write_behind(stream: BinaryIO, size: int) -> None:
    """Have the disk take the last so many bytes now, so that the last sync need not wait for them."""
    # Linux starts to write what it is told is not needed. Pipes and other systems have no such thing.
    with suppress(OSError, AttributeError):
        os.posix_fadvise(stream.fileno(), stream.tell() - size, size, os.POSIX_FADV_DONTNEED)


def sync_folder(folder: Path) -> None:
    """Make its new names outlast a power cut. Windows and some file systems cannot."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_stream(path: str | Path) -> bool:
    """Devices, pipes and what the shell has opened cannot be replaced, only written to."""
    return _descriptor(path) is not None or (Path(path).exists() and not Path(path).is_file())


def open_stream(path: str | Path) -> BinaryIO:
    if (descriptor := _descriptor(path)) is None:
        return Path(path).open("wb")
    sys.stdout.flush()
    try:
        # Opening it anew would empty the file behind it.
        return os.fdopen(os.dup(descriptor), "wb")
    except OSError as error:
        error.filename = str(path)
        raise


def _descriptor(path: str | Path) -> int | None:
    """The number that a name such as /dev/stderr or /dev/fd/3 stands for."""
    link = Path(path)
    for _ in range(_MOST_LINKS):
        if link.name.isdecimal() and link.parent.resolve() == Path("/dev/fd").resolve():
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def refuse_overwriting(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """No output may be one of the inputs, or another output. Streams may share a file."""
    taken = {_identity(path, standard=0) for path in inputs if path}
    named = list(filter(None, outputs))
    streams = {_identity(path, standard=1): path for path in named if path == "-" or is_stream(path)}
    for path in [*streams.values(), *(path for path in named if path != "-" and not is_stream(path))]:
        if (identity := _identity(path, standard=1)) and identity in taken:
            name = "standard output" if path == "-" else path
            raise ImmunoError(f"{name} is also an input or another output; write to a different file")
        taken.add(identity)


def _identity(path: str, standard: int) -> object:
    """None for a device or a pipe, which holds nothing that could be lost."""
    try:
        status = os.fstat(standard) if path == "-" else Path(path).stat()
    except OSError:
        return Path(path).resolve()
    return (status.st_dev, status.st_ino) if S_ISREG(status.st_mode) else None
