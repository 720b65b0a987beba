"""The header blocks that loggers and tools write hide no row and add none."""

from pathlib import Path

import numpy as np
import pytest
from exports import COUNT, EXPORTS, VALUES, rows
from helpers import run, run_process, write
from operations import events
from series import noise, raised, timed

from immuno_cli.columns.encode import encode
from immuno_cli.columns.infer import choose_schema
from immuno_cli.columns.rows import steps
from immuno_cli.reading.reader import TableReader
from immuno_cli.reading.sample import read_sample
from immuno_cli.settings import Reading, Settings


@pytest.fixture
def model(n_models):
    return n_models["clustered"]


@pytest.mark.parametrize("name", EXPORTS)
def test_export_gives_its_readings_and_times(name):
    export = EXPORTS[name]
    sample = read_sample([write("t", export.text)], Reading(), Settings())
    schema = choose_schema(sample, Settings())
    assert (set(schema.names), schema.time_column) == ({*export.readings, *export.others}, export.time)
    places = list(map(schema.names.index, export.readings))
    learned = encode(sample, schema)
    assert np.array_equal(learned.values[:, places], VALUES)
    if export.time:
        assert set(steps(learned.times)[1:] % 86_400) == {60}

    # As from a pipe: the head a line at a time.
    lines = export.text.encode().splitlines(keepends=True)
    blocks = list(TableReader("t", Reading(), schema).blocks_of([*lines[:26], b"".join(lines[26:])]))
    assert not any(block.broken.any() for block in blocks)
    assert np.array_equal(np.vstack([encode(block, schema).values for block in blocks]), learned.values)


@pytest.mark.parametrize(("name", "delimiter"), [("zeek", "\t"), ("hobo", ","), ("sar", " "), ("dstat", ",")])
def test_results_line_up_under_the_names_and_can_be_judged_again(name, delimiter):
    export = EXPORTS[name]
    run("train", write("t", export.text), "-o", "m.npz")
    judged = run("detect", "m.npz", "t")
    again = run("detect", "m.npz", write("judged", judged.out))
    assert list(map(float, again.column(export.readings[1], delimiter))) == VALUES[:, 1].tolist()
    assert set(again.column("anomaly_status", delimiter)) <= {"normal", "anomaly"}
    assert again.out.count("anomaly_score") == 1
    assert run("detect", "m.npz", write("again", again.out)).out == again.out


def test_a_log_with_a_preamble_is_followed_across_runs():
    text = EXPORTS["labview"].text
    run("train", write("t", text), "-o", "m.npz")
    whole, lines = run("detect", "m.npz", "t").out, text.splitlines(keepends=True)
    for end in (21, 40, 85, len(lines)):
        run("detect", "m.npz", write("log", "".join(lines[:end])), "--state", "s", "-o", "out.csv")
    assert Path("out.csv").read_text() == whole and whole.count("\n") == COUNT + 1
    assert run_process("detect", "m.npz", stdin=text.encode()).out == whole


def test_commented_names_that_change_give_the_new_order(model):
    write("t", "#fields\ta\tb\n10\t100\n#fields\tb\ta\n101\t9\n")
    assert run("detect", model, "t").column("a", "\t") == ["10", "9"]


@pytest.mark.parametrize(
    ("text", "statuses"),
    [
        ("a,b\n10,100\n# restarted\n#N/A,#N/A\n10,100\n", ["normal", "invalid", "normal"]),
        ("tag,a,b\n#red,10,100\n#blue,10,100\n", ["normal", "normal"]),
        ("limit,50,\nkind,a,b\nx,10,100\nlimit,10,\n", ["normal", "normal"]),
        ("2025-01-06\ntime,a,b\n2025-01-06,10,100\n2025-01-07\n", ["normal", "invalid"]),
        ("a,b,note\n10,100,x\n10,10\n", ["normal", "invalid"]),
        ("a,b,note\n10,100\n10,100,x\n10\n", ["normal", "normal", "invalid"]),
    ],
)
def test_rows_that_resemble_a_preamble_stay_and_torn_ones_are_invalid(text, statuses, model):
    assert run("detect", model, write("t", text)).column("anomaly_status") == statuses


def test_the_model_remembers_that_rows_leave_off_their_last_cell():
    run("train", write("t", "a,b,note\n" + rows("{a},{b}")), "-o", "m.npz")
    judged = run("detect", "m.npz", write("t", "a,b,note\n20,50,oiled\n20,50\n"))
    assert judged.column("anomaly_status") == ["normal", "normal"]


def test_words_after_a_time_of_day_are_data_where_all_rows_are_so():
    assert len(read_sample([write("t", rows("{t:%X},run,open"))], Reading(), Settings())) == COUNT


def test_aligned_rows_that_lack_some_cell_are_refused():
    assert "2 cells where 3" in run("train", write("t", "a b c\n" + rows("{a} {b}")), "-o", "m", status=2).err


def test_an_incident_in_a_newest_first_log_starts_before_it_ends():
    run("train", write("past.csv", timed(v=noise(500)).reverse().write_csv()), "-o", "m.npz", "--window", 1)
    log = timed(v=raised(noise(200, 1), 100, 13, 20)).reverse()
    run("detect", "m.npz", write("log.csv", log.write_csv()), "--incidents", "incidents.jsonl")
    assert events()[-1]["start"] <= "2025-01-06 08:20:00" < events()[-1]["end"] == "2025-01-06 09:20:00"
