"""Whatever takes the results of a run, block by block."""

from collections.abc import Sequence
from typing import Protocol

from immuno_cli.columns.table import Table
from immuno_cli.judging.events import Event, Incident
from immuno_cli.judging.results import Results


class Sink(Protocol):
    # Whether it needs reasons and incidents, which take time to find.
    explains: bool

    def start(self, rows_before: int, still_open: Sequence[Incident] = ()) -> None:
        """Events count rows across all runs of a state. So many came before this one, and left these open."""
        return

    def add(self, results: Results[Table], events: Sequence[Event]) -> None: ...

    def close(self, events: Sequence[Event]) -> None:
        """The run is over. The events close the incidents that are still open."""
        return
