"""The alarms of a run, cut down to the highest ones, the gravest incidents and the columns to blame."""

import heapq
from collections.abc import Sequence

import polars as pl

from immuno_cli.judging.events import Event

MOST_LISTED = 20
# `excess` is how far the score lies above the threshold. Summed, it ranks columns, so that
# both a short spike and a long drift come before a stray alarm.
ALARM = pl.Schema(
    {
        "row": pl.Int64,
        "time": pl.String,
        "score": pl.Float64,
        "excess": pl.Float64,
        "level": pl.String,
        "column": pl.Int64,
        "reason": pl.String,
    }
)


class AlarmLog:
    def __init__(self) -> None:
        self.highest = ALARM.to_frame()
        self.blame = self.highest.select("column", "excess", alarms=pl.lit(1))
        self.incident_count = 0
        # The events that closed the gravest incidents, in their order.
        self.gravest: list[Event] = []

    def add(self, alarms: pl.DataFrame) -> None:
        self.highest = _greatest(pl.concat([self.highest, alarms]), "score")
        blame = pl.concat([self.blame, alarms.select("column", "excess", alarms=pl.lit(1))])
        self.blame = blame.group_by("column").sum().sort("excess", "column", descending=[True, False])

    def add_events(self, events: Sequence[Event]) -> None:
        closed = [event for event in events if event.name == "close" and event.incident.number]
        self.incident_count += len(closed)
        gravest = heapq.nlargest(MOST_LISTED, self.gravest + closed, key=lambda event: event.incident.excess)
        self.gravest = sorted(gravest, key=lambda event: event.incident.number or 0)


def _greatest(frame: pl.DataFrame, column: str) -> pl.DataFrame:
    kept = frame.sort(column, descending=True, maintain_order=True).head(MOST_LISTED)
    # A slice would keep the text of its whole block alive; a copy lets it go.
    return pl.DataFrame(kept.to_dict(as_series=False), kept.schema)
