"""Real processes on pipes that stay open."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import normal_table, run, run_process, write
from operations import PATIENCE, events, lines_in, live, metrics, started, wait_until


@pytest.fixture
def model(n_models):
    return n_models["clustered"]


def test_each_verdict_comes_while_the_pipe_is_open(model):
    with live(model) as detect:
        detect.send("a,b\n10,100\n")
        assert detect.line().startswith("a,b,anomaly_score")
        assert ",normal," in detect.line()
        detect.send("10,9")
        detect.send("00\n")
        assert detect.line().startswith("10,900,")
        assert detect.end() == (0, "")


def test_a_stream_without_a_header_is_judged_from_its_first_row(model):
    with live(model, "--no-header") as detect:
        detect.send("50,100\n")
        line = detect.line()
        assert line.startswith("50,100,") and ",anomaly,high," in line
        assert detect.end() == (0, "")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_state_with_its_open_incident(model, stop):
    flags = ("--state", "s", "--incidents", "incidents.jsonl", "-o", "out.csv", "--metrics-file", "m.prom")
    with live(model, *flags) as detect:
        detect.send("a,b\n10,100\n50,100\n")
        wait_until(lambda: Path("m.prom").exists() and metrics()["immuno_rows_total"] == 2)
        assert lines_in("out.csv") == 3
        assert detect.end(stop) == (0, "")
    run("detect", model, write("more.csv", "a,b\n" + "10,100\n" * 20), *flags)
    assert [(event["event"], event["start"]) for event in events()] == [("open", 2), ("close", 2)]
    assert lines_in("out.csv") == 23


def test_without_a_state_a_signal_closes_the_incident(model):
    with live(model, "--incidents", "incidents.jsonl", "-o", "out.csv") as detect:
        detect.send("a,b\n50,100\n")
        wait_until(lambda: lines_in("incidents.jsonl") == 1)
        assert lines_in("out.csv") == 2
        assert detect.end(signal.SIGINT) == (0, "")
    assert [event["event"] for event in events()] == ["open", "close"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_stream_loses_neither_the_old_file_nor_its_own_rows(model, stop):
    with live(model, "-o", write("out.csv", "old\n")) as detect:
        detect.send("a,b\n10,100\n")
        wait_until(lambda: lines_in("out.csv.partial") == 2)
        status, message = detect.end(stop)
    assert Path("out.csv").read_text() == "old\n" and lines_in("out.csv.partial") == 2
    assert stop == signal.SIGKILL or (status == 2 and "out.csv.partial" in message)


def test_a_restarted_stream_keeps_the_rows_and_events_of_the_last(model):
    flags = ("-o", write("out.csv", "old\n"), "--incidents", write("incidents.jsonl", "old\n"))
    write("out.csv.partial", "earlier\n")
    with live(model, *flags) as detect:
        detect.send("a,b\n50,100\n")
        wait_until(lambda: lines_in("incidents.jsonl") == 2)
        assert "out.csv.partial.2" in detect.end(signal.SIGTERM)[1]
    run_process("detect", model, *flags, stdin=b"x,y\n1,2\n", status=2)
    assert Path("out.csv.partial").read_text() == "earlier\n" and lines_in("out.csv.partial.2") == 2
    assert Path("incidents.jsonl").read_text().startswith("old\n{")
    run_process("detect", model, *flags, stdin=b"a,b\n50,100\n")
    assert [event["event"] for event in events()] == ["open", "close"]


def test_a_finished_stream_replaces_the_old_file(model):
    run_process("detect", model, "-o", write("out.csv", "old\n"), stdin=b"a,b\n10,100\n")
    assert lines_in("out.csv") == 2 and [path.name for path in Path().iterdir()] == ["out.csv"]


def test_a_signal_in_the_middle_of_a_file_is_an_error(model):
    with started("detect", model, write("big.csv", "a,b\n" + "10.0000,100.000\n" * 250_000)) as process:
        process.stdout.readline()
        process.terminate()
        rows = process.stdout.read()
        assert process.wait(PATIENCE) == 2 and b"interrupted" in process.stderr.read()
    assert rows.endswith(b"\n") and rows.count(b"\n") < 250_000


def test_a_reader_that_leaves_causes_no_message_and_no_failure(model):
    write("big.csv", "a,b\n" + "50,100\n" * 20_000)
    with started("detect", model, "big.csv", "--fail-on-anomaly") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, b"")


def test_rows_that_a_closed_pipe_refused_come_again(model):
    write("log.csv", "a,b\n10,100\n11,101\n")
    with started("detect", model, "log.csv", "--state", "s") as process:
        process.stdout.close()
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, b"")
    assert run("detect", model, "log.csv", "--state", "s").column("a") == ["10", "11"]


def test_a_named_pipe_is_live_too(model):
    os.mkfifo("pipe")
    with live(model, "pipe") as detect, Path("pipe").open("wb", buffering=0) as pipe:
        pipe.write(b"a,b\n10,100\n")
        detect.line()
        assert ",normal," in detect.line()


def test_detect_never_imports_scikit_learn(n_model):
    normal_table(50).write_csv("n.csv")
    command = [sys.executable, "-X", "importtime", "-m", "immuno_cli", "detect", n_model, "n.csv"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "polars" in imports
    assert not [
        name for name in ("sklearn", "scipy", "joblib", "prometheus_client", "filelock") if name in imports
    ]
