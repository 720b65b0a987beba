"""How often the reason starts with the column that a gross fault was put into."""

import numpy as np
from common import arguments, print_table
from joblib import Parallel, delayed
from tables import split

from immuno_cli import AnomalyDetector
from immuno_cli.settings import ALGORITHMS

ROWS, DEVIATIONS = 500, 10


def past_the_range(train, values, columns, signs):
    edges = np.where(signs > 0, train.max(axis=0)[columns], train.min(axis=0)[columns])
    return edges + signs * DEVIATIONS * train.std(axis=0)[columns]


def shifted(train, values, columns, signs):
    return values + signs * DEVIATIONS * train.std(axis=0)[columns]


FAULTS = {"10σ past the training range": past_the_range, "10σ added": shifted}


def measure(path, algorithm):
    """For each kind of fault, the shares of rows that alarm, and that alarm with the right column first."""
    train, test, anomalous = split(path, seed=0, dirty=False)
    detector, rng = AnomalyDetector(algorithm, window=1).fit(train), np.random.default_rng(0)
    shares = []
    for fault in FAULTS.values():
        rows = test[~anomalous][:ROWS].copy()
        columns = rng.choice(np.flatnonzero(train.std(axis=0) > 0), len(rows))
        cells = np.arange(len(rows)), columns
        rows[cells] = fault(train, rows[cells], columns, rng.choice([-1, 1], len(rows)))
        results = detector.explain(rows)
        named = results["anomaly_reason"].str.extract(r"^column_(\d+)=").cast(int).fill_null(0).to_numpy()
        shares.append([(results["anomaly_status"] == "anomaly").mean(), (named == columns + 1).mean()])
    return shares


def main():
    paths, rows = sorted((arguments(__doc__).data / "tables").glob("*.npz")), []
    for algorithm in ALGORITHMS:
        runs = np.array(Parallel(-1)(delayed(measure)(path, algorithm) for path in paths))
        for fault, (alarmed, right) in zip(FAULTS, runs.transpose(1, 2, 0), strict=True):
            worst = ", ".join(f"{paths[index].stem} {right[index]:.0%}" for index in right.argsort()[:3])
            shares = (alarmed.mean(), right.mean(), right.sum() / alarmed.sum())
            rows.append([algorithm, fault, *(f"{share:.1%}" for share in shares), worst])
    print_table(
        ["Algorithm", "Fault", "Alarms", "Right column first", "The same, of alarms", "Worst sets"], rows
    )


if __name__ == "__main__":
    main()
