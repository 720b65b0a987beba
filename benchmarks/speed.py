"""Speed and memory beside the peers, on generated data. docs/speed.md gives the method."""

import contextlib
import tempfile
import time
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
    seconds,
    write_generated,
)

from immuno_cli import AnomalyDetector
from immuno_cli.algorithms.protocol import SelfSet
from immuno_cli.model.recipe import Recipe
from immuno_cli.settings import resolve


def processes(repeats):
    for name, rows in (("train", 20_000), ("10", 10), ("1M", 1_000_000)):
        write_generated(f"{name}.csv", rows, seed=rows)
    seconds(
        f"{IMMUNO} train train.csv -o m.npz",
        *(f"{PEER} {kind} train {kind}.pkl train.csv" for kind in ("usual", "tuned")),
        repeats=1,
    )
    for size in ("1M", "10"):
        own, usual, tuned = seconds(
            f"{IMMUNO} detect m.npz {size}.csv -o own.csv",
            *(f"{PEER} {kind} detect {kind}.pkl {size}.csv {kind}.csv" for kind in ("usual", "tuned")),
            repeats=repeats,
        )
        yield ratio(f"`detect`, {size} rows", "usual script", own, usual)
        yield ratio(f"`detect`, {size} rows", "tuned script", own, tuned)
    for size, data in (("1M", "1M.csv"), ("20,000", "train.csv")):
        times = seconds(
            f"{IMMUNO} train {data} -o big.npz", f"{PEER} usual train big.pkl {data}", repeats=repeats
        )
        yield ratio(f"`train`, {size} rows", "usual script", *times)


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


def memory():
    """Peak memory and time at two sizes."""
    write_generated("10M.csv", 10_000_000)
    for job, command in (("`detect`", "detect m.npz"), ("`train`", "train -o big.npz")):
        for source, line in (("file", "{0} {1}.csv"), ("pipe", "cat {1}.csv | {0}")):
            runs = [cost(line.format(f"{IMMUNO} {command}", size)) for size in ("1M", "10M")]
            yield [f"{job}, {source}", *("{:.0f} MB, {:.1f} s".format(*run) for run in runs)]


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
    repeats = arguments(__doc__, data=False, repeats=5).repeats
    compile_package()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        rows = list(processes(repeats))
        with threadpool_limits(1):
            rows += [*in_memory(repeats), *v_detector(repeats)]
        print_table(["Job", "immuno", "Peer", "Peer's time", "Ratio"], rows)
        print_table(["Peak memory and time", "1M rows", "10M rows"], memory())
        print_table(["Live verdict, median", "Slowest"], latency())


if __name__ == "__main__":
    main()
