"""False incidents on generated healthy metrics, read every five minutes for 30 days after training."""

from itertools import product

import numpy as np
import polars as pl
from common import arguments, print_table
from joblib import Parallel, delayed
from monitoring import immune
from scipy.signal import lfilter

DAY = 288


def remembering(memory, count, rng):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(count + DAY))[DAY:]


KINDS = {
    "Normal noise": lambda count, rng: rng.standard_normal(count),
    "Autocorrelated, 0.9": lambda count, rng: remembering(0.9, count, rng),
    "Autocorrelated, 0.99": lambda count, rng: remembering(0.99, count, rng),
    "Daily rhythm": lambda count, rng: (
        (5 + 4 * np.sin(np.arange(count) * 2 * np.pi / DAY)) * (10 + remembering(0.5, count, rng))
    ),
    "Lognormal": lambda count, rng: rng.lognormal(0, 0.7, count),
    "Counts": lambda count, rng: rng.poisson(3, count),
    "Errors in 3% of rows": lambda count, rng: rng.binomial(1, 0.03, count),
}
# Columns, days of training, and detect's flags.
RUNS = [(1, 3, []), (1, 14, []), (1, 14, ["--adapt", "1d"]), (5, 14, [])]


def false_incidents(kind, columns, days, flags, seed):
    rng, count = np.random.default_rng(seed), (days + 30) * DAY
    metrics = {f"m{index}": KINDS[kind](count, rng).round(3) for index in range(columns)}
    frame = pl.DataFrame({"time": 1_736_121_600 + 300 * np.arange(count)} | metrics)
    return len(immune("clustered", flags, frame, days * DAY, None))


def main():
    seeds = arguments(__doc__, data=False, seeds=10).seeds
    counts = Parallel(-1)(
        delayed(false_incidents)(kind, *run, seed) for kind, run, seed in product(KINDS, RUNS, range(seeds))
    )
    means = np.reshape(counts, (len(KINDS), len(RUNS), seeds)).mean(axis=2)
    titles = [f"{columns} × {days} days {' '.join(flags)}".strip() for columns, days, flags in RUNS]
    print_table(
        ["Metric", *titles],
        [[kind, *map("{:.1f}".format, row)] for kind, row in zip(KINDS, means, strict=True)],
    )


if __name__ == "__main__":
    main()
