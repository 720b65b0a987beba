"""scan on unlabelled tables, planted typos and whole series, beside peers.

docs/accuracy.md gives the protocols.
"""

import json
import warnings
from functools import reduce
from operator import add
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from common import arguments, print_table
from joblib import Parallel, delayed
from monitoring import command
from pyod.models import ecod, iforest, knn
from scoring import EventTally
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.preprocessing import StandardScaler

from immuno_cli import AnomalyDetector

PEERS = {"IForest": lambda: iforest.IForest(random_state=0), "ECOD": ecod.ECOD, "KNN": knn.KNN}
METHODS = ("scan", *PEERS)
PARTS = "all / tuning / set aside"


def judged(method, frame):
    """Scores, and from scan the reasons too. Peers get z-scores of the numeric columns."""
    if method == "scan":
        return AnomalyDetector().scan(frame).select(score="anomaly_score", reason="anomaly_reason")
    numbers = StandardScaler().fit_transform(frame.select(pl.selectors.numeric()).to_numpy())
    with warnings.catch_warnings(action="ignore"):
        return pl.DataFrame({"score": PEERS[method]().fit(numbers).decision_scores_, "reason": ""})


def in_parts(items):
    """All, those that the defaults were chosen on, and every third, set aside."""
    return [items, [item for index, item in enumerate(items) if index % 3 != 2], items[2::3]]


def table(method, path, seed):
    with np.load(path) as data:
        rows = np.random.default_rng(seed).permutation(len(data["y"]))[:10_000]
        values, labels = data["X"][rows].astype(float), data["y"][rows]
    scores = (
        AnomalyDetector().scan(values)["anomaly_score"]
        if method == "scan"
        else judged(method, pl.DataFrame(values))["score"]
    )
    return (
        (roc_auc_score(labels, scores), average_precision_score(labels, scores))
        if labels.any()
        else (np.nan, np.nan)
    )


def tables(folder, seeds):
    paths, lines = sorted(folder.glob("*.npz")), []
    for method in METHODS:
        runs = [Parallel(-1)(delayed(table)(method, path, seed) for path in paths) for seed in range(seeds)]
        parts = [*in_parts(runs[0]), np.vstack(runs)]
        lines.append([method, *("{:.3f} / {:.3f}".format(*np.nanmean(part, axis=0)) for part in parts)])
    print_table(["Method", "All", "Tuning", "Set aside", f"All, {seeds} draws"], lines)


def typos(method, frame, seed):
    """The share of rows with a typo that come on top, and the share of those whose reason starts with it."""
    rng = np.random.default_rng(seed)
    frame = frame[rng.permutation(len(frame))[:3_000]]
    numeric, count = frame.select(pl.selectors.numeric()), max(len(frame) // 100, 5)
    values = numeric.to_numpy().astype(float)
    rows, columns = rng.choice(len(frame), count, replace=False), rng.integers(numeric.width, size=count)
    values[rows, columns] *= rng.choice([10, 0.1], count)
    found = judged(method, frame.with_columns(pl.DataFrame(values.round(6), numeric.columns, orient="row")))
    on_top = np.isin(rows, found["score"].arg_sort(descending=True)[: 2 * count])
    named = (
        found["reason"]
        .gather(rows)
        .fill_null("")
        .str.starts_with(pl.Series(numeric.columns).gather(columns) + "=")
    )
    return on_top.mean(), named.filter(on_top).mean() or 0


def diamonds(method, frame):
    """The wrong rows among the top 20, and the rows with a zero whose reason names just its zeros."""
    x, y, z = map(pl.col, "xyz")
    wrong = (
        (x * y * z == 0)
        | ((200 * z / (x + y) - pl.col("depth")).abs() > 5)
        | ((x - y).abs() > 1)
        | (pl.col("table") > 90)
    )
    found = frame.hstack(judged(method, frame))
    zeros = pl.col("reason").str.count_matches(r"\b[xyz]=0 ") == pl.sum_horizontal(x == 0, y == 0, z == 0)
    named = found.filter(x * y * z == 0, zeros, ~pl.col("reason").str.contains("carat|price"))
    return found.top_k(20, by="score").select(wrong.sum()).item(), len(named)


def mixed(folder):
    frames, lines = (
        [pl.read_csv(folder / f"{name}.csv").drop_nulls() for name in ("diamonds", "penguins")],
        [],
    )
    for method in METHODS:
        shares = [np.mean([typos(method, frame, seed) for seed in range(3)], axis=0) for frame in frames]
        top, named = diamonds(method, frames[0])
        if method == "scan":
            lines.append([method, *("{:.0%}; {:.0%}".format(*own) for own in shares), f"{top}; {named}"])
        else:
            lines.append([method, *(f"{own[0]:.0%}" for own in shares), top])
    print_table(["Method", "Typos in diamonds", "Typos in penguins", "Diamonds as published"], lines)


def scanned(frame):
    with TemporaryDirectory() as folder:
        frame.write_csv(f"{folder}/series.csv")
        events = map(json.loads, command("scan", f"{folder}/series.csv", "--incidents", "-").splitlines())
    return [event["row"] - 1 for event in events if event["event"] != "close" and event["problem"] != "gap"]


def z_score(frame):
    """Alarms with up to 10 rows between them are one alert."""
    values = frame[:, 1].cast(pl.Float64)
    rows = ((values - values.mean()).abs() > 4 * values.std()).arg_true().to_numpy().astype(int)
    return rows[np.diff(rows, prepend=-99) > 11].tolist()


def tally(method, path):
    frame = pl.read_csv(path, infer_schema=False)
    return EventTally.of(method(frame[:, :2]), frame[:, 2].cast(int).to_numpy(), 0)


def series(data):
    lines = []
    for name, method in {"scan": scanned, "z-score over the whole file, 4σ": z_score}.items():
        lines.append([name])
        for folder in ("cloud", "nab"):
            tallies = Parallel(-1)(
                delayed(tally)(method, path) for path in sorted((data / folder).glob("*.csv"))
            )
            lines[-1].append(" / ".join(f"{reduce(add, part).f1:.2f}" for part in in_parts(tallies)))
    print_table(["Method", f"Cloud: {PARTS}", f"NAB: {PARTS}"], lines)


if __name__ == "__main__":
    given = arguments(__doc__, seeds=3)
    tables(given.data / "tables", given.seeds)
    mixed(given.data / "mixed")
    series(given.data)
