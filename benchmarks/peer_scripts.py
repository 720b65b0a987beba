"""What users write today: peer_scripts.py usual|tuned|fleet train|detect|scan MODEL DATA [OUTPUT]"""

import sys

import joblib


def _numbers(frame):
    return frame.select_dtypes("number").to_numpy()


def usual_train(model, data):
    import pandas as pd
    from pyod.models.iforest import IForest

    joblib.dump(IForest(contamination=0.01, random_state=0).fit(_numbers(pd.read_csv(data))), model)


def usual_detect(model, data, output):
    import pandas as pd

    forest, frame = joblib.load(model), pd.read_csv(data)
    scores = forest.decision_function(_numbers(frame))
    frame.assign(score=scores, anomaly=scores > forest.threshold_).to_csv(output, index=False)


def usual_scan(model, data, output):
    import pandas as pd
    from pyod.models.iforest import IForest

    frame = pd.read_csv(data)
    forest = IForest(contamination=0.01, random_state=0).fit(_numbers(frame))
    frame.assign(score=forest.decision_scores_, anomaly=forest.labels_).to_csv(output, index=False)


def _read(data):
    import polars as pl

    if data == "-":
        return pl.read_csv(sys.stdin.buffer)
    readers = {"jsonl": pl.read_ndjson, "parquet": pl.read_parquet, "xlsx": pl.read_excel}
    frame = readers.get(data.rpartition(".")[2], pl.read_csv)(data)
    return frame.pivot("tag", index="time") if "tag" in frame.columns else frame


def tuned_train(model, data):
    from sklearn.ensemble import IsolationForest

    forest = IsolationForest(contamination=0.01, n_jobs=-1, random_state=0)
    joblib.dump(forest.fit(_read(data).drop("time", strict=False).to_numpy()), model)


def tuned_detect(model, data, output):
    forest, frame = joblib.load(model), _read(data)
    # The forest scores on several cores only inside this context, whatever its own n_jobs.
    with joblib.parallel_config("threading", n_jobs=-1):
        scores = forest.decision_function(frame.drop("time", strict=False).to_numpy())
    frame.with_columns(score=scores, anomaly=scores < 0).write_csv(output)


def fleet_train(model, data):
    import polars as pl
    from sklearn.ensemble import IsolationForest

    hosts = pl.read_csv(data).drop("time").partition_by("host", as_dict=True, include_key=False)
    fit = joblib.delayed(lambda rows: IsolationForest(contamination=0.01, random_state=0).fit(rows))
    forests = joblib.Parallel(-1)(fit(rows.to_numpy()) for rows in hosts.values())
    joblib.dump(dict(zip(hosts, forests, strict=True)), model)


def fleet_detect(model, data, output):
    import polars as pl

    forests, hosts = joblib.load(model), pl.read_csv(data).with_row_index().partition_by("host", as_dict=True)
    # Threads, as sending each forest to a process costs more than scoring with it.
    scores = joblib.Parallel(-1, prefer="threads")(
        joblib.delayed(forests[host].decision_function)(rows.drop("index", "time", "host").to_numpy())
        for host, rows in hosts.items()
    )
    scored = [
        rows.with_columns(score=own, anomaly=own < 0)
        for rows, own in zip(hosts.values(), scores, strict=True)
    ]
    pl.concat(scored).sort("index").drop("index").write_csv(output)


if __name__ == "__main__":
    globals()[f"{sys.argv[1]}_{sys.argv[2]}"](*sys.argv[3:])
