"""Limits lie above what users bring, and past one the refusal comes before the memory runs out."""

import gzip
import json
import resource
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from helpers import normal_table, run, run_process, write

from immuno_cli import limits
from immuno_cli.reading.sample import read_sample
from immuno_cli.reading.sources import read_bytes
from immuno_cli.settings import Reading, Settings


def test_two_thousand_columns_work(rng):
    table = pl.DataFrame(rng.normal(size=(40, 2000)).round(4), [f"c{n}" for n in range(2000)], orient="row")
    table.write_csv("wide.csv")
    assert len(json.loads(run("train", "wide.csv", "-o", "m.npz", "--format", "json").out)["columns"]) == 2000
    table[:1].with_columns(c1234=1e4).write_csv("new.csv")
    assert run("detect", "m.npz", "new.csv").column("anomaly_reason")[0].startswith("c1234=")


def test_too_many_columns():
    names = ",".join(f"c{n}" for n in range(limits.COLUMNS + 1))
    write("t", names + "\n" + "1," * limits.COLUMNS + "1\n")
    assert "limit of 5,000" in run("train", "t", "-o", "m", status=2).err


def test_too_many_categories():
    pl.DataFrame({"code": np.arange(limits.CATEGORIES + 1)}).write_csv("t")
    assert "limit is 10,000" in run("train", "t", "-o", "m", "--categorical", "code", status=2).err


@pytest.mark.parametrize(
    ("flag", "limit"), [("--window", limits.WINDOW), ("--max-detectors", limits.DETECTORS)]
)
def test_settings_past_their_limit(flag, limit):
    assert f"{limit:,}" in run("train", "t", "-o", "m", flag, limit + 1, status=2).err


def test_too_many_features(rng):
    pl.DataFrame(rng.normal(size=(1500, 70)), orient="row").write_csv("t")
    error = run(
        "train", "t", "-o", "m", "--algorithm", "matrix", "--preset", "paper", "--window", 300, status=2
    ).err
    assert "limit is 20,000" in error


def test_too_large_settings_file():
    write("c.yaml", "#" * (limits.CONFIG_BYTES + 1))
    assert "limit of 1 MiB" in run("train", "t", "-o", "m", "--config", "c.yaml", status=2).err


def test_a_long_cell_is_kept(n_models):
    row = f'10,100,"{"long, " * 200_000}"'
    assert row in run("detect", n_models["clustered"], write("t", f"a,b,note\n{row}\n")).out


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this cap")
@pytest.mark.parametrize(
    ("start", "filler", "cause"),
    [
        (b"", b"a", "longer than the limit"),
        (b"", b"," * (2**20 - 1) + b"\n", "limit"),
    ],
    ids=["one line", "separators"],
)
def test_gigabytes_are_refused_under_a_memory_cap(start, filler, cause, n_models):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    write("t.gz", gzip.compress(start) + gzip.compress(filler * (2**22 // len(filler))) * 1000)
    done = run_process("detect", n_models["clustered"], "t.gz", "--jobs", 1, status=2, preexec_fn=cap)
    assert cause in done.err


def test_long_input_is_sampled_evenly_in_stretches(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 5_000)
    normal_table(50_000).with_row_index().write_csv("t")
    sample = read_sample(["t"], Reading(), Settings())
    kept = sample.numbers([0])[:, 0]
    assert sample.rows_read == 50_000 and 3_500 <= len(kept) <= 5_000
    assert np.histogram(kept, 5, (0, 50_000))[0].min() >= 600
    assert np.array_equal(sample.breaks[1:], np.diff(kept) > 1) and sample.breaks.sum() <= 25


@pytest.mark.parametrize("window", [1, 10])
def test_a_category_that_sampling_drops_stays_known(monkeypatch, window):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 2_000)
    row = pl.int_range(20_000)
    mode = pl.when(row.is_between(6_010, 6_050)).then(pl.lit("service")).otherwise(pl.format("m{}", row % 2))
    table = normal_table(20_000).with_columns(mode=mode)
    table.write_csv("t")
    kept = read_sample(["t"], Reading(), Settings()).numbers_in_input
    assert kept[(kept >= 6_000) & (kept < 6_200)].tolist() == list(range(6_001, 6_013)) and all(
        np.diff(kept) > 0
    )
    run("train", "t", "-o", "m.npz", "--window", window)
    judged = run("detect", "m.npz", write("new", table[5_990:6_050].write_csv() + "10,100,other\n"))
    assert ["unseen" in reason for reason in judged.column("anomaly_reason")] == [False] * 60 + [True]


def test_parquet_with_long_text_comes_in_small_pieces():
    pl.DataFrame({"a": range(3_000)}).with_columns(text=pl.lit("x" * 8_000)).write_parquet("t")
    pieces = list(read_bytes("t", Reading()))
    assert max(map(len, pieces)) < 2**20
    assert pl.read_csv(b"".join(pieces)).equals(pl.read_parquet("t"))


@pytest.mark.parametrize("limit", ["WHOLE_ROWS", "WHOLE_CELLS", "KEPT_BYTES"])
def test_job_that_keeps_every_row_has_a_limit(limit, monkeypatch, n_models):
    monkeypatch.setattr(limits, limit, 100)
    normal_table().write_csv("t")
    assert "limit of" in run("accept", n_models["clustered"], "t", "-o", "m", status=2).err


PEAK_OF_READING = """
from immuno_cli import limits
from immuno_cli.reading.sample import read_sample
from immuno_cli.settings import Reading, Settings
limits.SAMPLE_BYTES = 2**24
read_sample(["-"], Reading(), Settings())
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_stays_flat_on_a_long_pipe():
    megabyte = (b"10.5," + b"x" * 250 + b"\n") * 4096
    command = [sys.executable, "-c", PEAK_OF_READING]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"a,note\n")
        process.stdin.writelines([megabyte] * 600)
        peak_kilobytes = int(process.communicate()[0])
    assert peak_kilobytes < 300_000
