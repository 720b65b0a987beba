"""With --state, any number of runs write what one run would."""

import errno
import gzip
import resource
import shutil
import subprocess
import sys
import time
from itertools import pairwise, product
from pathlib import Path

import polars as pl
import pytest
from helpers import ALGORITHMS, normal_table, run, run_process, write
from operations import append, events, faulty_log, lines_in, live, log_model, metrics, started, wait_until

from immuno_cli.jobs.detect import run as detection
from immuno_cli.judging import judge

HEADER, LINES = faulty_log()
WHOLE = HEADER + "".join(LINES)
# In the warm-up, on the spike, among missing cells, in an incident, in the stuck run and at the pause.
CUTS = [0, 1, 1, 5, 40, 41, 62, 105, 130, 170, 195, 240, 241, len(LINES)]
FLAGS = ("--state", "s", "-o", "out", "--incidents", "incidents.jsonl")


def rows(start, stop=None):
    return "".join(LINES[start:stop])


def assert_like_one_run(model, *flags, text=WHOLE):
    one = ("--state", "one.state", "-o", "one", "--incidents", "one.jsonl")
    run("detect", model, write("whole.csv", text), *one, *flags)
    assert Path("out").read_bytes() == Path("one").read_bytes()
    assert Path("out").read_bytes().decode() == run("detect", model, "whole.csv", *flags).out
    assert events() == events("one.jsonl") and len(events()) >= 4


@pytest.fixture
def model(tmp_path_factory):
    return log_model(tmp_path_factory)


@pytest.fixture
def each_model(tmp_path_factory, algorithm):
    return log_model(tmp_path_factory, algorithm)


@pytest.mark.parametrize(("algorithm", "form"), [*product(ALGORITHMS, ["csv"]), ("clustered", "jsonl")])
def test_a_series_in_many_files(each_model, form):
    for index, (start, stop) in enumerate(pairwise(CUTS)):
        run("detect", each_model, write(f"{index}.csv", HEADER + rows(start, stop)), *FLAGS, "--format", form)
    assert_like_one_run(each_model, "--format", form)


@pytest.mark.parametrize(("algorithm", "line_end"), [*product(ALGORITHMS, ["\n"]), ("clustered", "\r\n")])
def test_a_growing_file_cut_at_any_byte(each_model, line_end, rng):
    text = WHOLE.replace("\n", line_end)
    first_end = text.index("\n", len(HEADER) + 2)
    cuts = [0, 0, 3, len(HEADER), first_end, *sorted(rng.integers(200, len(text), 6)), len(text)]
    for start, stop in pairwise(cuts):
        append("log.csv", text[start:stop])
        assert run("detect", each_model, "log.csv", *FLAGS).err == ""
    assert_like_one_run(each_model)


def test_a_pipe_without_a_header_continues_a_file(each_model):
    run("detect", each_model, write("log.csv", HEADER + rows(0, 105)), *FLAGS)
    run_process("detect", each_model, *FLAGS, "--no-header", stdin=rows(105).encode())
    assert_like_one_run(each_model)


def test_a_series_in_two_pipes(model):
    for part in (rows(0, 170), rows(170)):
        run_process("detect", model, *FLAGS, stdin=(HEADER + part).encode())
    assert_like_one_run(model)


def test_a_run_with_nothing_new_is_healthy(model):
    run("detect", model, write("log.csv", WHOLE), *FLAGS, "--fail-on-anomaly", status=1)
    assert run("detect", model, "log.csv", *FLAGS, "--fail-on-anomaly").err == ""
    assert_like_one_run(model)


def test_a_line_that_stays_unfinished_is_reported_once(model):
    write("log.csv", HEADER + rows(0, 20) + LINES[20][:-3])
    first, second, third = (run("detect", model, "log.csv", *FLAGS).err for _ in range(3))
    assert (first, third) == ("", "") and "log.csv is not judged from line 22 on" in second
    append("log.csv", LINES[20][-3:] + rows(21))
    run("detect", model, "log.csv", *FLAGS)
    assert_like_one_run(model)


@pytest.mark.parametrize(
    ("count", "next_file", "line"), [(20, "day.csv", 21), (20, "2.csv", 21), (1, "2.csv", 1)]
)
def test_a_last_line_that_is_left_behind_is_reported(model, count, next_file, line):
    run("detect", model, write("day.csv", HEADER + rows(0, count).rstrip()), *FLAGS)
    status = 2 if next_file == "day.csv" else 0
    outcome = run("detect", model, write(next_file, HEADER + rows(count)), *FLAGS, status=status)
    assert "day.csv" in outcome.err and f"from line {line} on" in outcome.err
    assert lines_in("out") == len(LINES)


def rename():
    return Path("log.csv").rename("log.csv.1")


def rename_freely():
    return Path("log.csv").rename("yesterday.csv")


def copy():
    return shutil.copy("log.csv", "log.csv-20250106")


def compress():
    return write("log.csv.1.gz", gzip.compress(Path("log.csv").read_bytes()))


@pytest.mark.parametrize("rotate", [rename, rename_freely, copy, compress])
@pytest.mark.parametrize("named", [False, True])
def test_rows_written_just_before_a_rotation_are_judged_once(model, rotate, named):
    run("detect", model, write("log.csv", HEADER + rows(0, 50)), *FLAGS)
    append("log.csv", rows(50, 105))
    paths = [rotate(), "log.csv"] if named else [rotate() and "log.csv"]
    write("log.csv", "")
    for text in ("", HEADER + rows(105, 200), rows(200)):
        append("log.csv", text)
        assert run("detect", model, *paths, *FLAGS).err == ""
    assert_like_one_run(model)


@pytest.mark.parametrize("cut", [20, 150, 280])
def test_a_truncated_file_is_read_from_its_top_whatever_its_new_size(model, cut):
    run("detect", model, write("log.csv", HEADER + rows(0, cut)), *FLAGS)
    run("detect", model, write("log.csv", HEADER + rows(cut)), *FLAGS, status=2)
    assert_like_one_run(model)


def test_files_that_were_read_are_not_read_again(model):
    paths = [write("1.csv.gz", gzip.compress((HEADER + rows(0, 99)).rstrip().encode()))]
    run("detect", model, *paths, *FLAGS)
    paths.append(write("2.csv", HEADER + rows(99)))
    for _ in range(2):
        run("detect", model, *paths, *FLAGS)
    assert_like_one_run(model)


def test_equal_and_earlier_times_are_not_skipped(model):
    for text in (HEADER + rows(20, 30), rows(29, 30), rows(0, 5)):
        append("log.csv", text)
        run("detect", model, "log.csv", *FLAGS)
    assert lines_in("out") == 17


def test_appended_rows_follow_the_columns_of_the_output(n_models):
    for name, text in (("1.csv", "a,b\n10,100\n"), ("2.csv", "b;a\n101;11\n")):
        run("detect", n_models["clustered"], write(name, text), *FLAGS)
    assert Path("out").read_text().splitlines()[2].startswith("11,101,")


def test_a_second_run_is_refused_while_the_first_holds_the_state(model):
    with live(model, "--state", "s") as first:
        first.send(HEADER + rows(0, 1))
        first.line()
        assert "another run" in run("detect", model, write("log.csv", WHOLE), *FLAGS, status=2).err
        assert not Path("out").exists()
    # The first was killed, and that frees the lock.
    run("detect", model, "log.csv", *FLAGS)


def test_a_full_disk_loses_and_repeats_nothing(model):
    run("detect", model, write("log.csv", HEADER + rows(0, 105)), *FLAGS)
    before, limit = Path("out").read_bytes(), Path("out").stat().st_size + 1000
    append("log.csv", rows(105))

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    # Without -B, Python would leave its cached modules cut short at the limit too, and break later runs.
    command = [sys.executable, "-B", "-m", "immuno_cli", "detect", model, "log.csv", *FLAGS]
    failed = subprocess.run(command, preexec_fn=fill_disk, capture_output=True, text=True)
    assert failed.returncode == 2 and failed.stderr.startswith("immuno: error: out: ")
    assert Path("out").read_bytes() == before
    run("detect", model, "log.csv", *FLAGS)
    assert_like_one_run(model)


def test_rows_are_taken_back_if_the_state_cannot_be_saved(model, monkeypatch):
    def fail(state, path):
        raise OSError(errno.ENOSPC, "No space left on device", path)

    run("detect", model, write("log.csv", HEADER + rows(0, 50)), *FLAGS, "--metrics-file", "m.prom")
    before = metrics()
    append("log.csv", rows(50))
    with monkeypatch.context() as patch:
        patch.setattr(detection, "save_state", fail)
        run("detect", model, "log.csv", *FLAGS, "--metrics-file", "m.prom", status=2)
    assert metrics() == before
    run("detect", model, "log.csv", *FLAGS)
    assert_like_one_run(model)


def test_a_killed_run_loses_and_repeats_no_row(n_models):
    count, flags = 150_000, ("--state", "s", "-o", "out")
    write("log.csv", "row,a,b,note\n" + "".join(f"{row},10,100,{'x' * 40}\n" for row in range(count)))
    with started("detect", n_models["clustered"], "log.csv", *flags):
        wait_until(lambda: Path("out").exists() and Path("out").stat().st_size > 2**22)
    run("detect", n_models["clustered"], "log.csv", *flags)
    written = Path("out").read_text().splitlines()[1:]
    assert [int(line.split(",")[0]) for line in written] == list(range(count))


def test_half_a_line_from_a_killed_run_does_not_spoil_the_next(model):
    run("detect", model, write("log.csv", HEADER + rows(0, 20)), *FLAGS)
    append("out", LINES[20][:9])
    append("log.csv", rows(20, 21))
    run("detect", model, "log.csv", *FLAGS)
    assert Path("out").read_text().splitlines()[-1].startswith(LINES[20].rstrip())


def test_what_others_add_to_the_output_stays(model):
    run("detect", model, write("log.csv", HEADER + rows(0, 20)), *FLAGS)
    append("out", "a remark")
    append("log.csv", rows(20, 21))
    run("detect", model, "log.csv", *FLAGS)
    *_, remark, row = Path("out").read_text().splitlines()
    assert remark == "a remark" and row.startswith(LINES[20].rstrip())


def test_an_idle_run_keeps_the_last_report(model):
    run("detect", model, write("log.csv", HEADER + rows(0, 20)), *FLAGS, "--report", "r.html")
    before = Path("r.html").read_bytes()
    run("detect", model, "log.csv", *FLAGS, "--report", "r.html")
    assert Path("r.html").read_bytes() == before


def test_the_state_of_another_model_is_refused(model, tmp_path_factory):
    run("detect", model, write("log.csv", WHOLE), *FLAGS)
    other = log_model(tmp_path_factory, "matrix")
    assert "another model" in run("detect", other, "log.csv", *FLAGS, status=2).err
    assert_like_one_run(model)


def test_an_accepted_model_goes_on_with_the_state(model):
    run("detect", model, write("log.csv", HEADER + rows(0, 60)), *FLAGS)
    run("accept", model, "out", "-o", "new.npz")
    append("log.csv", rows(60, 70))
    assert len(run("detect", "new.npz", "log.csv", "--state", "s").rows()) == 10


@pytest.mark.parametrize("kind", ["cut short", "text", "model"])
def test_what_is_no_state_is_refused_and_kept(model, kind):
    run("detect", model, write("log.csv", WHOLE), "--state", "s")
    content = {"cut short": Path("s").read_bytes()[:-50], "text": b"a,b\n", "model": model.read_bytes()}[kind]
    outcome = run("detect", model, "log.csv", "--state", write("s", content), status=2)
    assert (outcome.out, outcome.err.count("\n"), Path("s").read_bytes()) == ("", 1, content)


@pytest.mark.parametrize("state", ["log.csv", "log.csv/s", ".", "-"])
def test_a_state_that_cannot_be_written_fails_before_any_row(model, state):
    assert run("detect", model, write("log.csv", WHOLE), "--state", state, status=2).out == ""
    assert Path("log.csv").read_text() == WHOLE


@pytest.mark.parametrize("hosts", [1, 3])
def test_the_decimal_mark_is_kept_though_the_file_ends_before_its_numbers_are_read(hosts, monkeypatch):
    frame = normal_table(300).with_columns(pl.col("b") * 15, host=pl.format("h{}", pl.row_index() % hosts))
    frame.write_csv("past.csv")
    run("train", "past.csv", "-o", "m.npz", "--group-by", "host" if hosts > 1 else "none")
    encode = judge.encode
    monkeypatch.setattr(judge, "encode", lambda *given: (time.sleep(0.1), encode(*given))[1])
    frame.head(50).write_csv("log.csv", separator=";", decimal_comma=True)
    run("detect", "m.npz", "log.csv", "--state", "s", "--jobs", 2)
    append("log.csv", "10;1.500;h0\n")
    assert ";normal;" in run("detect", "m.npz", "log.csv", "--state", "s", "--jobs", 2).out
