"""What one run of detect hands to the next."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from immuno_cli.columns.pivot import Held
from immuno_cli.errors import ImmunoError
from immuno_cli.judging.incidents import Incidents
from immuno_cli.judging.results import Totals
from immuno_cli.model.model import Model
from immuno_cli.model.parts import AnyMemory
from immuno_cli.reading.following import Progress
from immuno_cli.reading.layout import Layout
from immuno_cli.store.archive import read_archive, write_archive
from immuno_cli.stored import stored


@stored("state")
@dataclass
class State:
    # The id of the model.
    model: str
    incidents: Incidents = field(default_factory=Incidents)
    totals: Totals = Totals()
    memory: AnyMemory = None
    progress: Progress = Progress()
    # The columns of the output that later runs append to.
    output_layout: Layout | None = None
    # Columns that came too late for that output, of which the user has been told.
    unwritten_columns: tuple[str, ...] = ()
    # For each file that runs append to, how many of its bytes this state accounts for.
    output_sizes: dict[str, int] = field(default_factory=dict)
    # Under --pivot, for each group: the last readings of its tags.
    held: dict[str, Held] = field(default_factory=dict)
    # Under --pivot: the tags that training did not see, of which the user has been told.
    unknown_tags: tuple[str, ...] = ()
    # When rows last came, by the wall clock.
    last_arrival: float | None = None


@contextmanager
def holding_state(path: str | None, model: Model) -> Iterator[State]:
    """The stored state or else a new one, which no other run can take meanwhile."""
    if path is None:
        yield State(model.id)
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
        state = State(model.id)
        # A state that cannot be written must fail now, before any row is put out.
        save_state(state, path)
        return state
    state = read_archive(path, State)
    if state.model != model.id:
        raise ImmunoError(f"{path} is the state of another model; give this model a state file of its own")
    return state


def save_state(state: State, path: str) -> None:
    write_archive(path, state)
