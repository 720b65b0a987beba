"""Every command and algorithm on inputs of many shapes, to find the slowest cases. All data is generated."""

import contextlib
import tempfile
from datetime import datetime

import numpy as np
import polars as pl
from common import arguments, print_table
from timing import IMMUNO, PEER, compile_package, generated, seconds

from immuno_cli.settings import ALGORITHMS

ROWS = 300_000


def unchanged(frame):
    return frame


def with_time(frame):
    return frame.with_columns(
        time=(pl.lit(datetime(2025, 1, 1)) + pl.duration(seconds=pl.row_index())).dt.to_string("%F %T")
    )


def with_note(frame):
    return frame.with_columns(note=pl.format('said "ok", entry {}', pl.row_index()))


def with_holes(frame):
    rng = np.random.default_rng(0)
    return frame.with_columns(column.set(pl.Series(rng.random(len(frame)) < 0.05), None) for column in frame)


def with_categories(frame):
    rng = np.random.default_rng(0)
    return frame.with_columns(
        mode=rng.choice(["run", "idle", "wash"], len(frame)), site=rng.choice(list("abcdefgh"), len(frame))
    )


# Each case: rows, columns, a change to both tables, and other ways in which it differs.
CASES = {
    "100 rows": (100, 10, unchanged, {}),
    "10 columns": (ROWS, 10, unchanged, {"peer": True}),
    "from a pipe": (ROWS, 10, unchanged, {"pipe": True}),
    "3 columns": (ROWS, 3, unchanged, {"peer": True}),
    "60 columns": (ROWS // 3, 60, unchanged, {"peer": True}),
    "1,500 columns": (ROWS // 60, 1_500, unchanged, {"peer": True}),
    "window 10, with times": (ROWS, 10, with_time, {"window": 10}),
    "window 100, with times": (ROWS, 10, with_time, {"window": 100}),
    "quoted text": (ROWS, 10, with_note, {}),
    "decimal commas": (ROWS, 10, unchanged, {"write": {"separator": ";", "decimal_comma": True}}),
    "5% of cells missing": (ROWS, 10, with_holes, {}),
    "two categorical columns": (ROWS, 10, with_categories, {}),
    "every row an anomaly": (ROWS, 10, unchanged, {"shift": 100, "peer": True}),
    "`jsonl` output": (ROWS, 10, unchanged, {"detect": "--format jsonl"}),
}


def measure(rows, columns, change, ways, repeats):
    train = generated(min(rows, 20_000, 3_000_000 // columns), columns, 2)
    test = generated(rows, columns, 3).with_columns(pl.col("x0") + ways.get("shift", 0))
    change(train).write_csv("train.csv", **ways.get("write", {}))
    change(test).write_csv("test.csv", **ways.get("write", {}))
    source = "cat test.csv | {} -" if ways.get("pipe") else "{} test.csv"
    cells, window = [], ways.get("window", 1)
    for algorithm in ALGORITHMS:
        (learning,) = seconds(
            f"{IMMUNO} train train.csv -o m.npz --algorithm {algorithm} --window {window} 2>&1",
            repeats=1,
        )
        (judging,) = seconds(
            source.format(f"{IMMUNO} detect m.npz -o out.csv {ways.get('detect', '')}"), repeats=repeats
        )
        cells.append(f"{learning:.1f} / {judging:.2f}")
    if not ways.get("peer"):
        return [*cells, ""]
    times = seconds(
        f"{PEER} tuned train p.pkl train.csv", f"{PEER} tuned detect p.pkl test.csv out.csv", repeats=repeats
    )
    return [*cells, "{:.1f} / {:.2f}".format(*times)]


def other_commands(repeats):
    labelled = generated(ROWS, 10, 4).with_columns(label=pl.row_index() % 50 == 0)
    labelled = labelled.with_columns(pl.col("x0") + 20 * pl.col("label"))
    labelled.write_csv("labelled.csv")
    labelled.head(5_000).write_csv("small.csv")
    for title, command in (
        ("`evaluate`", "evaluate m.npz labelled.csv --label-column label"),
        ("`accept`, 5,000 rows", "accept m.npz small.csv -o new.npz"),
        ("`inspect`", "inspect m.npz"),
        ("`compare`, 5,000 rows, 5 seeds", "compare small.csv --label-column label"),
        ("`--help`", "--help"),
    ):
        seconds(f"{IMMUNO} train small.csv -o m.npz --label-column label", repeats=1)
        yield [title, f"{seconds(f'{IMMUNO} {command}', repeats=repeats)[0]:.2f}"]


def main():
    given = arguments(__doc__, data=False, repeats=3, only="")
    compile_package()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        rows = [
            [name, f"{case[0]:,}", *measure(*case, given.repeats)]
            for name, case in CASES.items()
            if given.only in name
        ]
        print_table(["Seconds to `train` / `detect`", "Rows judged", *ALGORITHMS, "Tuned script"], rows)
        if not given.only:
            print_table(["Command", "Seconds"], other_commands(given.repeats))


if __name__ == "__main__":
    main()
