"""Which columns a model reads, and how their values become numbers."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property, lru_cache

import numpy as np

from immuno_cli import limits
from immuno_cli.numeric.arrays import Floats, Ints, Mask
from immuno_cli.stored import stored

UNSEEN = -1.0
_MOST_SLOTS = 32
# Of all columns together, as memory grows with rows times slots. No column gets fewer than 2.
_ALL_SLOTS = 300
RESULT_COLUMNS = ("anomaly_score", "anomaly_p", "anomaly_status", "anomaly_level", "anomaly_reason")
# Written by taught models only.
KIND_COLUMN = "anomaly_kind"
ALL_RESULT_COLUMNS = (*RESULT_COLUMNS, KIND_COLUMN, "anomaly_causes")


@lru_cache(4 * limits.COLUMNS)
def column_key(name: str) -> str:
    """Names match whatever their case or padding."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def numbered_names(count: int) -> tuple[str, ...]:
    return tuple(f"column_{place + 1}" for place in range(count))


class Role(StrEnum):
    """Why a column is no feature. The values are stored, and `inspect` shows them."""

    TIME = "time"
    GROUP = "group"
    LABEL = "label"
    IGNORED = "ignored"
    NOT_CHOSEN = "not in --columns"
    RESULT = "result of detect"
    TIMESTAMP = "timestamp"
    EMPTY = "empty"
    ID = "id"
    COUNTER = "counter"
    FREE_TEXT = "free text"
    CALENDAR = "repeats the time"
    LIKE_LABEL = "looks like a label"


@stored("column")
@dataclass(frozen=True)
class Column:
    name: str
    # numeric, counter, duration, categorical or boolean. A counter is watched by its rate.
    kind: str = "numeric"
    # Most frequent first. A cell's value is its index here, or UNSEEN.
    categories: tuple[str, ...] = ()
    # How many of the categories get a 0/1 input of their own.
    slots: int = 0
    # Numbers with another unit are converted to this one.
    unit: str = ""
    # Numbers that stand for no reading.
    fill_values: tuple[float, ...] = ()
    # As in a column of events, where an empty cell is nothing to remark on.
    mostly_missing: bool = False
    # Of a duration: the columns of its start and its end, of which this is one. Its value is in seconds.
    span: tuple[str, ...] = ()

    @property
    def is_number(self) -> bool:
        """Whether its cells are."""
        return self.kind in ("numeric", "counter")

    @property
    def title(self) -> str:
        return "duration from {} to {}".format(*self.span) if self.span else self.name

    def ranking(self, counts: Mapping[str, int], most_slots: int = _MOST_SLOTS) -> "Column":
        """This column, with the categories that come this often."""
        categories = tuple(sorted(counts, key=lambda category: (-counts[category], category)))
        return replace(self, categories=categories, slots=min(len(categories), most_slots))


def sharing_slots(columns: Sequence[Column]) -> tuple[Column, ...]:
    most = next(
        (n for n in range(_MOST_SLOTS, 2, -1) if sum(min(c.slots, n) for c in columns) <= _ALL_SLOTS), 2
    )
    return tuple(replace(column, slots=min(column.slots, most)) for column in columns)


@stored("habits")
@dataclass(frozen=True)
class Habits:
    """How the training file was written, which the first rows of a later one may not show."""

    decimal_comma: bool = False
    # The last columns, where rows leave off their empty cells.
    omitted: tuple[str, ...] = ()
    # The columns that a data frame declares to be categories.
    coded: tuple[str, ...] = ()


@stored("pivot")
@dataclass(frozen=True)
class Pivot:
    """How rows of a time, a tag and a value become one wide row for each time."""

    # Its two columns are the tag and the value.
    long: "Schema"
    tags: tuple[str, ...]
    # For how long each tag keeps its last reading.
    holds: tuple[float, ...]


@stored("schema")
@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    time_column: str | None = None
    # All columns of the training data, in order: the names for input that comes without a header.
    header: tuple[str, ...] = ()
    left_out: dict[str, Role] = field(default_factory=dict)
    # How the time column writes 01/02/2024.
    month_first: bool = False
    # Where the time column has only the time of day: the column of its dates, if any.
    date_column: str | None = None
    # Whether 18.03.25 is a time of day there.
    dotted_times: bool = False
    habits: Habits = Habits()
    # The columns that tell the series of a fleet apart.
    group_by: tuple[str, ...] = ()
    pivot: Pivot | None = None

    @property
    def of_input(self) -> "Schema":
        """That of the rows as they come."""
        return self.pivot.long if self.pivot else self

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def nameless(self) -> bool:
        return self.header == numbered_names(len(self.header))

    def names_for_width(self, width: int) -> tuple[str, ...] | None:
        """Rows without names hold all the training columns, or all but the labels, or just the model's."""
        unlabelled = [
            name for name in self.header if self.left_out.get(name) not in (Role.LABEL, Role.LIKE_LABEL)
        ]
        timed = [name for name in self.header if self.left_out.get(name) in (None, Role.TIME, Role.GROUP)]
        return next(
            (tuple(names) for names in (self.header, unlabelled, timed, self.names) if len(names) == width),
            None,
        )

    @cached_property
    def categorical(self) -> Mask:
        return np.array([column.kind in ("categorical", "boolean") for column in self.columns])

    @cached_property
    def written_as_numbers(self) -> Mask:
        return np.array([column.is_number for column in self.columns])

    @cached_property
    def mostly_missing(self) -> Mask:
        return np.array([column.mostly_missing for column in self.columns])

    @cached_property
    def counters(self) -> Ints:
        return np.flatnonzero([column.kind == "counter" for column in self.columns])

    @cached_property
    def sources(self) -> Ints:
        """The column behind each input."""
        return np.repeat(np.arange(len(self.columns)), [column.slots or 1 for column in self.columns])

    def inputs(self, values: Floats) -> Floats:
        """Numbers as they are and categories as 0/1 inputs; NaN stays NaN."""
        if not self.categorical.any():
            return values
        inputs = values[:, self.sources]
        slotted = np.flatnonzero(self.categorical[self.sources])
        codes, slot = inputs[:, slotted], slotted - self.sources.searchsorted(self.sources[slotted])
        inputs[:, slotted] = np.where(np.isnan(codes), np.nan, codes == slot)
        return inputs
