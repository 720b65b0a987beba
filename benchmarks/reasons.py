"""How often the reason starts with the column that a gross fault was put into."""

import numpy as np
from common import arguments, print_table
from joblib import Parallel, delayed
from tables import split

from immuno_cli import AnomalyDetector
from immuno_cli.settings import ALGORITHMS

ROWS, DEVIATIONS = 500, 10


def measure(path, algorithm):
    """The shares of faulty rows that alarm, and that alarm with the right column first."""
    train, test, anomalous = split(path, seed=0, dirty=False)
    rng = np.random.default_rng(0)
    rows = test[~anomalous][:ROWS].copy()
    columns = rng.choice(np.flatnonzero(train.std(axis=0) > 0), len(rows))
    rows[np.arange(len(rows)), columns] += (
        rng.choice([-1, 1], len(rows)) * DEVIATIONS * train.std(axis=0)[columns]
    )
    results = AnomalyDetector(algorithm, window=1).fit(train).explain(rows)
    named = results["anomaly_reason"].str.extract(r"^column_(\d+)=").cast(int).fill_null(0).to_numpy() - 1
    return (results["anomaly_status"] == "anomaly").mean(), (named == columns).mean()


def main():
    paths, rows = sorted((arguments(__doc__).data / "tables").glob("*.npz")), []
    for algorithm in ALGORITHMS:
        alarmed, right = np.array(Parallel(-1)(delayed(measure)(path, algorithm) for path in paths)).T
        worst = ", ".join(f"{paths[index].stem} {right[index]:.0%}" for index in right.argsort()[:3])
        rows.append(
            [
                algorithm,
                f"{alarmed.mean():.1%}",
                f"{right.mean():.1%}",
                f"{right.sum() / alarmed.sum():.1%}",
                worst,
            ]
        )
    print_table(
        ["Algorithm", "Alarms", "Alarms with the right column first", "The same, of alarms", "Worst sets"],
        rows,
    )


if __name__ == "__main__":
    main()
