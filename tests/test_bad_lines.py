"""A bad line costs that line only, and a new header changes no verdict."""

import json

import pytest
from helpers import normal_table, run, run_process, write
from operations import json_lines, live

from immuno_cli import limits
from immuno_cli.reading.reader import TableReader
from immuno_cli.reading.sample import read_sample
from immuno_cli.settings import Reading, Settings

GOOD = b"10,100,fine\n50,100,far\n"
BAD = {
    "unclosed quote": b'10,100,"oops',
    "--encoding": b"10,100,25\xb0C",
    "NUL": bytes(5000) + b"10,100,x",
    "longer than": b"10,100," + b"x" * limits.RECORD_BYTES,
    "5 of 3 cells": b'10,1010,100,"a,b",c',
}


@pytest.fixture
def model(n_models):
    return n_models["clustered"]


@pytest.mark.parametrize("cause", BAD)
@pytest.mark.parametrize("before", [0, 1])
def test_a_bad_line_is_invalid_under_the_right_headers(model, cause, before):
    write("t", b"a,b,note\n" + GOOD * before + BAD[cause] + b"\n" + GOOD)
    judged = run("detect", model, "t")
    assert judged.column("anomaly_status") == ["normal", "anomaly"] * before + [
        "invalid",
        "normal",
        "anomaly",
    ]
    assert cause in judged.column("anomaly_reason")[2 * before] and len(judged.out) < 1000
    assert ("--encoding" in judged.err) == (cause == "--encoding")


@pytest.mark.parametrize("cause", BAD)
def test_train_stops_at_a_bad_line(cause):
    write("t", b"a,b,note\n" + GOOD * 9 + BAD[cause] + b"\n" + GOOD)
    error = run("train", "t", "-o", "m", status=2).err
    assert "t, line 20: " in error and cause.replace("of 3 ", "") in error


def test_a_line_that_is_too_long_is_not_waited_for():
    pieces = [b"a,b\n" + b"1,2\n" * 100, *[b"x" * 2**20] * 20, b"\r", b"\n3,4\n"]
    _, long, last = TableReader("t", Reading()).blocks_of(pieces)
    assert "longer than" in long.flaws[0] and (last.records.to_list(), last.lines[0]) == (["3,4"], 103)


@pytest.mark.parametrize(
    ("lines", "statuses"),
    [
        ('10,100,"check\n50,100,far\n10,100,5"\n', ["invalid", "anomaly", "normal"]),
        ('10,100,"check\n50,100,5"\n', ["invalid", "anomaly"]),
        ('10,100,"check\n50,100,"far"\n', ["invalid", "anomaly"]),
        ('10,"100\n50,100,5"\n', ["invalid", "anomaly"]),
        ('10,100,"dear\nTom, Dick, Harry\n\nbye, now, all"\n', ["normal"]),
    ],
)
def test_a_quote_that_would_swallow_whole_rows_is_a_stray_one(model, lines, statuses):
    assert run("detect", model, write("t", "a,b,note\n" + lines)).column("anomaly_status") == statuses


@pytest.mark.parametrize("note", ["was\ufffd", "padded\0\0"])
def test_odd_text_is_no_bad_line(model, note):
    (row,) = json_lines(
        run("detect", model, write("t", f"a,b,note\n10,100,{note}\n"), "--format", "jsonl").out
    )
    assert (row["note"], row["anomaly_status"]) == (note, "normal")


def test_a_live_pipe_goes_on_after_a_stray_quote(model):
    with live(model) as detect:
        detect.send('a,b,note\n10,100,"oops\n50,100,far\n')
        detect.line()
        assert detect.line().startswith('10,100,"""oops",,,invalid') and ",anomaly," in detect.line()


def test_json_lines_are_judged_live(model):
    with live(model, "--format", "jsonl") as detect:
        for line, status in (('{"a":10,"b":100}', "normal"), ('{"a":1', "invalid"), ('{"a":50}', "anomaly")):
            detect.send(line + "\n")
            assert json.loads(detect.line())["anomaly_status"] == status


def test_a_file_of_json_lines_keeps_every_key_and_its_own_text(model):
    lines = [
        '0, "b": 100}',
        '{"a": 10.50, "b": 1e2}',
        "",
        "[1]",
        r'{"B": 101, "a": 9, "x": {"y": "\ud83d,\n"}}',
    ]
    judged = run("detect", model, write("t", "\n".join(lines)))
    assert judged.column("anomaly_status") == ["invalid", "normal", "invalid", "normal"]
    assert [list(row.values())[:3] for row in judged.rows()[1::2]] == [
        ["10.50", "1e2", ""],
        ["9", "101", "?,\n"],
    ]
    assert "no column b" in run("detect", model, write("t", '{"a": 10}\n'), status=2).err


def test_a_header_in_the_middle_gives_the_order_of_the_rows_below_it(model):
    table = normal_table(40)
    write("clean", table.write_csv())
    for mark in ";,":
        write("t", table[:20].write_csv() + table[20:].select(B="b", a="a").write_csv(separator=mark))
        assert run("detect", model, "t").out == run("detect", model, "clean").out
    assert read_sample(["t"], Reading(), Settings()).numbers([0, 1]).tolist() == table.to_numpy().tolist()
    write("t", "a,b\n10,100\nb,new,a\n101,x,9\n")
    assert json_lines(run("detect", model, "t", "--format", "jsonl").out)[1]["new"] == "x"


def test_training_on_a_pipe_of_json_lines_has_the_keys_that_come_late():
    lines = normal_table(30).drop("b").write_ndjson() + normal_table(60, seed=1).write_ndjson()
    learned = json.loads(run_process("train", "-o", "m.npz", "--format", "json", stdin=lines.encode()).out)
    assert len(learned["columns"]) == 2 and "30 missing cells (b 30)" in str(learned)
