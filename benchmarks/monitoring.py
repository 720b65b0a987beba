"""Incidents on NAB and the cloud monitoring set, beside peers. docs/accuracy.md gives the protocol."""

import json
import tempfile
from functools import partial, reduce
from operator import add
from pathlib import Path

import numpy as np
import polars as pl
from click.testing import CliRunner
from common import arguments, print_table
from joblib import Parallel, delayed
from scoring import EventTally, NabTally, cloud_training_rows, nab_training_rows

from immuno_cli.cli.main import app
from immuno_cli.settings import ALGORITHMS

SETS = {"nab": (NabTally, nab_training_rows), "cloud": (EventTally, cloud_training_rows)}


def command(*words):
    done = CliRunner().invoke(app, [*map(str, words), "--jobs", "1"])
    assert done.exit_code == 0, done.stderr
    return done.stdout


def immune(algorithm, flags, frame, start, name):
    with tempfile.TemporaryDirectory() as folder:
        past, later, model = (Path(folder, file) for file in ("past.csv", "later.csv", "model.npz"))
        frame.head(start).write_csv(past)
        frame.tail(-start).write_csv(later)
        command("train", past, "-o", model, "--algorithm", algorithm)
        events = map(json.loads, command("detect", model, later, "--incidents", "-", *flags).splitlines())
    return [start + e["row"] - 1 for e in events if e["event"] != "close" and e["problem"] != "gap"]


def z_score(limit, frame, start, name):
    """Against the 288 rows before. Alarms with up to 10 rows between them are one alert."""
    values = frame[:, 1].cast(pl.Float64).forward_fill()
    mean, deviation = (
        rolling(288, min_samples=10).shift() for rolling in (values.rolling_mean, values.rolling_std)
    )
    rows = ((values - mean).abs() > limit * deviation).arg_true().to_numpy().astype(int)
    rows = rows[rows >= start]
    return rows[np.diff(rows, prepend=-99) > 11].tolist()


def published(detections, frame, start, name):
    return (detections.filter(file=name)["row"] - 1).to_list()


def tally(method, path):
    kind, training_rows = SETS[path.parent.name]
    frame = pl.read_csv(path, infer_schema=False)
    start = training_rows(len(frame))
    return kind.of(method(frame[:, :2], start, path.name), frame[:, 2].cast(int).to_numpy(), start)


def in_parts(method, folder):
    """The tallies of all files, of those that the defaults were chosen on, and of every third, set aside."""
    tallies = Parallel(-1)(delayed(tally)(method, path) for path in sorted(folder.glob("*.csv")))
    chosen_on = [one for index, one in enumerate(tallies) if index % 3 != 2]
    return [reduce(add, part) for part in (tallies, chosen_on, tallies[2::3])]


def main():
    given = arguments(__doc__, algorithms=",".join(ALGORITHMS))
    methods = {
        f"{algorithm}{' `--adapt 1d`' * adapts}": partial(immune, algorithm, ["--adapt", "1d"] * adapts)
        for algorithm in given.algorithms.split(",")
        for adapts in (True, False)
    } | {f"Rolling z-score, {limit}σ": partial(z_score, limit) for limit in (3, 6)}
    detections = pl.read_csv(given.data / "nab-detections.csv").partition_by("detector", as_dict=True)
    nab_only = {name: partial(published, own) for (name,), own in detections.items()}
    rows = []
    for name, method in (methods | nab_only).items():
        nab = in_parts(method, given.data / "nab")
        cloud = in_parts(method, given.data / "cloud") if name in methods else []
        scores, f1 = (
            " / ".join(texts) for texts in ([f"{t.score:.1f}" for t in nab], [f"{t.f1:.2f}" for t in cloud])
        )
        rows.append([name, scores, f"{nab[0].found} of {nab[0].spans}", nab[0].false, f1])
    parts = "all / tuning / set aside"
    print_table(["Method", f"NAB: {parts}", "Spans found", "False alerts", f"Cloud F1: {parts}"], rows)


if __name__ == "__main__":
    main()
