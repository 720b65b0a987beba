"""Generated inputs, and whole processes timed side by side."""

import compileall
import os
import shlex
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

import immuno_cli

IMMUNO = shlex.quote(str(Path(sys.executable).with_name("immuno")))
PEER = shlex.join([sys.executable, str(Path(__file__).resolve().with_name("peer_scripts.py"))])
MONDAY, STEP, DAY = 1_736_121_600, 300, 288
# A small go-between reports the memory, since a child's peak starts at the size of the process it forks from.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1], shell=True, check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def generated(rows, columns, seed):
    """Correlated readings in four operating modes. The seed changes the rows, not their distribution."""
    shape, rng = np.random.default_rng(columns), np.random.default_rng(seed)
    modes, mixing = shape.normal(50, 3, (4, columns)), shape.normal(size=(5, columns))
    values = (
        modes[rng.integers(4, size=rows)]
        + rng.normal(size=(rows, 5)) @ mixing
        + rng.normal(size=(rows, columns))
    )
    return pl.DataFrame(values.round(4), [f"x{index}" for index in range(columns)], orient="row")


def write_generated(path, rows, columns=10, seed=1, make=generated):
    with Path(path).open("wb") as stream:
        for start in range(0, rows, 500_000):
            make(min(500_000, rows - start), columns, [seed, start]).write_csv(
                stream, include_header=not start
            )


def resampled(path, rows, columns, seed):
    """Rows drawn from a real table. A little noise keeps them from being copies."""
    with np.load(path) as data:
        real, rng = data["X"][data["y"] == 0][:, :columns], np.random.default_rng(seed)
    values = real[rng.integers(len(real), size=rows)] * rng.normal(1, 0.01, (rows, real.shape[1]))
    return pl.DataFrame(values.round(4), [f"x{index}" for index in range(real.shape[1])], orient="row")


def write_log(path, rows, columns, start=0, hosts=1, memory=0.0):
    """A row every five minutes from each host, which has its own levels. All follow the time of day.

    A row of a lone host keeps the share `memory` of the one before.
    """
    steps, host = np.divmod(np.arange(rows * hosts), hosts)
    steps += start
    levels = np.random.default_rng(0).uniform(0, 100, (hosts, columns))
    noise = generated(len(steps), columns, start).to_numpy()
    values = lfilter([1 - memory], [1, -memory], noise - 50, axis=0) + 50 + levels[host]
    log = pl.DataFrame((values + 10 * np.sin(2 * np.pi * steps / DAY)[:, None]).round(4))
    names = {"host": "host-" + pl.Series(host).cast(pl.String)} if hosts > 1 else {}
    times = pl.from_epoch(pl.Series(MONDAY + STEP * steps)).dt.strftime("%Y-%m-%d %H:%M:%S")
    pl.DataFrame({"time": times} | names).hstack(log).write_csv(path)


def write_long(path, rows, columns, start=0):
    """The same as rows of a time, a tag and a value."""
    write_log(path, rows // columns, columns, start)
    pl.read_csv(path).unpivot(index="time", variable_name="tag").sort("time", maintain_order=True).write_csv(
        path
    )


def compile_package():
    compileall.compile_dir(Path(immuno_cli.__file__).parent, quiet=1)


def call_seconds(*calls, repeats, before=lambda: None):
    """The median time of each call, over interleaved runs."""
    times = np.zeros((repeats, len(calls)))
    for repeat, index in np.ndindex(times.shape):
        before()
        started = time.perf_counter()
        calls[index]()
        times[repeat, index] = time.perf_counter() - started
    return np.median(times, axis=0)


def seconds(*commands, repeats):
    """The same for shell commands."""
    calls = [
        partial(subprocess.run, line, shell=True, check=True, stdout=subprocess.DEVNULL) for line in commands
    ]
    # Or a command that syncs its output would also wait for the unwritten output of the one before.
    return call_seconds(*calls, repeats=repeats, before=os.sync)


def cost(command):
    """Peak megabytes and seconds of one run."""
    started = time.perf_counter()
    kibibytes = int(subprocess.check_output([sys.executable, "-c", _PEAK, command]))
    return kibibytes * 1024 / 1e6, time.perf_counter() - started


def ratio(job, peer, own, theirs, unit="s"):
    return [job, f"{own:.3g} {unit}", peer, f"{theirs:.3g} {unit}", f"{theirs / own:.1f}×"]
