"""Ways to run the command, and data that many tests share."""

import csv
import io
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from click.testing import CliRunner
from scipy.signal import lfilter

from immuno_cli.cli.main import app
from immuno_cli.settings import ALGORITHMS as ALGORITHMS

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_data"
IMMUNO = str(Path(sys.executable).with_name("immuno"))


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def rows(self, delimiter=","):
        return list(csv.DictReader(io.StringIO(self.out, newline=""), delimiter=delimiter))

    def column(self, name, delimiter=","):
        return [row[name] for row in self.rows(delimiter)]


def _checked(outcome, status):
    assert status is None or outcome.status == status, outcome.err
    assert "Traceback" not in outcome.err and "unexpected" not in outcome.err, outcome.err
    return outcome


def run(*arguments, status=0):
    """Run the command in this process, which saves its start-up. It has no standard input."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return _checked(Outcome(result.exit_code, result.stdout_bytes.decode(), result.stderr), status)


def run_process(*arguments, stdin=b"", status=0, env=None, **options):
    """Run the installed command with an empty environment, as cron does."""
    command = [IMMUNO, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, env=env or {}, timeout=120, **options)
    return _checked(Outcome(done.returncode, done.stdout.decode(), done.stderr.decode()), status)


def write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def normal_table(count=500, seed=0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame({"a": rng.normal(10, 1, count).round(4), "b": rng.normal(100, 5, count).round(4)})


def sensor_log(count=1000, seed=0, memories=(0.0, 0.6, 0.9)):
    """A row a minute. Columns s0, s1, ... have mean 50, deviation 1 and the given lag-1 autocorrelations."""
    rng = np.random.default_rng(seed)
    times = [(datetime(2025, 1, 6) + timedelta(minutes=row)).isoformat(" ") for row in range(count)]
    sensors = {
        f"s{index}": (50 + lfilter([np.sqrt(1 - phi**2)], [1, -phi], rng.standard_normal(count))).round(4)
        for index, phi in enumerate(memories)
    }
    return pl.DataFrame({"time": times, **sensors})
