"""Text that is read by a shortcut gives what the general way, or Python's own, gives."""

import csv
import re
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from immuno_cli.columns.regular_times import like_the_first
from immuno_cli.columns.times import times_and_clocks
from immuno_cli.reading.lines import split_lines
from immuno_cli.reading.reader import TableReader
from immuno_cli.reading.records import split_cells
from immuno_cli.settings import Reading

REGULAR = [
    "%Y-%m-%d %H:%M",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%d %H:%M:%S.%f",
    "%Y-%m-%dT%H:%M:%S+05:30",
    "%Y-%m-%dT%H:%M:%S.%f-0800",
    "%Y-%m-%d %H:%M:%S+01",
    "%d.%m.%Y %H:%M:%S",
    "%m/%d/%Y %H:%M",
    "%d-%m-%Y %H:%M:%S-03:00",
]
ODD = [
    None,
    "",
    "n/a",
    "1700000000",
    "31.02.2024 10:00:00",
    "2024-13-01 10:00",
    "1/2/2024 3:04",
    "01/02/24 03:04",
    "24-03-03 23:00",
    "0001-01-01T00:00:00Z",
    "9999-12-31T23:59:59+05:30",
]


@pytest.mark.parametrize("spelling", REGULAR)
def test_a_time_is_read_the_same_whatever_stands_above_it(spelling, rng):
    times = [datetime(1850, 1, 1) + timedelta(days=days) for days in rng.uniform(0, 150_000, 300).tolist()]
    spellings = [spelling] * 200 + rng.choice(REGULAR, 100).tolist()
    cells = [*map(datetime.strftime, times, spellings), *ODD]
    assert like_the_first(pl.Series(cells)) and not like_the_first(pl.Series(["n/a", *cells]))
    # Padding takes a cell the general way, which reads each on its own.
    general = np.hstack(times_and_clocks(pl.Series([cell and f" {cell}" for cell in cells])))
    np.testing.assert_allclose(np.hstack(times_and_clocks(pl.Series(cells))), general, rtol=0, atol=1e-5)


def test_the_zone_is_taken_off_the_time_but_not_off_the_clock():
    cells = ["2024-03-31T01:59:00+01:00", "2024-03-31T03:00:00+02:00", "2024-03-30T20:31:00-04:30"]
    times, clocks = times_and_clocks(pl.Series(cells))
    assert times[:, 0].tolist() == [datetime.fromisoformat(cell).timestamp() for cell in cells]
    assert (clocks[:, 0] - times[:, 0]).tolist() == [3_600, 7_200, -16_200]


def test_lines_are_split_as_a_regular_expression_splits_them(rng):
    # The last two start like packed data.
    pieces = ["\n", "\n", "\r", "a", " ", '"', "\0", "\ufeff", "#", ",", "é", "x^", "x\x01"]
    for size in rng.integers(8, size=300):
        text = "".join(pieces[index] for index in rng.integers(len(pieces), size=size))
        lines = re.split(r"\r\n|\r|\n", text)
        assert split_lines(text).to_list() == (lines if lines[-1] else lines[:-1])


@pytest.mark.parametrize("special", [[], ['"a,b"'], ['"a""b"'], ['5" pipe']])
def test_quoted_cells_are_split_as_the_csv_module_splits_them(special, rng):
    records = [",".join(cells) for cells in rng.choice(["", "1", '""', '"a"', '" b "', *special], (50, 3))]
    assert split_cells(pl.Series(records), ",")[0].to_list() == sum(csv.reader(records), [])


def test_a_released_block_gives_the_same_cells(rng):
    lines = [f"{row},w{row},{row / 7}" if row % 9 else "1,2" for row in range(1, 200)]
    (block,) = TableReader("t", Reading()).blocks_of(["\n".join(["a,b,c", *lines, ""]).encode()])
    rows, columns = rng.integers(len(block), size=40), rng.integers(3, size=40)
    before = block.cells(rows, columns).to_list()
    block.release()
    assert block.cells(rows, columns).to_list() == before and None in before
    assert "_split" not in vars(block)
