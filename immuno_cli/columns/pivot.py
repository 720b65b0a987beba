"""Rows of a time, a tag and a value, turned into one wide row for each time.

A time's row is whole once every tag has reported, or a later time has come. A tag that has not reported keeps
its last reading for a while.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from immuno_cli.columns.frames import FrameTable
from immuno_cli.columns.groups import groups_of
from immuno_cli.columns.labels import is_normal, read_labels
from immuno_cli.columns.schema import Pivot
from immuno_cli.columns.table import Table, column_text, find_columns, no_texts, time_text
from immuno_cli.columns.times import one_clock, parse_times
from immuno_cli.errors import ImmunoError
from immuno_cli.numeric.arrays import Floats, Ints, Mask
from immuno_cli.stored import stored

# The column of labels, and the normal one.
Labels = tuple[str, str | None]
_NO_TIME = "the time cannot be read"


@stored("held")
@dataclass(frozen=True)
class Held:
    """Of one series: what the next rows need. The cells are those of its latest time's wide row."""

    cells: tuple[str | None, ...]
    time: float
    # When each tag last reported.
    times: tuple[float | None, ...]
    sent: bool


@dataclass(frozen=True, eq=False)
class Wide(FrameTable):
    long: Table
    # For each wide row, the long one that completed it; and for each long row, its wide one or -1.
    origins: Ints
    owners: Ints
    faults: pl.Series
    # Those among the long rows that the pivot has no column for.
    unknown_tags: list[str]

    @property
    def flaws(self) -> pl.Series | None:
        return self.faults if self.faults.is_not_null().any() else None

    def place(self, row: int) -> str:
        return self.long.place(min(int(self.origins[row]), len(self.long) - 1))


def long_times(table: Table, pivot: Pivot) -> Floats:
    if (written := time_text(table, pivot.long)) is None:
        raise ImmunoError(f"the data has no column {pivot.long.time_column}, which --pivot needs")
    # Each time mostly comes once for every tag.
    lengths, texts = written.rle().struct.unnest()
    return one_clock(parse_times(texts), pivot.long.month_first).repeat(lengths.to_numpy())


def wide_names(pivot: Pivot, labels: Labels | None = None) -> list[str]:
    return [pivot.long.time_column or "", *pivot.long.group_by, *pivot.tags, *([labels[0]] if labels else [])]


def widen(
    table: Table,
    times: Floats,
    pivot: Pivot,
    held: Mapping[str, Held],
    final: bool,
    labels: Labels | None = None,
) -> tuple[Wide, dict[str, Held]]:
    """The wide rows that these complete, and what is held after them. `final` says that no more will come."""
    long, count, width = pivot.long, len(table), len(wide_names(pivot))
    lead = 1 + len(long.group_by)
    named = groups_of(table, long.names[:1])
    numbers = {tag: number for number, tag in enumerate(pivot.tags)}
    tags = np.array([*(numbers.get(name, -1) for name in named.names), -1])[named.codes]
    usable = np.flatnonzero((tags >= 0) & ~np.isnan(times))
    series = (
        groups_of(table, long.group_by)[usable].split() if long.group_by else {"": np.arange(len(usable))}
    )
    series |= {group: usable[:0] for group in held if final and group not in series}

    # Every wide cell is an index into this pool: the rows' times, groups and values, then all that is held.
    keys = [column_text(table, place) for place in find_columns(long.group_by, table.names)]
    pool = [time_text(table, long), *keys, _values(table, pivot), pl.Series([None], dtype=pl.String)]
    empty, start = (lead + 1) * count, (lead + 1) * count + 1
    pool.append(
        pl.Series(
            [cell for group in series for cell in (held[group].cells if group in held else [None] * width)],
            dtype=pl.String,
        )
    )
    slots = {
        group: _Slots.of(
            usable[own], times, tags, held.get(group), start + index * width, pivot, count, final
        )
        for index, (group, own) in enumerate(series.items())
        if len(own) or group in held
    }
    cells = pl.concat([part for part in pool if part is not None], rechunk=True)

    bad = np.flatnonzero((named.codes < 0) | np.isnan(times))
    origins = np.concatenate([bad, *(one.origins[one.due] for one in slots.values())])
    sources = np.vstack(
        [np.full((len(bad), width), empty), *(one.shown(empty)[one.due] for one in slots.values())]
    )
    order = np.argsort(origins, kind="stable")
    places, owners, first = np.argsort(order), np.full(count, -1), len(bad)
    owners[bad] = places[: len(bad)]
    for one in slots.values():
        wide = np.full(len(one.due), -1)
        wide[one.due], first = places[first : first + one.due.sum()], first + one.due.sum()
        owners[one.rows] = wide[one.slot_of_row]

    frame = pl.DataFrame(
        {name: cells.gather(own) for name, own in zip(wide_names(pivot), sources[order].T, strict=True)}
    )
    if labels:
        frame = frame.with_columns(_labels(table, labels, owners, len(frame)))
    faults = no_texts(len(frame))
    if len(bad):
        flaws = (
            pl.Series([_NO_TIME] * len(bad))
            if table.flaws is None
            else table.flaws.gather(bad).fill_null(_NO_TIME)
        )
        faults.scatter(places[: len(bad)], flaws)
    after = dict(held) | {group: one.held(cells) for group, one in slots.items()}
    unknown_tags = [name for name in named.names if name not in numbers]
    return Wide(frame, table, origins[order], owners, faults, unknown_tags), after


@dataclass(frozen=True, eq=False)
class _Slots:
    """One series' rows by their times.

    The first slot is the one that was held, and the last takes late rows.
    """

    rows: Ints
    slot_of_row: Ints
    times: Floats
    # For each slot: its cells as indexes into the pool, and when each tag's was read.
    sources: Ints
    read_at: Floats
    holds: Floats
    origins: Ints
    # Whether it goes out now.
    due: Mask
    last_sent: bool

    @classmethod
    def of(
        cls,
        rows: Ints,
        all_times: Floats,
        all_tags: Ints,
        held: Held | None,
        start: int,
        pivot: Pivot,
        count: int,
        final: bool,
    ) -> "_Slots":
        times, tags, width, lead = (
            all_times[rows],
            all_tags[rows],
            len(pivot.tags),
            1 + len(pivot.long.group_by),
        )
        latest = np.maximum.accumulate(np.append(held.time if held else -np.inf, times))
        starts = np.flatnonzero(times > latest[:-1])
        slot_of_row, slot_times = (
            np.cumsum(times > latest[:-1], dtype=np.int64),
            np.append(latest[0], times[starts]),
        )
        held_times = np.array(held.times if held else [None] * width, float)

        # The row with which each tag first reported in each slot, and that with which all had.
        firsts = np.full((len(slot_times), width), len(rows))
        on_time = np.flatnonzero(times == latest[1:])[::-1]
        firsts[slot_of_row[on_time], tags[on_time]] = on_time
        firsts[0, held_times == latest[0]] = -1
        whole_at, next_start = firsts.max(axis=1), np.append(starts, len(rows))
        if not held or held.sent:
            whole_at[0] = -1

        # A row that comes after its slot was whole counts for the next one.
        last = np.full((len(slot_times) + 1, width), -1)
        last[slot_of_row + (np.arange(len(rows)) > whole_at[slot_of_row]), tags] = np.arange(len(rows))
        last = np.maximum.accumulate(last)
        ended = np.append(rows, count)
        values = np.where(last < 0, start + lead + np.arange(width), lead * count + ended[last])
        opening = ended[np.append(starts, starts[-1:]), None] + count * np.arange(lead)
        keys = np.vstack([np.tile(start + np.arange(lead), (1 if len(starts) else 2, 1)), opening])

        origins = np.minimum(whole_at, next_start)
        due = (origins >= 0) & ((origins < len(rows)) | final)
        read_at = np.where(last < 0, held_times, np.append(times, np.nan)[last])
        sent = bool(due[-1] or origins[-1] < 0)
        return cls(
            rows,
            slot_of_row,
            slot_times,
            np.hstack([keys, values]),
            read_at,
            np.array(pivot.holds),
            ended[origins],
            due,
            sent,
        )

    def shown(self, empty: int) -> Ints:
        sources = self.sources[:-1].copy()
        sources[:, -len(self.holds) :][~(self.times[:, None] - self.read_at[:-1] <= self.holds)] = empty
        return sources

    def held(self, cells: pl.Series) -> Held:
        times = tuple(None if np.isnan(time) else time for time in self.read_at[-1].tolist())
        return Held(tuple(cells.gather(self.sources[-1])), float(self.times[-1]), times, self.last_sent)


def _values(table: Table, pivot: Pivot) -> pl.Series:
    """Each value's text, with a decimal point whatever the file has."""
    (place,) = find_columns(pivot.long.names[1:], table.names)
    text, numbers = (
        column_text(table, place).str.strip_chars(),
        pl.Series(table.numbers([place])[:, 0], nan_to_null=True),
    )
    others = (numbers.is_not_null() & text.cast(pl.Float64, strict=False).ne_missing(numbers)).arg_true()
    return text.scatter(others, numbers.gather(others).cast(pl.String)) if len(others) else text


def _labels(table: Table, labels: Labels, owners: Ints, count: int) -> pl.Series:
    """A wide row is anomalous if any of its readings is."""
    found, rows = read_labels(table, labels[0]), np.full(count + 1, len(table))
    for these in (
        found.is_not_null().to_numpy(),
        found.is_not_null().to_numpy() & ~is_normal(found, labels[1]),
    ):
        rows[owners[these]] = np.flatnonzero(these)
    return found.extend_constant(None, 1).gather(rows[:-1]).alias(labels[0])
