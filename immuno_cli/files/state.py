"""What one run of detect hands to the next."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from immuno_cli.core.incidents import Incidents
from immuno_cli.core.judging import History
from immuno_cli.core.model import Model
from immuno_cli.errors import ImmunoError
from immuno_cli.files.archives import read_archive, write_archive
from immuno_cli.files.bookmarks import Bookmark
from immuno_cli.files.jobs import Totals
from immuno_cli.files.layout import Layout

FORMAT_VERSION = 1


@dataclass
class State:
    model: str
    incidents: Incidents = field(default_factory=Incidents)
    totals: Totals = Totals()
    history: History | None = None
    bookmarks: tuple[Bookmark, ...] = ()
    # The columns of the output that later runs append to.
    output_layout: Layout | None = None


def lineage(model: Model) -> str:
    """The same for a trained model and for those that `accept` makes of it, so that they share a state."""
    schema, settings = model.schema, model.settings
    traits = (schema.names, schema.time_column, model.window, settings.algorithm, settings.self_radius)
    digest = hashlib.sha256(repr(traits).encode())
    digest.update(model.calibration.held_out.tobytes() + model.scorer.space.scaling.centre.tobytes())
    return digest.hexdigest()


@contextmanager
def holding_state(path: str | None, model: Model) -> Iterator[State]:
    """The stored state or else a new one, which no other run can take meanwhile."""
    if path is None:
        yield State(lineage(model))
        return
    if path == "-" or (Path(path).exists() and not Path(path).is_file()):
        raise ImmunoError(f"--state needs a regular file, and '{path}' is none")
    from filelock import FileLock, Timeout

    lock = FileLock(f"{Path(path).resolve()}.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise ImmunoError(f"{path} is locked: another run of detect is using it") from None
    try:
        yield _load_or_start(path, model)
    finally:
        lock.release()


def _load_or_start(path: str, model: Model) -> State:
    if not Path(path).exists() or not Path(path).stat().st_size:
        state = State(lineage(model))
        # A state that cannot be written must fail now, before any row is put out.
        save_state(state, path)
        return state
    state = read_archive(path, State, FORMAT_VERSION)
    if state.model != lineage(model):
        raise ImmunoError(f"{path} is the state of another model; give this model a state file of its own")
    return state


def save_state(state: State, path: str) -> None:
    write_archive(path, state, FORMAT_VERSION)
