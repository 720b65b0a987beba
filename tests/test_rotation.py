"""Whatever happens to a followed log, each row is judged once, or the user is told what was not."""

import bz2
import gzip
import json
import lzma
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import run, write
from operations import append, events, faulty_log, json_lines, log_model, metrics

from immuno_cli.jobs.detect import outputs
from immuno_cli.jobs.detect import run as detection
from immuno_cli.reading import log_files, reader

HEADER, LINES = faulty_log()
FLAGS = ("--state", "s", "-o", "out", "--incidents", "incidents.jsonl", "--metrics-file", "m.prom")
BAD_LINES = [b'1,2,3,"oops\n', b"1,2,3,25\xb0C\n", b"\0\0\0\0\n", b"1,2\n", b"1,2,3,4,5,6\n", b'{"s0": 5\n']
# The last two have bad lines at the top of a file, and a late writer to one that was never seen as the log.
SEEDS = sorted({*range(int(os.environ.get("ROTATION_SEEDS", 16))), 35, 67})
PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
NAMES = {
    "numbered": "log.csv.{age}",
    "extension": "log.{age}.csv",
    "addextension": "log.csv.{age}.log",
    "dateext": "log.csv-202501{day:02}",
    "dateext and extension": "log-2025-01-{day:02}.csv",
}


@pytest.fixture
def model(tmp_path_factory):
    return log_model(tmp_path_factory)


def rows(start, stop=None):
    return "".join(LINES[start:stop])


def pick(rng, options):
    return list(options)[rng.integers(len(options))]


def pack(path, suffix=".gz"):
    packed = Path(write(f"{path}{suffix}", PACKERS[suffix](Path(path).read_bytes())))
    shutil.copystat(path, packed)
    Path(path).unlink()
    return packed


class Logger:
    """A writer and its rotation, in a random one of logrotate's modes or by a repointed link."""

    def __init__(self, rng, header):
        self.rng, self.header, self.day = rng, header, 1
        self.mode = pick(rng, ["create", "nocreate", "copytruncate", "copy", "renamecopy", "link"])
        self.name, self.folder = NAMES[pick(rng, NAMES)], Path(pick(rng, [".", ".", "old"]))
        self.packer, self.delay = pick(rng, [None, *PACKERS]), int(rng.integers(2))
        self.repeats_header = rng.random() < 0.7
        self.folder.mkdir(exist_ok=True)
        # The newest comes first. One is from before the first run, and is never to be judged.
        self.archives = [
            (0, Path(write(self.folder / self.name.format(age=1, day=0), header + b"history\n")))
        ]
        self.file = Path("day1.csv" if self.mode == "link" else "log.csv")
        write(self.file, header)
        if self.mode == "link":
            Path("log.csv").symlink_to(self.file)

    def write(self, data):
        append(self.file, data)

    def rotate(self, late):
        """`late` is what the writer adds to the old file before it hears of the rotation."""
        if self.mode == "link":
            old, self.file = self.file, Path(f"day{self.day + 1}.csv")
            Path("log.csv").unlink()
            Path("log.csv").symlink_to(write(self.file, ""))
        else:
            old = self._archive()
        self.day += 1
        yield
        if self.mode in ("create", "nocreate", "link") and old.suffix not in PACKERS:
            append(old, late)
            late = b""
            yield
        self.write((self.header if self.repeats_header and self.mode != "copy" else b"") + late)

    def _archive(self):
        self.archives.insert(0, (self.day, self.file))
        for age, (day, old) in reversed(list(enumerate(self.archives, 1))):
            new = self.folder / (self.name.format(age=age, day=day) + old.suffix * (old.suffix in PACKERS))
            if age > 1 or self.mode in ("create", "nocreate"):
                old.rename(new)
            else:
                shutil.copy(old, new)
            if self.packer and age > self.delay and new.suffix not in PACKERS:
                new = pack(new, self.packer)
            self.archives[age - 1] = day, new
        if self.mode == "renamecopy":
            self.file.unlink()
        if self.mode not in ("copy", "nocreate"):
            write(self.file, "")
        return self.archives[0][1]


def killed_run(model, rng, monkeypatch):
    """Stops before or after saving the state, or within a write, and takes nothing back."""
    steps, save, put = iter(range(rng.integers(8))), detection.save_state, outputs.Output.write

    def step():
        if next(steps, None) is None:
            raise KeyboardInterrupt

    def save_or_die(state, path):
        step()
        save(state, path)
        step()

    def write_or_die(output, data):
        cut = rng.integers(len(data) + 1)
        put(output, data[:cut])
        step()
        put(output, data[cut:])

    with monkeypatch.context() as patch:
        patch.setattr(detection, "save_state", save_or_die)
        patch.setattr(outputs.Output, "write", write_or_die)
        outcome = run("detect", model, "log.csv", *FLAGS, "--jobs", 1, status=None)
    assert outcome.status == 0 or "interrupted" in outcome.err, outcome.err


def as_object(line):
    time, *cells = line.strip().split(",")
    readings = {f"s{place}": float(cell) for place, cell in enumerate(cells) if cell}
    return json.dumps({"time": time, **readings}) + "\n"


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_of_a_log_gives_what_one_clean_run_does(model, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    header, lines = (b"", map(as_object, LINES)) if seed % 4 == 3 else (HEADER.encode(), LINES)
    lines = [line.encode() for line in lines]
    for place in rng.integers(1, len(lines), 6):
        lines.insert(place, pick(rng, BAD_LINES))
    logger = Logger(rng, header)

    def maybe_run():
        if (luck := rng.random()) < 0.2:
            killed_run(model, rng, monkeypatch)
        elif luck < 0.45:
            run("detect", model, "log.csv", *FLAGS, "--jobs", 1)

    parts = [b"".join(lines[start : start + 20]) for start in range(0, len(lines), 20)]
    logger.write(parts.pop(0))
    run("detect", model, "log.csv", *FLAGS)
    for part in parts:
        if rng.random() < 0.4:
            for _ in logger.rotate(late=part if (late := rng.random() < 0.5) else b""):
                maybe_run()
            part = b"" if late else part
            maybe_run()
        cut = rng.integers(len(part) + 1)
        logger.write(part[:cut])
        maybe_run()
        logger.write(part[cut:])
    run("detect", model, "log.csv", *FLAGS)

    whole = write("whole", header + b"".join(lines))
    run("detect", model, whole, "--state", "one.state", "-o", "one", "--incidents", "one.jsonl")
    assert Path("out").read_text() == Path("one").read_text(), vars(logger)
    assert events() == events("one.jsonl") and metrics()["immuno_rows_total"] == len(lines)


def follow(model, status=0):
    return run("detect", model, "log.csv", *FLAGS, status=status)


def judged_times():
    return [line.split(",")[0] for line in Path("out").read_text().splitlines()[1:]]


def times(text):
    return [line.split(",")[0] for line in text.splitlines()]


@pytest.fixture
def followed(model):
    write("log.csv", HEADER + rows(0, 20))
    follow(model)
    append("log.csv", rows(20, 30))


@pytest.mark.parametrize("fate", ["deleted", "zstd", "damaged"])
def test_a_part_that_cannot_be_found_is_told_once_after_the_rest_is_judged(model, followed, fate):
    before = metrics()
    if fate != "deleted":
        name, start = (
            ("log.csv.1.zst", b"\x28\xb5\x2f\xfd") if fate == "zstd" else ("log.csv.1.gz", b"\x1f\x8b")
        )
        write(name, start + bytes(50))
    write("log.csv", HEADER + rows(30, 40))
    (line,) = follow(model, status=2).err.splitlines()
    assert "log.csv from line 22 on" in line and metrics() == before
    assert judged_times() == times(rows(0, 20) + rows(30, 40))
    assert follow(model).err == "" and metrics()["immuno_rows_total"] == 30


def test_a_log_that_was_empty_is_missed_too(model, followed):
    Path("log.csv").rename("log.csv.1")
    write("log.csv", "")
    follow(model)
    append("log.csv", HEADER + rows(30, 40))
    Path("log.csv.1").unlink()
    Path(write("new", HEADER + rows(40, 50))).replace("log.csv")
    assert "log.csv from line 1 on" in follow(model, status=2).err


def test_without_a_new_file_the_old_one_is_judged_but_that_is_no_success(model, followed):
    before = metrics()
    Path("log.csv").rename("log.csv.1")
    assert follow(model).err == "" and metrics() == before and judged_times() == times(rows(0, 30))
    Path("log.csv.1").unlink()
    assert "log.csv: No such file" in follow(model, status=2).err


def test_a_line_that_stays_unfinished_is_no_success(model, followed):
    append("log.csv", LINES[30][:-3])
    follow(model)
    before = metrics()
    follow(model)
    assert metrics() == before and before["immuno_rows_total"] == 30


def test_an_archive_in_another_folder_is_judged_once_if_it_is_named(model, followed):
    Path("far/away").mkdir(parents=True)
    archive = pack(Path("log.csv").rename("far/away/log.csv.1"))
    write("log.csv", HEADER + rows(30, 40))
    for _ in range(2):
        run("detect", model, archive, "log.csv", *FLAGS)
    assert judged_times() == times(rows(0, 40))


def test_backups_and_other_logs_are_no_rotations(model, followed):
    shutil.copy("log.csv", "log.csv.0bak")
    append("log.csv", rows(30, 35))
    Path("host2").mkdir()
    for other in ("log2.csv", "log-2.csv", "log.csv.notes", "host2/log.csv", "host2/log.csv.1"):
        write(other, HEADER + rows(100, 110))
    Path("log.csv").rename("log.csv.1")
    write("log.csv", HEADER + rows(35, 40))
    follow(model)
    assert judged_times() == times(rows(0, 40))


@pytest.mark.parametrize("header", ["time,s0,s1,other\n", "w,x,y,z\n"])
def test_an_old_file_without_the_models_columns_does_not_block_the_new_one(model, followed, header):
    Path("log.csv").rename("log.csv.2")
    write("log.csv", header + rows(30, 35))
    assert "has no column" in follow(model, status=2).err
    Path("log.csv").rename("log.csv.1")
    write("log.csv", HEADER + rows(35, 40))
    assert "log.csv.1 from line 1 on" in follow(model, status=2).err
    assert follow(model).err == "" and judged_times() == times(rows(0, 30) + rows(35, 40))


def test_a_rotation_during_a_run_is_left_to_the_next(model, followed, monkeypatch):
    def rotate_then_save(state, path, save=detection.save_state):
        if not Path("log.csv.2").exists():
            Path("log.csv.1").rename("log.csv.2")
            Path("log.csv").rename("log.csv.1")
            write("log.csv", HEADER + rows(40, 50))
        save(state, path)

    Path("log.csv").rename("log.csv.1")
    write("log.csv", HEADER + rows(30, 40))
    before = metrics()
    monkeypatch.setattr(detection, "save_state", rotate_then_save)
    run("detect", model, "log.csv", *FLAGS, "--jobs", 1)
    assert metrics() == before
    follow(model)
    assert judged_times() == times(rows(0, 50))


def test_a_column_that_a_log_gains_is_told_once(model, followed):
    Path("log.csv").rename("log.csv.1")
    write("log.csv", "extra," + HEADER + "x," + LINES[30])
    assert "no column extra" in follow(model).err
    append("log.csv", "y," + LINES[31])
    assert follow(model).err == ""
    assert Path("out").read_text() == run("detect", model, write("whole", HEADER + rows(0, 32))).out


def test_an_idle_run_reads_nothing(model, monkeypatch):
    write("log.csv", "".join(map(as_object, LINES[:20])))
    follow(model)
    pack(Path("log.csv").rename("log.csv.1"))
    write("log.csv", "".join(map(as_object, LINES[20:40])))
    follow(model)
    for module in (log_files, reader):
        monkeypatch.delattr(module, "read_bytes")
    assert follow(model).err == "" and metrics()["immuno_rows_total"] == 40


def test_json_lines_that_gain_a_key_or_change_a_type_are_judged_once(n_models):
    lines = ['\ufeff{"a":10,"b":100}\n', '{"a":10.5,"b":NaN,"msg":"hi"}\n{"b":1', '01,"a":[1]}\n']
    for text in lines:
        append("log", text)
        run("detect", n_models["clustered"], "log", "--state", "s", "-o", "out.jsonl")
    found = json_lines(Path("out.jsonl").read_text())
    assert [(row["a"], row["b"], row.get("msg")) for row in found] == [
        (10, 100, None),
        (10.5, None, "hi"),
        (None, 101, ""),
    ]
    assert found[2]["anomaly_causes"][0]["problem"] == "unreadable"
