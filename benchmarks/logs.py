"""Speed on generated logs with times: one series, and a fleet. docs/speed.md gives the method."""

import contextlib
import tempfile

import numpy as np
import polars as pl
from common import arguments, print_table
from timing import IMMUNO, PEER, compile_package, cost, generated, ratio, seconds

MONDAY, STEP, DAY = 1_736_121_600, 300, 288


def write_log(path, rows, columns, start=0, hosts=1):
    """A row every five minutes from each host, which has its own levels. All follow the time of day."""
    steps, host = np.divmod(np.arange(rows * hosts), hosts)
    steps += start
    levels = np.random.default_rng(0).uniform(0, 100, (hosts, columns))
    values = generated(len(steps), columns, start).to_numpy() + levels[host]
    log = pl.DataFrame((values + 10 * np.sin(2 * np.pi * steps / DAY)[:, None]).round(4))
    names = {"host": "host-" + pl.Series(host).cast(pl.String)} if hosts > 1 else {}
    times = pl.from_epoch(pl.Series(MONDAY + STEP * steps)).dt.strftime("%Y-%m-%d %H:%M:%S")
    pl.DataFrame({"time": times} | names).hstack(log).write_csv(path)


def series(repeats):
    write_log("past.csv", 20_000, 10)
    write_log("new.csv", 1_000_000, 10, 20_000)
    seconds(f"{IMMUNO} train past.csv -o m.npz", f"{PEER} tuned train m.pkl past.csv", repeats=1)
    flags = ("", " --incidents incidents.jsonl", " --adapt 1d")
    *own, theirs = seconds(
        *(f"{IMMUNO} detect m.npz new.csv -o own.csv{flag}" for flag in flags),
        f"{PEER} tuned detect m.pkl new.csv peer.csv",
        repeats=repeats,
    )
    for flag, time in zip(flags, own, strict=True):
        yield ratio(f"`detect{flag}`, a series", "tuned script", time, theirs)


def fleet(repeats):
    write_log("past.csv", 2_000, 5, hosts=500)
    write_log("new.csv", 2_000, 5, 2_000, hosts=500)
    for job, own, peer in (
        ("train", "past.csv -o m.npz", "m.pkl past.csv"),
        ("detect", "m.npz new.csv -o own.csv", "m.pkl new.csv peer.csv"),
    ):
        times = seconds(f"{IMMUNO} {job} {own}", f"{PEER} fleet {job} {peer}", repeats=repeats)
        yield ratio(f"`{job}`, 500 hosts", "a forest for each host", *times)


def growth():
    for hosts in (1_000, 10_000):
        write_log("past.csv", 60, 2, hosts=hosts)
        write_log("new.csv", 60, 2, 60, hosts=hosts)
        runs = [cost(f"{IMMUNO} {job}") for job in ("train past.csv -o m.npz", "detect m.npz new.csv")]
        yield [f"{hosts:,}", *("{:.0f} MB, {:.1f} s".format(*run) for run in runs)]


def main():
    repeats = arguments(__doc__, data=False, repeats=3).repeats
    compile_package()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print_table(["Job", "immuno", "Peer", "Peer's time", "Ratio"], [*series(repeats), *fleet(repeats)])
        print_table(["Hosts", "`train`", "`detect`"], growth())


if __name__ == "__main__":
    main()
