"""Detection on SKAB, Tennessee Eastman and NAB, beside peers. docs/accuracy.md gives the protocols."""

from functools import partial

import numpy as np
import polars as pl
from common import arguments, print_table
from joblib import Parallel, delayed
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from immuno_cli import AnomalyDetector
from immuno_cli.model.calibration import Calibration
from immuno_cli.model.folds import calibration_folds as folds
from immuno_cli.settings import ALGORITHMS

RATE = 0.01


def immune(algorithm, train, window, seed):
    detector = AnomalyDetector(algorithm, window=window, seed=seed).fit(train)
    return lambda frame: detector.predict(frame) == -1


def forest(rows, seed):
    return IForest(random_state=seed).fit(rows).decision_function


def neighbours(rows, seed):
    return KNN().fit(rows).decision_function


def components(rows, seed):
    """Hotelling's T² plus the residual Q, each over its 99th percentile in training."""
    pca = PCA(0.9, svd_solver="full").fit(rows)

    def parts(others):
        inner = pca.transform(others)
        residuals = others - pca.inverse_transform(inner)
        return np.c_[(inner**2 / pca.explained_variance_).sum(axis=1), (residuals**2).sum(axis=1)]

    weights = 1 / np.maximum(np.quantile(parts(rows), 0.99, axis=0), 1e-9)
    return lambda others: parts(others) @ weights


def peer(fit, smoothing, train, window, seed):
    """Z-scores in; scores averaged over the last rows; the threshold from the same folds as ours."""

    def numbers(frame):
        return frame.select(pl.selectors.numeric()).to_numpy()

    def smooth(scores):
        return pl.Series(scores).rolling_mean(smoothing, min_samples=1).to_numpy()

    scaler = StandardScaler().fit(numbers(train))
    rows = scaler.transform(numbers(train))
    pairs = folds(np.arange(len(rows)), smoothing, ordered=True, rng=None)
    held_out = np.concatenate([smooth(fit(rows[learned], seed)(rows))[held] for learned, held in pairs])
    score, threshold = fit(rows, seed), Calibration.of(held_out).threshold(RATE)
    return lambda frame: smooth(score(scaler.transform(numbers(frame)))) > threshold


METHODS = {name: partial(immune, name) for name in ALGORITHMS} | {
    name + suffix: partial(peer, fit, smoothing)
    for name, fit in (("IForest", forest), ("PCA T² + Q", components), ("KNN", neighbours))
    for suffix, smoothing in (("", 1), (", smoothed", 10))
}


def skab(folder, method, seed):
    alarms, faults = [], []
    for path in sorted(folder.glob("valve1-*.csv")):
        frame = pl.read_csv(path, separator=";")
        sensors = frame.drop("anomaly", "changepoint")
        alarms += list(method(sensors.head(400), "auto", seed)(sensors)[400:])
        faults += list(frame["anomaly"][400:] > 0)
    alarms, faults = np.array(alarms), np.array(faults)
    return 2 * (alarms & faults).sum() / (alarms.sum() + faults.sum()), alarms[~faults].mean()


def tennessee_eastman(folder, method, seed):
    read = partial(pl.read_csv, infer_schema_length=None)
    judge, frames = (
        method(read(folder / "train.csv"), 10, seed),
        list(map(read, sorted(folder.glob("fault-*.csv")))),
    )
    alarms = np.concatenate([judge(frame.drop("fault"))[30:] for frame in frames])
    faults = np.concatenate([frame["fault"][30:] > 0 for frame in frames])
    return alarms[faults].mean(), alarms[~faults].mean()


def nab(folder, method, seed):
    found, by_chance, false_alarms = [], [], []
    for path in sorted(folder.glob("*.csv")):
        frame = pl.read_csv(path, infer_schema_length=None)
        cut, values = min(750, int(0.15 * len(frame))), frame.drop("label")
        alarms, labels = method(values.head(cut), "auto", seed)(values)[cut:], frame["label"][cut:].to_numpy()
        events = np.cumsum(np.diff(labels, prepend=0) == 1) * labels
        shifted = [np.roll(alarms, len(alarms) * step // 20) for step in range(2, 19)]
        for span in (events == event for event in range(1, events.max() + 1)):
            found.append(alarms[span].any())
            by_chance.append(np.mean([moved[span].any() for moved in shifted]))
        false_alarms.append(alarms[labels == 0].mean())
    return np.mean(found), np.median(false_alarms), np.mean(by_chance)


def measure(data, name, seed):
    method = METHODS[name]
    return (
        *skab(data / "skab", method, seed),
        *tennessee_eastman(data / "tep", method, seed),
        *nab(data / "nab", method, seed),
    )


def main():
    given = arguments(__doc__, seeds=3)
    seeds = {name: given.seeds if name in ALGORITHMS else 1 for name in METHODS}
    runs = iter(
        Parallel(-1)(
            delayed(measure)(given.data, name, seed) for name in METHODS for seed in range(seeds[name])
        )
    )
    results = {name: np.array([next(runs) for _ in range(count)]) for name, count in seeds.items()}
    line = "{:.3f} / {:.1%}|{:.1%} / {:.2%}|{:.0%} / {:.2%}|{:.0%}"
    rows = [[name, *line.format(*own[0]).split("|")] for name, own in results.items()]
    rows += [
        [f"{name}, mean of {given.seeds} seeds", *line.format(*results[name].mean(axis=0)).split("|")]
        for name in ALGORITHMS
    ]
    print_table(
        [
            "Method",
            "SKAB F1 / false alarms",
            "TEP detected / false alarms",
            "NAB events / false alarms",
            "NAB by chance",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
