"""Writes a small model and state of every kind, with what they give, into tests/fixtures/format-N.

    python tests/write_fixtures.py

It adds the cases that have no folder yet. One that has stands for users' files, and is never written again.
In a folder, NAME.csv has the results of NAME.npz on rows.csv. model.state has read the first half of those
rows, and later.csv and later.jsonl have the results and events of the run that read the rest.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from helpers import ALGORITHMS, ROOT, normal_table, run, write
from series import noise, raised, timed

from immuno_cli.store.archive import FORMAT_VERSION

FIXTURES = ROOT / "tests" / "fixtures"
# A state holds whole paths. In the stored ones this stands for the folder.
STORED_FOLDER = "/srv/pump"
# The wording of reasons is no part of a format, so it is not stored.
RESULTS = pl.col("^anomaly_(score|p|status|level|kind)$")
EVENT_FIELDS = ("event", "incident", "row", "start_row", "alarms", "group", "kind", "problem", "ended")
# The flags of the runs that share a state.
STATE_FLAGS = {
    "incident": [],
    "rhythm": ["--adapt", "12h"],
    "fleet": ["--adapt", "20"],
    "pivot": [],
}


def move_state(path, old_folder, new_folder):
    with np.load(path) as stored:
        arrays, text = dict(stored), stored["metadata"].item()
    old, new = (json.dumps(str(folder))[1:-1] for folder in (old_folder, new_folder))
    moved = text.replace(old.encode(), new.encode()) if isinstance(text, bytes) else text.replace(old, new)
    with Path(path).open("wb") as stream:
        np.savez(stream, **arrays | {"metadata": np.array(moved)})


def run_with_state(case):
    """The results and the events of the rows that are new to model.state."""
    flags = ["--state", "model.state", "--incidents", "events.jsonl", *STATE_FLAGS[case]]
    output = run("detect", "model.npz", "rows.csv", *flags).out
    events = map(json.loads, Path("events.jsonl").read_text().splitlines())
    Path("events.jsonl").unlink()
    return output, [{key: event.get(key) for key in EVENT_FIELDS} for event in events]


def train(frame, flags="", name="model"):
    past = write("past.csv", frame.write_csv())
    run("train", past, "-o", f"{name}.npz", "--max-detectors", 12, *flags.split())


def table():
    """Categories, heavy tails and a duration, which bring the guard of relations."""

    def parcels(count, seed):
        rng = np.random.default_rng(seed)
        express, kg = rng.random(count) < 0.4, rng.lognormal(0, 1.3, count).round(2) + 0.1
        sent = np.datetime64("2025-01-06T00:00") + rng.integers(0, 100_000, count)
        minutes = (np.where(express, 600, 3_000) * rng.uniform(0.8, 1.2, count)).astype(int)
        return pl.DataFrame(
            {
                "service": np.where(express, "express", "standard"),
                "sent": sent.astype(str),
                "delivered": (sent + minutes).astype(str),
                "kg": kg.round(2),
                "fee": (2 * kg * rng.uniform(0.95, 1.05, count)).round(2),
            }
        )

    train(parcels(200, 0))
    rows = parcels(20, 1)
    rows[3, "service"], rows[6, "fee"], rows[9, "kg"] = "pigeon", 5 * rows[6, "fee"], None
    rows[12, "delivered"] = rows[12, "sent"]
    return rows


def algorithms():
    for algorithm in ALGORITHMS:
        train(normal_table(100), f"--algorithm {algorithm}", algorithm)
        train(normal_table(100), f"--algorithm {algorithm} --preset paper", f"{algorithm}-paper")
    return normal_table(20, 1).with_columns(a=pl.col("a") + pl.row_index() // 4)


def amended():
    """Accepted rows, taught kinds, a direction and a tolerance."""
    train(normal_table(150), "--direction a=up --tolerance b=25")
    run("accept", "model.npz", write("past.csv", "a,b\n20,100\n"), "-o", "accepted.npz")
    faults = "a,b,fault\n16,140,leak\n17,143,leak\n16,138,leak\n10,50,jam\n"
    run("teach", "accepted.npz", write("past.csv", faults), "--label-column", "fault", "-o", "model.npz")
    Path("accepted.npz").unlink()
    return pl.DataFrame({"a": [10, 20, 2, 10, 17, 10, 40, 12], "b": [100, 100, 100, 120, 141, 55, 100, 108]})


def pump(count, seed):
    flow = noise(count, seed, memory=0.6)
    return timed(flow=90 + 5 * flow, ph=7 + 0.05 * flow + 0.02 * noise(count, seed + 9))


def incident():
    """Windows as summaries. Half way through the rows, an incident is open."""
    train(pump(200, 0), "--window 4")
    return pump(60, 1).with_columns(flow=pl.col("flow") + raised(np.zeros(60), 22, 14, 60))


def rhythm():
    """A daily rhythm and a counter. A new level is taken for normal before the state is saved."""
    hours = np.arange(24 * 14)
    orders = raised(50 + 20 * np.sin(2 * np.pi * hours / 24) + noise(len(hours)), 24 * 10 + 10, 100, 15)
    orders = raised(orders, 24 * 13, 3, 60)
    shop = timed(60, orders=orders, bytes_total=np.cumsum(np.rint(1_000 + 30 * noise(len(hours), 1))))
    train(shop.head(24 * 10))
    return shop.tail(24 * 4)


def fleet():
    """When the state is saved, one newcomer has its own level, and another is still being watched."""

    def hosts(count, levels, seed):
        each = (
            timed(cpu=level + noise(count, seed + level)).with_columns(host=pl.lit(host))
            for host, level in levels.items()
        )
        return pl.concat(each).sort("time", "host")

    train(hosts(100, {"a": 20, "b": 40}, 0), "--group-by host --window 1")
    rows = hosts(120, {"a": 20, "b": 40, "early": 60, "late": 80}, 1)
    step = pl.row_index() // 4
    rows = rows.with_columns(cpu=pl.col("cpu") + 15 * (step.is_between(90, 97) & (pl.col("host") == "early")))
    # Host b falls silent.
    return rows.filter(((pl.col("host") != "late") | (step >= 40)) & ((pl.col("host") != "b") | (step < 80)))


def pivot():
    """The state holds half of a wide row."""

    def long(wide):
        return wide.unpivot(index="time", variable_name="tag").sort("time", maintain_order=True)

    train(long(pump(150, 0)), "--pivot tag --window 1")
    return long(pump(31, 1).with_columns(ph=pl.col("ph") + raised(np.zeros(31), 15, 8, 1)))


def _write_results(output, name):
    pl.read_csv(output.encode()).select(RESULTS).write_csv(name)


def _write_state(case, rows):
    rows.head(len(rows) // 2).write_csv("rows.csv")
    run_with_state(case)
    half_way = Path("model.state").read_bytes()
    rows.write_csv("rows.csv")
    output, events = run_with_state(case)
    _write_results(output, "later.csv")
    write("later.jsonl", "".join(json.dumps(event) + "\n" for event in events))
    move_state(write("model.state", half_way), Path.cwd().resolve(), STORED_FOLDER)


def _write_case(case):
    """Into the current folder. A case trains its models, and gives the rows that they are to judge."""
    rows = case().with_columns(pl.selectors.float().round(3))
    rows.write_csv("rows.csv")
    for model in Path().glob("*.npz"):
        _write_results(run("detect", model, "rows.csv").out, model.with_suffix(".csv"))
    if case.__name__ in STATE_FLAGS:
        _write_state(case.__name__, rows)


if __name__ == "__main__":
    for case in (table, algorithms, amended, incident, rhythm, fleet, pivot):
        if not (target := FIXTURES / f"format-{FORMAT_VERSION}" / case.__name__).exists():
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                _write_case(case)
                os.chdir(ROOT)
                shutil.copytree(folder, target, ignore=shutil.ignore_patterns("past.csv", "*.lock"))
