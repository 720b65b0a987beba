"""The three forms of output, and the flags for automation."""

import errno
import os
import pty
import subprocess
import time
from pathlib import Path
from unittest.mock import Mock

import polars as pl
import pytest
from helpers import IMMUNO, normal_table, run, write
from operations import append, json_lines, metrics
from prometheus_client.parser import text_string_to_metric_families

from immuno_cli import errors
from immuno_cli.jobs.detect.outputs import Output

ADDED = ["anomaly_score", "anomaly_p", "anomaly_status", "anomaly_level", "anomaly_reason"]
MIXED = "a,b,note\n10,100,fine\n50,100,far\nERR,100,unread\n,,empty\n10\ninf,100,endless\n"
STATUSES = ["normal", "anomaly", "normal", "invalid", "invalid", "anomaly"]


@pytest.fixture
def model(n_models):
    return n_models["clustered"]


@pytest.mark.parametrize("mark", [",", ";", "\t", "|"])
def test_csv_keeps_the_text_and_the_separator_of_the_input(model, mark):
    rows = [["B", " a", "note"], ["1.0e2", "010.00", "=1+1"], ["900", " 10", f'"x{mark} ""y""\nz"']]
    rows.append(["100", "10", "\x1b[31mé"])
    records = [mark.join(row) for row in rows]
    outcome = run("detect", model, write("in.csv", "\n".join(records) + "\n"))
    assert all(f"\n{record}{mark}" in "\n" + outcome.out for record in records)
    assert list(outcome.rows(mark)[0]) == rows[0] + ADDED
    assert outcome.column("anomaly_status", mark) == ["normal", "anomaly", "normal"] and outcome.err == ""


def test_results_line_up_after_short_rows_and_trailing_separators(model):
    outcome = run("detect", model, write("in.csv", MIXED + "10,100,x,\n"))
    assert outcome.column("anomaly_status") == [*STATUSES, "normal"]
    assert outcome.column("anomaly_reason")[4].startswith("row has 1 of 3 cells")


def test_aligned_columns_keep_their_count(model):
    outcome = run("detect", model, write("in.txt", "a   b\n10  100\n10\n50  100\n"))
    cells = pl.Series(outcome.out.splitlines()).str.count_matches(r'"[^"]*"|\S+')
    assert cells.to_list() == [7] * 4


def test_files_are_joined_under_the_first_header(model):
    paths = [
        write("1.csv", "a,b\n10,100\n"),
        write("2.csv", "b;a\n100;50\n"),
        write("3.csv", "a,b,\n9,99,\n"),
    ]
    outcome = run("detect", model, *paths)
    assert outcome.column("a") == ["10", "50", "9"]
    assert outcome.column("anomaly_status") == ["normal", "anomaly", "normal"]
    assert "other columns" in run("detect", model, "1.csv", write("4.csv", MIXED), status=2).err


def test_jsonl_has_the_values_of_csv_and_the_reason_in_parts(model):
    rows = run("detect", model, write("in.csv", MIXED)).rows()
    run("detect", model, "in.csv", "-o", "out.jsonl")
    objects = json_lines(Path("out.jsonl").read_text())
    assert list(objects[0]) == [*rows[0], "anomaly_causes"]
    for key in ADDED:
        read = float if key in ADDED[:2] else str
        assert [item[key] for item in objects] == [read(row[key]) if row[key] else None for row in rows]
    cause = objects[1]["anomaly_causes"][0]
    assert (cause["column"], cause["observed"], cause["expected"]) == ("a", 50, pytest.approx(10, abs=1))
    assert objects[0]["anomaly_causes"] == [] and objects[2]["anomaly_causes"][0]["text"] == "ERR"


def test_the_table_has_a_plain_line_for_each_row(model):
    head, *lines = run("detect", model, write("in.csv", MIXED), "--format", "table").out.splitlines()
    assert [line[head.index("status") :].split()[0] for line in lines[:5]] == STATUSES[:5]
    assert lines[1].split()[0] == "3" and "a=50" in lines[1] and "\x1b" not in "".join(lines)


@pytest.mark.parametrize(("environment", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_the_table(model, environment, coloured):
    ours, theirs = pty.openpty()
    subprocess.run(
        [IMMUNO, "detect", model, write("in.csv", MIXED)], stdout=theirs, env=environment, check=True
    )
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    assert shown.split()[:3] == ["line", "score", "p"] and ("\x1b[" in shown) == coloured


def test_what_is_added_cannot_run_in_a_spreadsheet_or_steer_a_terminal():
    normal_table().rename({"a": "=cmd()", "b": "b\x1b[2J"}).write_csv("n.csv")
    run("train", "n.csv", "-o", "m.npz")
    write("in.csv", "=cmd(),b\x1b[2J\n50,100\n10,900\n10,\x1b]0;x\x07\n")
    reasons = run("detect", "m.npz", "in.csv").column("anomaly_reason")
    assert reasons[0].startswith("'=cmd()=50") and all(reason.isprintable() and reason for reason in reasons)
    for form in ("table", "jsonl"):
        assert run("detect", "m.npz", "in.csv", "--format", form).out.replace("\n", "").isprintable()


@pytest.mark.parametrize(("form", "heads"), [("csv", 1), ("jsonl", 0), ("table", 1)])
def test_only_anomalies_leaves_out_the_other_lines(model, form, heads):
    def lines(*flags):
        return run("detect", model, "in.csv", "--format", form, *flags).out.splitlines()

    write("in.csv", MIXED)
    every = lines()
    assert lines("--only-anomalies") == [*every[:heads], every[heads + 1], every[heads + 5]]
    write("in.csv", "a,b\n10,100\n")
    assert lines("--only-anomalies") == lines()[:heads]


@pytest.mark.parametrize(
    ("text", "status"), [("a,b\n10,100\n", 0), ("a,b\n50,100\n", 1), ("a,b\n,\n", 2), ("a,b\n", 2), ("", 2)]
)
def test_fail_on_anomaly(model, text, status):
    assert ("no row was judged" in run("detect", model, write("in.csv", text)).err) == (status == 2)
    run("detect", model, "in.csv", "--fail-on-anomaly", status=status)


def test_another_rate_moves_the_verdicts_and_not_the_scores(n_model):
    normal_table(2000, seed=5).write_csv("in.csv")
    usual, loose = (run("detect", n_model, "in.csv", "--false-alarm-rate", rate) for rate in (0.01, 0.2))
    assert usual.out == run("detect", n_model, "in.csv").out
    assert usual.column("anomaly_score") == loose.column("anomaly_score")
    assert 0.1 < loose.column("anomaly_status").count("anomaly") / 2000 < 0.3
    assert run("detect", n_model, "in.csv", "--false-alarm-rate", 1e-6).err.count("\n") == 1


@pytest.mark.parametrize("flag", ["-o", "--incidents", "--metrics-file"])
def test_no_output_may_be_an_input(model, flag):
    run("detect", model, write("in.csv", MIXED), flag, "in.csv", status=2)
    assert Path("in.csv").read_text() == MIXED


@pytest.mark.parametrize("flag", ["-o", "--incidents", "--metrics-file"])
def test_an_output_that_cannot_be_written_is_named(model, flag):
    assert "absent/x: " in run("detect", model, write("in.csv", MIXED), flag, "absent/x", status=2).err


def test_a_failed_run_leaves_the_old_files_whole(model):
    flags = ("-o", write("out", "old"), "--incidents", write("i", "old"), "--metrics-file", write("m", "old"))
    run("detect", model, write("1.csv", MIXED), "absent.csv", *flags, status=2)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {
        "1.csv": MIXED,
        **dict.fromkeys(["out", "i", "m"], "old"),
    }


@pytest.mark.parametrize(
    ("flag", "text"), [("-o", "50,100,far"), ("--incidents", '"open"'), ("--metrics-file", "immuno_rows")]
)
@pytest.mark.parametrize("linked", [False, True])
def test_a_descriptor_keeps_what_the_shell_appends_to(model, flag, text, linked):
    with Path(write("out", "old\n")).open("ab") as stream:
        Path("link").symlink_to(name := f"/dev/fd/{stream.fileno()}")
        run("detect", model, write("in.csv", MIXED), flag, "link" if linked else name)
    assert Path("out").read_text().startswith("old\n") and text in Path("out").read_text()


def test_dev_stdout_is_shared_but_its_file_is_not_replaced(model):
    command = [IMMUNO, "detect", model, write("in.csv", MIXED), "--metrics-file"]
    with Path(write("out", "old\n")).open("ab") as stream:
        statuses = [subprocess.call([*command, name], stdout=stream) for name in ("/dev/stdout", "out")]
    assert statuses == [0, 2]
    assert Path("out").read_text().startswith("old\n" + run("detect", model, "in.csv").out + "# HELP")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
def test_a_replaced_file_keeps_its_owner(model):
    os.chown(write("out", "old"), 1234, 567)
    run("detect", model, write("in.csv", MIXED), "-o", "out")
    assert (Path("out").stat().st_uid, Path("out").stat().st_gid) == (1234, 567)


@pytest.mark.parametrize(("platform", "error"), [("win32", BrokenPipeError), ("linux", OSError)])
def test_windows_reports_a_closed_pipe_as_an_invalid_argument(monkeypatch, platform, error):
    closed = Mock(write=Mock(side_effect=OSError(errno.EINVAL, "Invalid argument")))
    monkeypatch.setattr(errors, "sys", Mock(platform=platform))
    with pytest.raises(OSError) as raised:
        Output(closed, "standard output").write(b"row")
    assert raised.type is error


def test_two_logs_under_one_model_have_series_of_their_own(model):
    for name in ("east", "west"):
        run("detect", model, write("in.csv", MIXED), "--metrics-file", f"{name}.prom")
        families = text_string_to_metric_families(Path(f"{name}.prom").read_text())
        assert {sample.labels["monitor"] for family in families for sample in family.samples} == {name}


def test_metrics_count_on_across_runs(model):
    start, flags = time.time(), ("--metrics-file", "m.prom", "--state", "s")
    run("detect", model, write("in.csv", MIXED), *flags)
    append("in.csv", "50,100,again\n")
    run("detect", model, "in.csv", *flags)
    found = metrics()
    assert start <= found.pop("immuno_last_success_timestamp_seconds") <= time.time()
    assert found.pop("immuno_open_incidents") == 1 and found.pop("immuno_score") > 5
    assert found == {"immuno_rows_total": 7, "immuno_anomalies_total": 3, "immuno_invalid_rows_total": 2}


def test_metrics_name_the_model_however_it_is_called(model):
    name = write('pump "7".npz', model.read_bytes())
    run("detect", name, write("in.csv", MIXED), "--metrics-file", "m.prom")
    families = text_string_to_metric_families(Path("m.prom").read_text())
    assert {sample.labels["model"] for family in families for sample in family.samples} == {name}
