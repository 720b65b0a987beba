"""Other commands, formats and shapes of input, each at two sizes, to find the slowest.

docs/speed.md gives the method.
"""

import contextlib
import tempfile
from functools import partial

import numpy as np
import polars as pl
from common import arguments, print_table
from timing import IMMUNO, compile_package, resampled, seconds, write_log, write_long

ROWS = 300_000


def with_holes(frame):
    rng = np.random.default_rng(0)
    return frame.with_columns(column.set(pl.Series(rng.random(len(frame)) < 0.05), None) for column in frame)


def write_inputs(real, share):
    frame = real(int(ROWS * share), 9, 1)
    frame.write_csv("plain.csv")
    frame.write_ndjson("plain.jsonl")
    frame.write_parquet("plain.parquet")
    frame.write_excel("plain.xlsx")
    frame.with_columns(note=pl.format('said "ok", entry {}', pl.row_index())).write_csv("quoted.csv")
    frame.with_columns(pl.col("x0") + 1_000).write_csv("faults.csv")
    frame.with_columns(label=pl.row_index() % 50 == 0).write_csv("labelled.csv")
    with_holes(frame).write_csv("holes.csv")
    write_long("long-past.csv", 30_000, 10)
    write_long("long.csv", len(frame), 10, 3_000)
    write_log("hosts-past.csv", 300, 2, hosts=len(frame) // 1_000)
    write_log("hosts.csv", 1_000, 2, 300, hosts=len(frame) // 1_000)


JOBS = {
    "`detect`": "detect m.npz plain.csv",
    "`evaluate`": "evaluate m.npz labelled.csv --label-column label",
    "`detect`, JSON lines in": "detect m.npz plain.jsonl",
    "`detect`, JSON lines out": "detect m.npz plain.csv --format jsonl",
    "`detect`, Parquet in and out": "detect m.npz plain.parquet -o out.parquet",
    "`detect`, Excel in": "detect m.npz plain.xlsx",
    "`detect`, quoted text": "detect m.npz quoted.csv",
    "`detect`, 5% of cells missing": "detect m.npz holes.csv",
    "`detect`, every row an anomaly": "detect m.npz faults.csv",
    "`detect --report`": "detect m.npz plain.csv --report out.html",
    "`teach`": "teach m.npz faults.csv --as high -o taught.npz",
    "`detect`, a taught model": "detect taught.npz plain.csv",
    "`detect`, long rows under `--pivot`": "detect pivot.npz long.csv",
    "`scan --top 20`": "scan plain.csv --top 20",
    "`train`, 30 and 300 hosts of 300 rows": "train hosts-past.csv -o hosts.npz",
    "`detect --incidents`, those hosts": "detect hosts.npz hosts.csv --incidents -",
}


def main():
    given = arguments(__doc__, repeats=3)
    real, times = partial(resampled, given.data.resolve() / "tables/shuttle.npz"), []
    compile_package()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        real(20_000, 9, 0).write_csv("train.csv")
        for share in (0.1, 1):
            write_inputs(real, share)
            models = ("train train.csv -o m.npz", "train long-past.csv --pivot tag -o pivot.npz")
            seconds(*(f"{IMMUNO} {line}" for line in models), repeats=1)
            times.append(seconds(*(f"{IMMUNO} {line}" for line in JOBS.values()), repeats=given.repeats))
    lines = [
        [job, f"{small:.2f} s", f"{large:.2f} s"] for job, small, large in zip(JOBS, *times, strict=True)
    ]
    print_table(["Job", f"{ROWS // 10:,} rows", f"{ROWS:,} rows"], lines)


if __name__ == "__main__":
    main()
