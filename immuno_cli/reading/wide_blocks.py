"""For a model with a pivot: blocks of long rows as blocks of wide ones."""

import numpy as np
import polars as pl

from immuno_cli import limits
from immuno_cli.columns.decimals import DecimalMark
from immuno_cli.columns.long_tables import time_order
from immuno_cli.columns.pivot import Held, Labels, long_times, wide_names, widen
from immuno_cli.columns.schema import Pivot
from immuno_cli.errors import ImmunoError
from immuno_cli.numeric.arrays import Floats
from immuno_cli.reading.blocks import Block
from immuno_cli.reading.layout import Layout
from immuno_cli.reading.records import as_record, quoted_cells


class Widener:
    def __init__(self, pivot: Pivot, held: dict[str, Held], labels: Labels | None, may_sort: bool) -> None:
        self._pivot, self.held, self._labels, self._may_sort = pivot, held, labels, may_sort
        names = tuple(wide_names(pivot, labels))
        self.layout = Layout(",", names, as_record(names, ","), len(names), 1)
        self._last: Block | None = None
        self._sorted = False
        # The first tags that training did not see. Their rows are passed over.
        self.unknown_tags: tuple[str, ...] = ()

    def next(self, block: Block) -> Block:
        """Rows in another order than that of time can be sorted only if they are all in one block."""
        times = long_times(block, self._pivot)
        order = time_order(block, times, self._pivot)
        if self._sorted or (order is not None and (self._last or not self._may_sort)):
            raise ImmunoError(
                f"{block.source}: --pivot needs these rows in the order of their times; sort them first"
            )
        self._last, self._sorted = block, order is not None
        if order is not None:
            block, times = block[order], times[order]
        return self._widen(block, times, final=False)

    def rest(self) -> Block | None:
        """The rows that were waiting for a later time."""
        return self._widen(self._last[np.zeros(0, int)], np.zeros(0), final=True) if self._last else None

    def _widen(self, block: Block, times: Floats, final: bool) -> Block:
        wide, self.held = widen(block, times, self._pivot, self.held, final, self._labels)
        self.unknown_tags = tuple(dict.fromkeys([*self.unknown_tags, *wide.unknown_tags]))[: limits.COLUMNS]
        cells = wide.frame.select(quoted_cells(pl.all().fill_null(""), ","))
        records = cells.select(pl.concat_str(pl.all(), separator=",")).to_series()
        lines = np.append(block.lines, self._last.lines[-1:] if self._last else [])[wide.origins].astype(int)
        return Block(block.source, self.layout, DecimalMark("."), records, lines, wide.faults)
