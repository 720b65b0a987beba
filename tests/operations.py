"""A series with faults, and real processes, for the tests of detect's daily work."""

import json
import queue
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from helpers import IMMUNO, run, sensor_log
from prometheus_client.parser import text_string_to_metric_families

# Only a broken run waits this long.
PATIENCE = 60
_trained = {}


def log_model(tmp_path_factory, algorithm="clustered"):
    """A window-10 model of a healthy sensor log, trained once for all tests."""
    if algorithm not in _trained:
        folder = tmp_path_factory.mktemp("log")
        sensor_log().write_csv(folder / "healthy.csv")
        run("train", folder / "healthy.csv", "-o", folder / "m.npz", "--algorithm", algorithm, "--window", 10)
        _trained[algorithm] = folder / "m.npz"
    return _trained[algorithm]


def faulty_log():
    """The header and 300 lines, with a spike, a shift, missing cells, a stuck sensor and a pause."""
    row, log = pl.int_range(pl.len()), sensor_log(340, seed=1)
    log = log.with_columns(
        s0=pl.when(row == 40).then(80.0).when(row.is_between(60, 63)).then(None).otherwise("s0"),
        s1=pl.when(row.is_between(100, 115)).then(pl.col("s1") + 9).otherwise("s1"),
        s2=pl.when(row.is_between(150, 200)).then(50.5).otherwise("s2"),
    )
    header, *lines = log.filter(~row.is_between(240, 279)).write_csv().splitlines(keepends=True)
    return header, lines


def append(path, text):
    with Path(path).open("ab") as stream:
        stream.write(text if isinstance(text, bytes) else text.encode())


def json_lines(text):
    def refuse(word):
        raise ValueError(f"{word} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in text.splitlines()]


def events(path="incidents.jsonl"):
    return json_lines(Path(path).read_text())


def metrics(path="m.prom"):
    families = text_string_to_metric_families(Path(path).read_text())
    return {sample.name: sample.value for family in families for sample in family.samples}


class Live:
    """A running process whose output is awaited line by line."""

    def __init__(self, process):
        self.process, self._lines = process, queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        for line in self.process.stdout:
            self._lines.put(line.decode())
        self._lines.put("")

    def send(self, text):
        self.process.stdin.write(text.encode())
        self.process.stdin.flush()

    def has_output(self):
        return not self._lines.empty()

    def line(self):
        return self._lines.get(timeout=PATIENCE)

    def end(self, signal=None):
        """The exit status and standard error, after a signal or else the end of the input."""
        self.process.send_signal(signal) if signal else self.process.stdin.close()
        return self.process.wait(PATIENCE), self.process.stderr.read().decode()


@contextmanager
def started(*arguments):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([IMMUNO, *map(str, arguments)], env={}, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()
            process.wait()


@contextmanager
def live(*arguments):
    with started("detect", *arguments) as process:
        yield Live(process)


def wait_until(condition):

    for _ in range(PATIENCE * 50):
        if condition():
            return
        time.sleep(0.02)
    raise AssertionError("the awaited state never came")


def lines_in(path):
    return Path(path).read_text().count("\n") if Path(path).exists() else 0
