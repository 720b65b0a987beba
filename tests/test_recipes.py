"""The recipes of docs/operations.md, run as written by a shell that has nothing but a PATH."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
from helpers import IMMUNO, ROOT, run, sensor_log, write
from operations import PATIENCE, Live, append, events, faulty_log, log_model, metrics, wait_until

HEADER, LINES = faulty_log()
SPIKE = 40
FOLDERS = [Path(IMMUNO).parent, Path(shutil.which("jq") or "/bin/jq").parent, os.defpath]
ENVIRONMENT = {"PATH": os.pathsep.join(map(str, FOLDERS))}


def recipe(heading, index=0):
    section = (ROOT / "docs/operations.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[index]


def shell(script, environment=ENVIRONMENT):
    command = ["/bin/sh", "-ec", script]
    done = subprocess.run(command, env=environment, input="", capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


@contextmanager
def pipeline(script):
    options = {"env": ENVIRONMENT, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(["/bin/sh", "-c", script], **options) as process:
        try:
            yield Live(process)
        finally:
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(PATIENCE)


@pytest.fixture(autouse=True)
def model_and_log(in_own_folder, tmp_path_factory):
    shutil.copy(log_model(tmp_path_factory), "model.npz")
    write("log.csv", HEADER + "".join(LINES))


def test_cron():
    command = recipe("Run from cron").split(maxsplit=5)[5]
    command = command.replace("/srv/pump", str(Path.cwd())).replace("/opt/immuno/bin/immuno", IMMUNO)
    text = Path("log.csv").read_text()
    write("log.csv", "")
    for piece in (text[:5000], text[5000:]):
        append("log.csv", piece)
        done = shell(command, environment={})
        assert (done.stdout, done.stderr) == ("", "")
    assert Path("judged.csv").read_text() == run("detect", "model.npz", "log.csv").out
    assert metrics("pump.prom")["immuno_rows_total"] == len(LINES)
    assert any(event["start_row"] <= SPIKE + 1 <= (event["end_row"] or 0) for event in events())


def test_tail_follows_a_log_through_its_rotation():
    expected = run("detect", "model.npz", "log.csv", "--only-anomalies").out.splitlines(keepends=True)
    write("log.csv", HEADER + "".join(LINES[: SPIKE + 1]))
    with pipeline(recipe("Watch a live log")) as watch:
        seen = [watch.line()]
        while seen[-1] and not seen[-1].startswith(LINES[SPIKE].rstrip()):
            seen.append(watch.line())
        Path("log.csv").rename("log.csv.1")
        write("log.csv", HEADER + "".join(LINES[SPIKE + 1 :]))
        seen += [watch.line() for _ in expected[len(seen) :]]
    assert seen == expected


def test_tail_without_a_header():
    def log_a_spike():
        append("log.csv", LINES[SPIKE])
        return watch.has_output()

    with pipeline(recipe("Watch a live log", 1)) as watch:
        # Nothing tells when tail has opened the file, so rows are added until one comes through.
        wait_until(log_a_spike)
        line = watch.line()
    assert line.startswith(LINES[SPIKE].rstrip()) and "s0=80" in line


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_jq():
    assert "2025-01-06 00:40:00\thigh\ts0" in shell(recipe("Pick fields with jq")).stdout.splitlines()


def test_a_lower_rate_gives_fewer_alarms():
    sensor_log(3000, seed=4).write_csv("log.csv")
    loose, usual, strict = map(int, shell(recipe("Choose a rate")).stdout.split())
    assert loose > usual >= strict


def test_dismissing_a_false_alarm():
    assert "s0=80" in shell(recipe("Dismiss a false alarm")).stdout
    old, new = (
        run("detect", name, "log.csv").column("anomaly_status") for name in ("model.npz", "model-2.npz")
    )
    assert old[SPIKE] == "anomaly" and set(new[SPIKE : SPIKE + 10]) == {"normal"}
    assert new[100:] == old[100:] and "anomaly" in new[100:]


def test_teaching_a_fault():
    kinds = dict(line.rsplit(" ", 1) for line in shell(recipe("Teach a fault")).stdout.splitlines())
    assert kinds["2025-01-06 01:40:00"] == "surge" and "unknown" in kinds.values()


def test_retraining_after_drift():
    sensor_log(600, seed=4).with_columns(pl.col("s0") + 10).write_csv("log.csv")
    shell(recipe("Retrain after drift"))
    assert run("detect", "model.npz", "log.csv").column("anomaly_status").count("anomaly") > 550
    assert (pl.read_csv("judged-3.csv")["anomaly_status"] == "normal").sum() > 550


@pytest.mark.skipif(not shutil.which("jq"), reason="jq is not installed")
def test_incidents_are_told_once():
    first, second = (shell(recipe("Be told of incidents")).stdout for _ in range(2))
    assert first.startswith("open #1 high: s0=80 (expected about") and second == ""
