"""Accuracy and false alarms on the ADBench tables, beside PyOD. docs/accuracy.md gives the protocol."""

import warnings

import numpy as np
from common import arguments, print_table, split
from joblib import Parallel, delayed
from pyod.models import ecod, gmm, iforest, knn, lof, ocsvm
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.preprocessing import StandardScaler

from immuno_cli import AnomalyDetector
from immuno_cli.settings import ALGORITHMS

PEERS = {
    "KNN": knn.KNN,
    "LOF": lof.LOF,
    "GMM": lambda: gmm.GMM(random_state=0),
    "IForest": lambda: iforest.IForest(random_state=0),
    "OCSVM": ocsvm.OCSVM,
    "ECOD": ecod.ECOD,
}


def measure(path, method, seed, dirty):
    """ROC AUC, average precision, and the false alarm rate where there are 1,000 training rows."""
    train, test, anomalous = split(path, seed, dirty)
    false_alarms = np.nan
    if method in PEERS:
        scaler = StandardScaler().fit(train)
        with warnings.catch_warnings(action="ignore"):
            scores = PEERS[method]().fit(scaler.transform(train)).decision_function(scaler.transform(test))
    else:
        detector = AnomalyDetector(method, window=1).fit(train)
        scores = detector.anomaly_score(test)
        if len(train) >= 1_000:
            false_alarms = (scores[~anomalous] > -detector.offset_).mean()
    return roc_auc_score(anomalous, scores), average_precision_score(anomalous, scores), false_alarms


def main():
    given = arguments(__doc__, seeds=3)
    paths, methods = sorted((given.data / "tables").glob("*.npz")), [*ALGORITHMS, *PEERS]
    runs = Parallel(-1)(
        delayed(measure)(path, method, seed, dirty)
        for method in methods
        for seed in range(given.seeds)
        for dirty in (False, True)
        for path in paths
    )
    results = dict(zip(methods, np.reshape(runs, (len(methods), given.seeds, 2, len(paths), 3)), strict=True))

    def pair(figures):
        return "{:.3f} / {:.3f}".format(*figures.reshape(-1, 3)[:, :2].mean(axis=0))

    def false_alarms(figures):
        return "" if np.isnan(figures).all() else f"{np.nanmean(figures):.2%} / {np.nanmax(figures):.2%}"

    print_table(
        [
            "Method",
            "Clean",
            "Dirty",
            f"Clean, {given.seeds} splits",
            f"Dirty, {given.seeds} splits",
            "False alarms, mean / worst",
        ],
        [
            [
                method,
                pair(own[0, 0]),
                pair(own[0, 1]),
                pair(own[:, 0]),
                pair(own[:, 1]),
                false_alarms(own[:, 0, :, 2]),
            ]
            for method, own in results.items()
        ],
    )
    rows = []
    for index, path in enumerate(paths):
        own = {method: figures[0, 0, index] for method, figures in results.items()}
        best = max(PEERS, key=lambda peer: own[peer][0])
        rows.append(
            [path.stem, *(pair(own[method]) for method in (*ALGORITHMS, "KNN")), f"{own[best][0]:.3f} {best}"]
        )
    print_table(["Set", *ALGORITHMS, "KNN", "Best peer's AUC"], rows)


if __name__ == "__main__":
    main()
