"""Writes that leave the old file whole until the new one is."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from immuno_cli.errors import ImmunoError


@contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends without an error."""
    given = Path(path)
    if given.exists() and not given.is_file():
        # Devices and pipes cannot be replaced, only written to.
        with given.open("wb") as stream:
            yield stream
        return
    target = given.resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename in (None, str(draft)) and not isinstance(error, BrokenPipeError):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def refuse_overwriting(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """No output may be one of the inputs, or another output."""
    taken = {_identity(path) for path in inputs if path}
    for path in outputs:
        if path and path != "-" and (Path(path).is_file() or not Path(path).exists()):
            if _identity(path) in taken:
                raise ImmunoError(f"{path} is also an input or another output; write to a different file")
            taken.add(_identity(path))


def _identity(path: str) -> object:
    try:
        status = os.fstat(0) if path == "-" else Path(path).stat()
    except OSError:
        return Path(path).resolve()
    return status.st_dev, status.st_ino
