"""What taught faults add, beside supervised peers. docs/accuracy.md gives the protocols."""

import copy
import warnings
from collections import defaultdict

import numpy as np
import polars as pl
from common import arguments, print_table, split
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.metrics import average_precision_score, roc_auc_score

from immuno_cli import AnomalyDetector
from immuno_cli.errors import ImmunoError
from immuno_cli.settings import ALGORITHMS

WINDOW, WARM_UP = 10, 30
PEERS = {"Random forest": RandomForestClassifier, "Extra trees": ExtraTreesClassifier}
PARTS = ("All", "Tuning", "Set aside")


def parts(count):
    """Every third file was set aside while the method was chosen."""
    aside = np.arange(count) % 3 == 2
    return np.ones(count, bool), ~aside, aside


def taught(detector, rows, labels):
    """A taught copy. Where the examples are refused, the model stays as it is."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return copy.copy(detector).teach(rows, labels)
    except ImmunoError:
        return detector


def one_table(path, seed, count, algorithms, peers):
    """For each method: AUC, AP, false alarms given 1,000 training rows, and whether it refused to learn."""
    train, test, anomalous = split(path, seed, dirty=False)
    moved = np.flatnonzero(anomalous)[: min(count, anomalous.sum() // 2)]
    examples, test, anomalous = test[moved], np.delete(test, moved, axis=0), np.delete(anomalous, moved)

    def figures(scores, threshold=None, refused=np.nan):
        rate = np.nan if threshold is None or len(train) < 1_000 else (scores[~anomalous] > threshold).mean()
        return roc_auc_score(anomalous, scores), average_precision_score(anomalous, scores), rate, refused

    for name in algorithms:
        plain = AnomalyDetector(name, window=1).fit(train)
        yield f"{name}, untaught", figures(plain.anomaly_score(test), -plain.offset_)
        model = taught(plain, examples, "fault")
        yield f"{name}, taught", figures(model.anomaly_score(test), -plain.offset_, model is plain)
    rows = np.vstack([train, examples])
    for name, peer in peers.items():
        fitted = peer(class_weight="balanced", random_state=0).fit(rows, np.arange(len(rows)) >= len(train))
        yield name, figures(fitted.predict_proba(test)[:, 1])


def tables(folder, seeds, count, algorithms, peers):
    paths, results = sorted(folder.glob("*.npz")), defaultdict(list)
    used = np.array([path.stem != "internetads" for path in paths])
    for seed in range(seeds):
        for path in np.array(paths)[used]:
            for method, figures in one_table(path, seed, count, algorithms, peers):
                results[method].append(figures)
    rows = []
    for method, found in results.items():
        own = np.reshape(found, (seeds, -1, 4))
        pairs = [*(own[0, part[used]] for part in parts(len(paths))), own.reshape(-1, 4)]
        rates = own[..., 2][~np.isnan(own[..., 2])]
        rows.append(
            [
                method,
                *("{:.3f} / {:.3f}".format(*pair[:, :2].mean(axis=0)) for pair in pairs),
                f"{rates.mean():.2%} / {rates.max():.2%}" if len(rates) else "",
                f"{own[..., 3].mean():.0%}" if method.endswith(", taught") else "",
            ]
        )
    header = [f"Examples: {count}", *PARTS, f"All, {seeds} splits", "False alarms, mean / worst", "Refused"]
    print_table(header, rows)


def summaries(frame):
    columns = pl.all().exclude("kind", "fault")
    return frame.select(
        columns.rolling_mean(WINDOW, min_samples=1).name.suffix("_mean"),
        columns.rolling_std(WINDOW, min_samples=1).fill_null(0).name.suffix("_deviation"),
    ).to_numpy()


def shares(counts):
    """From one pair of a part and its whole for each kind."""
    counts = np.array(counts)
    return " / ".join(f"{counts[part, 0].sum() / counts[part, 1].sum():.1%}" for part in parts(len(counts)))


def tennessee_eastman(folder, algorithms, peers):
    def read(pattern):
        return [pl.read_csv(path, infer_schema_length=None) for path in sorted(folder.glob(pattern))]

    (train,), examples, runs = read("train.csv"), read("examples-*.csv"), read("fault-*.csv")
    names, faulty = [frame["kind"][0] for frame in examples], [run["fault"].to_numpy() > 0 for run in runs]

    def knowing(detector, frames):
        for frame in frames:
            detector = taught(detector, frame.drop("kind"), frame["kind"])
        return detector

    rows, alarming = [], None
    for algorithm in algorithms:
        plain = AnomalyDetector(algorithm, window=WINDOW).fit(train)
        full, found, alarms_by_run = knowing(plain, examples), defaultdict(list), []
        for index, (name, run, fault) in enumerate(zip(names, runs, faulty, strict=True)):
            run, healthy = run.drop("fault"), ~fault & (np.arange(len(fault)) >= WARM_UP)
            kinds = full.explain(run)["anomaly_kind"]
            alarms = kinds.is_not_null().to_numpy()
            others = knowing(plain, examples[:index] + examples[index + 1 :]).explain(run)["anomaly_kind"]
            others, before = others.filter(fault), plain.predict(run) == -1
            alarms_by_run.append(alarms & fault)
            found["Right kind"].append(((kinds.filter(fault) == name).sum(), alarms[fault].sum()))
            found["Left out: unknown"].append(((others == "unknown").sum(), others.count()))
            found["Detected: untaught"].append((before[fault].sum(), fault.sum()))
            found["Detected: left out"].append((others.count(), fault.sum()))
            found["Detected: taught"].append((alarms[fault].sum(), fault.sum()))
            found["False alarms: untaught"].append((before[healthy].sum(), healthy.sum()))
            found["False alarms: taught"].append((alarms[healthy].sum(), healthy.sum()))
        rows.append([algorithm, *map(shares, found.values())])
        alarming = alarming or alarms_by_run
        print(f"{algorithm} refused: {', '.join(sorted(set(names) - set(full.model_.kinds)))}")
    # The peers name the rows on which the first algorithm alarms.
    for name, peer in peers.items():
        fitted = peer(random_state=0).fit(
            np.vstack([summaries(frame)[WINDOW - 1 :] for frame in examples]),
            np.concatenate([frame["kind"][WINDOW - 1 :] for frame in examples]),
        )
        counts = [
            ((fitted.predict(summaries(run))[alarms] == kind).sum(), alarms.sum())
            for kind, run, alarms in zip(names, runs, alarming, strict=True)
        ]
        rows.append([f"{name} on window summaries", shares(counts), *[""] * (len(found) - 1)])
    print_table([" / ".join(PARTS), *found], rows)


def main():
    given = arguments(__doc__, seeds=3)
    tables(given.data / "tables", given.seeds, 5, ALGORITHMS, PEERS)
    for count in (1, 50):
        tables(given.data / "tables", given.seeds, count, ALGORITHMS[:1], PEERS)
    tennessee_eastman(given.data / "tep", ALGORITHMS, PEERS)


if __name__ == "__main__":
    main()
