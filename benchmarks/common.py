"""What the benchmarks share."""

import argparse
from pathlib import Path

import numpy as np

MOST = 5_000


def arguments(description, *, data=True, **options):
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("data", type=Path, help="folder with tables/, skab/, tep/, nab/ and cloud/")
    for name, default in options.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    return parser.parse_args()


def print_table(header, rows):
    """As Markdown, ready for the docs."""
    for line in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, line)) + " |", flush=True)
    print()


def split(path, seed, dirty):
    with np.load(path) as data:
        rows, labels = data["X"].astype(float), data["y"]
    rng = np.random.default_rng(seed)
    normal, anomalous = (rng.permutation(np.flatnonzero(labels == label)) for label in (0, 1))
    train, test = normal[: len(normal) // 2][:MOST], normal[len(normal) // 2 :]
    if len(test) > MOST:
        anomalous, test = anomalous[: max(30, int(len(anomalous) * MOST / len(test)))], test[:MOST]
    if dirty:
        moved = min(max(1, int(0.02 * len(train))), len(anomalous) // 2)
        train, anomalous = rng.permutation(np.r_[train, anomalous[:moved]]), anomalous[moved:]
    test = np.r_[test, anomalous]
    return rows[train], rows[test], labels[test] == 1
