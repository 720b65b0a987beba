"""Speed and memory beside the peers. docs/speed.md gives the method."""

import contextlib
import sys
import tempfile
import time
from functools import partial
from subprocess import PIPE, Popen

import numpy as np
import polars as pl
from aisp.nsa import RNSA
from common import arguments, print_table
from pyod.models.knn import KNN
from sklearn.ensemble import IsolationForest
from threadpoolctl import threadpool_limits
from timing import (
    IMMUNO,
    PEER,
    call_seconds,
    compile_package,
    cost,
    generated,
    ratio,
    resampled,
    seconds,
    write_generated,
    write_log,
    write_long,
)

from immuno_cli import AnomalyDetector
from immuno_cli.algorithms.protocol import SelfSet
from immuno_cli.model.recipe import Recipe
from immuno_cli.settings import resolve


class Race:
    """Whole processes, timed in turns. Each row of the result is a job beside one peer."""

    def __init__(self, repeats):
        self.repeats, self.rows = repeats, []

    def run(self, title, own, before="true", fed="", **peers):
        """`before` is run once for each round, and is not timed."""
        commands = [f"{fed} {IMMUNO} {own}", *(f"{fed} {PEER} {line}" for line in peers.values())]
        _, mine, *theirs = seconds(before, *commands, repeats=self.repeats)
        for name, time_taken in zip(peers, theirs, strict=True):
            self.rows.append(ratio(title, f"{name} script", mine, time_taken))
            print(*self.rows[-1], file=sys.stderr)

    def learn(self, data, *kinds, flags=""):
        seconds(
            f"{IMMUNO} train {data} -o m.npz {flags}",
            *(f"{PEER} {kind} train {kind}.pkl {data}" for kind in kinds),
            repeats=1,
        )

    def train(self, title, data, kind="usual"):
        self.run(f"`train`, {title}", f"train {data} -o x.npz", **{kind: f"{kind} train x.pkl {data}"})

    def detect(self, title, data, *kinds, flags="", before="true"):
        peers = {kind: f"{kind} detect {kind}.pkl {data} peer.csv" for kind in kinds}
        self.run(f"`detect`, {title}", f"detect m.npz {data} -o own.csv {flags}", before, **peers)

    def scan(self, title, data):
        self.run(f"`scan`, {title}", f"scan {data} -o own.csv", usual=f"usual scan - {data} peer.csv")


def tables(race, folder):
    real = partial(resampled, folder / "cover.npz")
    for name, make in (("generated", generated), ("real", real)):
        for data, rows in (("train", 20_000), ("10", 10), ("1M", 1_000_000)):
            make(rows, 10, rows).write_csv(f"{data}.csv")
        race.learn("train.csv", "usual", "tuned")
        race.detect(f"1M {name} rows", "1M.csv", "tuned", "usual")
        for job in (race.train, race.scan):
            job(f"1M {name} rows", "1M.csv")
            job(f"20,000 {name} rows", "train.csv")
    race.detect("10 rows", "10.csv", "usual")


def wide(race, folder):
    for title, make, columns, learned, judged in (
        ("60 generated", generated, 60, 20_000, 200_000),
        ("57 real", partial(resampled, folder / "spambase.npz"), 57, 20_000, 200_000),
        ("100 real", partial(resampled, folder / "musk.npz"), 100, 20_000, 100_000),
        ("1,500 generated", generated, 1_500, 2_000, 8_000),
    ):
        make(learned, columns, 1).write_csv("train.csv")
        make(judged, columns, 2).write_csv("test.csv")
        race.learn("train.csv", "tuned")
        race.detect(f"{judged:,} rows of {title} columns", "test.csv", "tuned")
        race.train(f"{learned:,} rows of {title} columns", "train.csv")


def series(race, folder):
    write_log("past.csv", 20_000, 10)
    write_log("new.csv", 1_000_000, 10, 20_000)
    race.learn("past.csv", "usual", "tuned")
    race.detect("a series of 1M rows", "new.csv", "tuned", "usual")
    for flags in ("--incidents events.jsonl", "--adapt 1d", "--state state.npz"):
        race.detect(
            f"that with `{flags.split()[0]}`",
            "new.csv",
            "tuned",
            flags=flags,
            before="rm -f own.csv state.npz",
        )
    # The script has no way to skip what it has judged, so it gets ten new rows.
    write_log("10.csv", 10, 10)
    idle = "detect m.npz new.csv -o own.csv --state state.npz"
    race.run(
        "`detect --state`, an idle run on that log", idle, usual="usual detect usual.pkl 10.csv peer.csv"
    )
    race.train("a series of 20,000 rows", "past.csv")
    race.scan("a series of 1M rows", "new.csv")
    write_log("past.csv", 20_000, 10, memory=0.8)
    write_log("new.csv", 1_000_000, 10, 20_000, memory=0.8)
    race.learn("past.csv", "tuned")
    race.detect("1M rows judged in windows of 10", "new.csv", "tuned")
    race.train("that series", "new.csv")


def formats(race, folder):
    real = partial(resampled, folder / "magic.gamma.npz")
    real(20_000, 10, 0).write_csv("train.csv")
    race.learn("train.csv", "tuned")
    frame = real(1_000_000, 10, 1)
    frame.write_csv("new.csv")
    frame.write_ndjson("new.jsonl")
    frame.write_parquet("new.parquet")
    frame.head(200_000).write_excel("new.xlsx")
    piped = {"tuned": "tuned detect tuned.pkl - peer.csv"}
    race.run("`detect`, 1M real rows from a pipe", "detect m.npz -o own.csv", fed="cat new.csv |", **piped)
    for title, data in (
        ("1M JSON lines", "new.jsonl"),
        ("1M rows of Parquet", "new.parquet"),
        ("200,000 rows of Excel", "new.xlsx"),
    ):
        race.detect(title, data, "tuned")
    write_long("past.csv", 200_000, 10)
    write_long("new.csv", 2_000_000, 10, 20_000)
    race.learn("past.csv", "tuned", flags="--pivot tag")
    race.detect("2M long rows under `--pivot`", "new.csv", "tuned")


def fleet(race, folder):
    write_log("past.csv", 2_000, 5, hosts=100)
    write_log("new.csv", 2_000, 5, 2_000, hosts=100)
    race.learn("past.csv", "fleet")
    race.train("100 hosts", "past.csv", "fleet")
    race.detect("100 hosts", "new.csv", "fleet")


RACES = {job.__name__: job for job in (tables, wide, series, formats, fleet)}


def in_memory(repeats):
    train, rows = generated(20_000, 10, 0).to_numpy(order="c"), generated(200_000, 10, 1).to_numpy(order="c")
    own, forest, knn = AnomalyDetector().fit(train), IsolationForest().fit(train), KNN().fit(train)
    calls = (
        lambda: own.anomaly_score(rows),
        lambda: forest.score_samples(rows),
        lambda: knn.decision_function(rows[:10_000]),
    )
    own_time, forest_time, knn_time = (
        1e6 * call_seconds(*calls, repeats=repeats) / [len(rows), len(rows), 10_000]
    )
    yield ratio("Scoring a row in memory", "IsolationForest", own_time, forest_time, "µs")
    yield ratio("Scoring a row in memory", "PyOD KNN", own_time, knn_time, "µs")
    lone = call_seconds(
        lambda: own.anomaly_score(rows[:1]), lambda: forest.score_samples(rows[:1]), repeats=99
    )
    yield ratio("Scoring a lone row", "IsolationForest", *1e3 * lone, "ms")
    fits = call_seconds(lambda: own.fit(train), lambda: forest.fit(train), repeats=repeats)
    yield ratio("`fit`, 20,000 rows in memory", "IsolationForest", *fits)


def v_detector(repeats, count=512):
    rows = generated(110_000, 10, 0).to_numpy(order="c")
    rows = (rows - rows.min(axis=0)) / np.ptp(rows, axis=0)
    train, rows = rows[:10_000], rows[10_000:]
    given = {"algorithm": "v-detector", "preset": "paper", "max_detectors": count}
    others = {"scale": "none", "coverage": 0.99999}
    own, peer = (
        AnomalyDetector(**given, settings=others),
        RNSA(N=count, r=0.001, r_s=0.05, algorithm="V-detector", seed=0, max_discards=10**6),
    )
    generation, whole, theirs = call_seconds(
        lambda: Recipe.of(resolve(given | others)).place_detectors(
            SelfSet(train, 10, False, np.zeros(len(train))), np.random.default_rng(0)
        ),
        lambda: own.fit(train),
        lambda: peer.fit(train, np.zeros(len(train), int), verbose=False),
        repeats=repeats,
    )
    assert len(own.model_.detectors) == len(peer.detectors[0]) == count
    yield ratio("V-detector, placing detectors", "AISP", generation, theirs)
    yield ratio("V-detector, whole `fit` with p-values", "AISP", whole, theirs)
    normal = train[:1_000]
    times = call_seconds(lambda: own.predict(rows), lambda: peer.predict(normal), repeats=repeats)
    yield ratio("V-detector, scoring a row", "AISP", *1e6 * times / [len(rows), len(normal)], "µs")


def memory(folder):
    """Peak memory and time at two sizes."""
    real = partial(resampled, folder / "cover.npz")
    real(20_000, 10, 0).write_csv("train.csv")
    for size, rows in (("1M", 1_000_000), ("10M", 10_000_000)):
        write_generated(f"{size}.csv", rows, make=real)
        write_log(f"series-{size}.csv", rows, 10, 20_000)
    write_log("past.csv", 20_000, 10)
    seconds(f"{IMMUNO} train train.csv -o m.npz", f"{IMMUNO} train past.csv -o series.npz", repeats=1)
    runs = [cost(f"{IMMUNO} detect series.npz series-{size}.csv") for size in ("1M", "10M")]
    yield ["`detect`, a series with a rhythm", *("{:.0f} MB, {:.1f} s".format(*run) for run in runs)]
    for command in ("detect m.npz", "train -o big.npz", "scan"):
        for source, line in (("file", "{0} {1}.csv"), ("pipe", "cat {1}.csv | {0}")):
            runs = [cost(line.format(f"{IMMUNO} {command}", size)) for size in ("1M", "10M")]
            yield [f"`{command.split()[0]}`, {source}", *("{:.0f} MB, {:.1f} s".format(*run) for run in runs)]


def latency():
    """From writing a row into an open pipe to reading its verdict. Half of the rows are anomalies."""
    rows = generated(200, 10, 7).with_columns(pl.col("x0") + 50 * (pl.row_index() % 2))
    header, *lines = rows.write_csv().encode().splitlines(keepends=True)
    times = []
    with Popen(f"{IMMUNO} detect m.npz --format jsonl", shell=True, stdin=PIPE, stdout=PIPE) as process:
        process.stdin.write(header)
        for line in lines:
            started = time.perf_counter()
            process.stdin.write(line)
            process.stdin.flush()
            process.stdout.readline()
            times.append(time.perf_counter() - started)
    # The first row waits for the command to start.
    return [[f"{1e3 * figure:.0f} ms" for figure in (np.median(times[1:]), max(times[1:]))]]


def main():
    given = arguments(__doc__, repeats=5, only=",".join([*RACES, "calls", "memory"]))
    parts, race, real = given.only.split(","), Race(given.repeats), given.data.resolve() / "tables"
    compile_package()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for job in (RACES[part] for part in parts if part in RACES):
            job(race, real)
        if "calls" in parts:
            with threadpool_limits(1):
                race.rows += [*in_memory(given.repeats), *v_detector(given.repeats)]
        print_table(["Job", "immuno", "Peer", "Peer's time", "Ratio"], race.rows)
        if "memory" in parts:
            print_table(["Peak memory and time", "1M rows", "10M rows"], memory(real))
            print_table(["Live verdict, median", "Slowest"], latency())


if __name__ == "__main__":
    main()
