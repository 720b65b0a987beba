"""The scripts that users write today: peer_scripts.py usual|tuned train|detect MODEL DATA [OUTPUT]"""

import sys

import joblib


def usual_train(model, data):
    import pandas as pd
    from pyod.models.iforest import IForest

    joblib.dump(IForest(contamination=0.01, random_state=0).fit(pd.read_csv(data).to_numpy()), model)


def usual_detect(model, data, output):
    import pandas as pd

    forest, frame = joblib.load(model), pd.read_csv(data)
    scores = forest.decision_function(frame.to_numpy())
    frame.assign(score=scores, anomaly=scores > forest.threshold_).to_csv(output, index=False)


def tuned_train(model, data):
    import polars as pl
    from sklearn.ensemble import IsolationForest

    forest = IsolationForest(contamination=0.01, n_jobs=-1, random_state=0)
    joblib.dump(forest.fit(pl.read_csv(data).to_numpy()), model)


def tuned_detect(model, data, output):
    import polars as pl

    forest, frame = joblib.load(model), pl.read_csv(data)
    # The forest scores on several cores only inside this context, whatever its own n_jobs.
    with joblib.parallel_config("threading", n_jobs=-1):
        scores = forest.decision_function(frame.to_numpy())
    frame.with_columns(score=scores, anomaly=scores < 0).write_csv(output)


if __name__ == "__main__":
    globals()[f"{sys.argv[1]}_{sys.argv[2]}"](*sys.argv[3:])
