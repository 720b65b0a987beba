"""Many files and compare's grid, on local cores and on a real Dask cluster on 127.0.0.1."""

import gzip
import json
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest
from helpers import normal_table, run, run_process, sensor_log, write
from joblib import Parallel, delayed
from operations import PATIENCE, log_model, metrics, wait_until

from immuno_cli.errors import ImmunoError
from immuno_cli.jobs import workers

COMPARE = ("compare", "labelled.csv", "--label-column", "label", "--repeats", 2, "--format", "json")
COMPARE += ("--algorithm", "clustered")


@pytest.fixture
def model(tmp_path_factory):
    return log_model(tmp_path_factory)


@pytest.fixture
def logs():
    return [write(f"{seed}.csv", sensor_log(200, seed).write_csv()) for seed in range(1, 5)]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    # Without an address of their own, the status pages listen on every interface even with the dashboard off.
    local = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs=local,
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as started,
        distributed.Client(started, set_as_default=False) as client,
    ):
        yield client


def serial(model, paths, *flags):
    return {path: run("detect", model, path, "--jobs", 1, *flags).out for path in paths}


def results(folder="out"):
    return {path.name: path.read_text() for path in Path(folder).glob("[!.]*")}


def figures(outcome):
    return [{key: row[key] for key in row if "seconds" not in key} for row in json.loads(outcome.out)]


def test_threads_change_nothing(model):
    sensor_log(70_000, seed=2).write_csv("long.csv")
    assert run("detect", model, "long.csv", "--jobs", 3).out == serial(model, ["long.csv"])["long.csv"]


def test_each_file_gets_its_own_result_and_a_bad_one_spoils_none(model, logs):
    paths = [*logs[:2], write("bad.csv", "x,y\n1,2\n"), "absent.csv", *logs[2:]]
    outcome = run_process("detect", model, *paths, "-o", "out/", "--jobs", 2, "--fail-on-anomaly", status=2)
    bad, absent = outcome.err.splitlines()
    assert "bad.csv" in bad and "absent.csv" in absent
    assert results() == serial(model, logs)


def test_a_folder_takes_the_other_flags(model, logs):
    write("far.csv.gz", gzip.compress(sensor_log(20).with_columns(s0=99).write_csv().encode()))
    form, flags = ("--format", "jsonl", "--only-anomalies"), ("--metrics-file", "m.prom", "--fail-on-anomaly")
    run("detect", model, *logs, "far.csv.gz", "-o", "out/", "--jobs", 1, *form, *flags, status=1)
    assert results()["far.jsonl"] == serial(model, ["far.csv.gz"], *form)["far.csv.gz"] != ""
    assert metrics()["immuno_rows_total"] == 820


def test_a_file_with_nothing_to_judge_is_named(model, logs):
    outcome = run("detect", model, *logs, write("empty.csv", ""), "-o", "out/", "--jobs", 1)
    assert "empty.csv: no row was judged" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["1.csv", "-o", "."], "also an input"),
        (["1.csv", "old/1.csv", "-o", "out/"], "two inputs"),
        (["-", "-o", "out/"], "not a pipe"),
        (["1.csv", "-o", "out/", "--state", "s"], "one series"),
        (["1.csv", "-o", "out/", "--metrics-file", "1.csv"], "also an input"),
        (["1.csv", "--scheduler", "tcp://127.0.0.1:1"], "-o FOLDER/"),
    ],
)
def test_what_a_folder_cannot_do_is_refused(model, logs, arguments, words):
    assert words in run("detect", model, *arguments, status=2).err


def test_a_local_worker_that_dies_is_reported():
    with pytest.raises(ImmunoError, match="worker process died"), workers.workers(2, None):
        Parallel()(delayed(os._exit)(1) for _ in range(2))


def test_detect_on_a_cluster_outlives_a_bad_file(model, logs, cluster):
    paths, address = [write("bad.csv", b"\0\1\2\n"), *logs], cluster.scheduler.address
    outcome = run_process("detect", model, *paths, "-o", "out/", "--scheduler", address, status=2)
    assert outcome.err.count("\n") == 1 and "bad.csv" in outcome.err
    assert results() == serial(model, logs)


def kill_a_worker_during(command, cluster):
    """Both workers are held up until they have jobs, so that the one killed is sure to lose some."""
    cluster.wait_for_workers(2, timeout=PATIENCE)
    processes = cluster.run(os.getpid)
    scheduler = cluster.cluster.scheduler

    def busy():
        return [address for address in processes if scheduler.workers[address].processing]

    with ThreadPoolExecutor(1) as pool:
        try:
            for process in processes.values():
                os.kill(process, signal.SIGSTOP)
            outcome = pool.submit(run, *command, "--scheduler", cluster.scheduler.address)
            wait_until(lambda: busy() or outcome.done())
            os.kill(processes.pop(busy()[0]), signal.SIGKILL)
        finally:
            for process in processes.values():
                os.kill(process, signal.SIGCONT)
        return outcome.result(PATIENCE)


def test_detect_on_a_cluster_outlives_a_worker(model, logs, cluster):
    kill_a_worker_during(("detect", model, *logs, "-o", "out/"), cluster)
    assert results() == serial(model, logs)


def test_compare_on_a_cluster_outlives_a_worker(cluster):
    faults = normal_table(30, seed=1).with_columns(pl.col("a") + 3, label=1)
    pl.concat([normal_table(200).with_columns(label=0), faults]).write_csv("labelled.csv")
    assert figures(kill_a_worker_during(COMPARE, cluster)) == figures(run(*COMPARE, "--jobs", 1))


def test_an_address_without_a_scheduler(model, logs, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        outcome = run("detect", model, *logs, "-o", "out/", "--scheduler", address, status=2)
    assert f"no Dask scheduler answers at {address}" in outcome.err


def test_without_dask_the_extra_is_named(model, logs, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    outcome = run("detect", model, *logs, "-o", "out/", "--scheduler", "tcp://127.0.0.1:1", status=2)
    assert "[dask]" in outcome.err


def test_a_fleet_trained_on_a_cluster_is_the_local_one(cluster):
    hosts = [sensor_log(100, seed).with_columns(host=pl.lit(f"h{seed}")) for seed in range(3)]
    data = write("fleet.csv", pl.concat(hosts).write_csv())
    run("train", data, "-o", "local.npz")
    with pytest.importorskip("distributed").get_task_stream(cluster) as tasks:
        run("train", data, "-o", "remote.npz", "--scheduler", cluster.scheduler.address)
    assert tasks.data and run("detect", "remote.npz", data).out == run("detect", "local.npz", data).out
