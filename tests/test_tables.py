"""Files as people have them give the clean file's result, or a message that names the cause."""

import bz2
import gzip
import json
import lzma
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import normal_table, run, run_process, write

from immuno_cli.columns.encode import encode
from immuno_cli.columns.infer import choose_schema
from immuno_cli.reading.sample import read_sample
from immuno_cli.settings import Reading, Settings

TABLE = normal_table(60).with_columns(label=(pl.int_range(60) % 10 == 3).cast(int))
CLEAN = TABLE.write_csv()
HEADER, BODY = CLEAN.split("\n", 1)
ROWS = [line.split(",") for line in CLEAN.splitlines()]

DIALECTS = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": TABLE.write_csv(quote_style="always").replace(".", ","),
    "bars": CLEAN.replace(",", "|"),
    "aligned": "".join("".join(cell.rjust(12) for cell in row) + "\n" for row in ROWS),
    "padded": CLEAN.replace(",", " , "),
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "title": "Pump 7, weekly report\n\n" + CLEAN,
    "spreadsheet title": "Report,,\n,,\n" + CLEAN,
    "export details": "".join(f"Setting {n},{n}.5\n" for n in range(30)) + CLEAN,
    "group names": "Values,,\n" + CLEAN,
    "units": f"{HEADER}\n°C,kPa,\n{BODY}",
    "units of dashes": f"{HEADER}\n-,-,-\n{BODY}",
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in data": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "totals": CLEAN + "Total,6000.1,6\n",
    "repeated header": CLEAN.replace(",1\n", f",1\n{HEADER}\n"),
    "quoted newlines": TABLE.with_columns(note=pl.format('say "{}",\nthen', pl.int_range(60))).write_csv(),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "joined gzip": gzip.compress(CLEAN[:99].encode()) + gzip.compress(CLEAN[99:].encode()),
    "json lines": TABLE.write_ndjson(),
    "gzipped json lines": gzip.compress(TABLE.write_ndjson().encode()),
}


@pytest.fixture
def model(n_models):
    return n_models["clustered"]


def verdicts(model, *arguments):
    lines = run("detect", model, *arguments, "--format", "jsonl").out.splitlines()
    return [(row["a"], row["b"], row["anomaly_score"]) for row in map(json.loads, lines)]


def training_values(*paths, **reading):
    sample = read_sample(paths, Reading(**reading), Settings())
    schema = choose_schema(sample, Settings())
    return schema.names, encode(sample, schema).values.tolist()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialect_gives_the_clean_result(dialect, model):
    write("t", DIALECTS[dialect])
    assert training_values("t") == (["a", "b"], TABLE.select("a", "b").to_numpy().tolist())
    assert verdicts(model, "t") == verdicts(model, write("clean", CLEAN))


def test_every_command_reads_through_the_one_reader(model):
    def results(path):
        write("one.yaml", "variants:\n  near:\n    algorithm: nearest-neighbours\n")
        labels = ("--label-column", "label", "--format", "json")
        run("train", path, "-o", "trained.npz")
        accepted = run("accept", model, path, "-o", "new.npz").out
        compared = json.loads(run("compare", path, *labels, "--repeats", 1, "--config", "one.yaml").out)
        evaluated = run("evaluate", model, path, *labels).out
        return verdicts("trained.npz", "clean"), accepted, compared[0]["roc_auc"], evaluated

    messy = f"\ufeffReport\n\n{HEADER}\nbar,%,\n{BODY}Total,1,6\n".replace(",", ";").replace(".", ",")
    assert results(write("clean", CLEAN)) == results(write("messy", gzip.compress(messy.encode())))


@pytest.mark.parametrize("form", ["export details", "gzip", "json lines", "parquet"])
def test_pipe_equals_file(form, model):
    TABLE.write_parquet("t")
    if form in DIALECTS:
        write("t", DIALECTS[form])
    piped = run_process("detect", model, stdin=Path("t").read_bytes())
    assert len(piped.rows()) == 60
    assert piped.out == run("detect", model, "t").out


def test_parquet_keeps_names_that_are_numbers_and_flattens_objects():
    pl.DataFrame({"400": [1.5, 0.5], "410": [2.5, None]}).write_parquet("spectra")
    names, values = training_values("spectra")
    assert names == ["400", "410"] and values[0] == [1.5, 2.5] and np.isnan(values[1][1])
    write("nested", '{ "cpu": {"user": 1.5, "idle": 9}, "tags": ["x"]}\n')
    assert training_values("nested") == (["cpu.user", "cpu.idle"], [[1.5, 9]])


def test_several_files_are_matched_by_name(model):
    write("one", TABLE[:30].write_csv())
    write("two", TABLE[30:].select("label", B="b", a="a").write_csv(separator=";", decimal_comma=True))
    write("clean", CLEAN)
    assert training_values("one", "two") == training_values("clean")
    both = run("detect", model, "one", "two")
    assert both.column("anomaly_score") == run("detect", model, "clean").column("anomaly_score")
    assert np.flatnonzero(read_sample(["one", "two"], Reading(), Settings()).breaks).tolist() == [0, 30]
    assert "three has no column b" in run("train", "one", write("three", "a\n1\n"), "-o", "m", status=2).err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,b\n"1,234.5",2\n"12,345",3\n', [[1234.5, 2], [12345, 3]]),
        ("a;b\n1.234,5;2\n12.345;3\n", [[1234.5, 2], [12345, 3]]),
        ("a;b\n1.234.567;2\n12.345;3\n", [[1234567, 2], [12345, 3]]),
        ("a;b\n1,234;2\n1\u00a0234,5;1'000\n", [[1.234, 2], [1234.5, 1000]]),
        ("a,b\n(1.5),\u22122\n$3,4%\n5-,1e3\n", [[-1.5, -2], [3, 4], [-5, 1000]]),
        ("a\n1,5\n2\n", [[1.5], [2]]),
    ],
)
def test_spellings_of_numbers(text, expected):
    assert training_values(write("t", text))[1] == expected


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [('a,b\n"1,234",2\n', ".", 1234), ("a\tb\n1,234\t2\n", ",", 1.234), ("a;b\n1.234;2\n1,5;2\n", ",", 1234)],
)
def test_number_that_reads_two_ways_needs_the_flag(text, mark, value, model):
    assert "--decimal" in run("detect", model, write("t", text), status=2).err
    assert "--decimal" in run("train", "t", "-o", "m", status=2).err
    assert verdicts(model, "t", "--decimal", mark)[0][0] == value


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_the_flag(encoding, model):
    write("t", "a,b,note\n10,100,café\n".encode(encoding))
    assert "--encoding" in run("detect", model, "t", status=2).err
    assert run("detect", model, "t", "--encoding", encoding).column("note") == ["café"]


def test_first_row_of_numbers_is_data(model):
    write("t", normal_table(60).write_csv(include_header=False))
    assert "no header" in run("train", "t", "-o", "m.npz").out
    assert len(run("detect", "m.npz", "t").out.splitlines()) == 60
    assert "--no-header" in run("detect", model, "t", status=2).err
    assert verdicts(model, "t", "--no-header") == verdicts(model, write("clean", CLEAN))
    assert len(run("detect", model, write("gap", "NA,NA\n10,100\n"), "--no-header").out.splitlines()) == 2


def test_numbers_above_the_header_are_not_lost_in_silence(model):
    write("t", "10,100,0\n" + CLEAN)
    for command in (("train", "-o", "m"), ("detect", model)):
        assert "line 1: numbers above the header" in run(*command, "t", status=2).err
    assert len(verdicts(model, "t", "--header")) == 60


def test_first_row_of_numbers_and_words():
    assert len(training_values(write("t", "5.1,run\n4.9,idle\n5.3,run\n"))[1]) == 3
    assert training_values(write("t", "on,007\n1.5,2.5\n"))[0] == ["on", "007"]
    write("t", "name,400\nx,1.5\nx,2.5\n")
    assert "--header or --no-header" in run("train", "t", "-o", "m", status=2).err
    assert training_values("t", header=True)[0] == ["name", "400"]
    assert training_values(write("t", "0,1,2\n1.5,2.5,3.5\n")) == (["0", "1", "2"], [[1.5, 2.5, 3.5]])


@pytest.mark.parametrize("first", ["NA,NA", "ERR,ERR", "abc,def", ","])
def test_failed_first_row_is_not_taken_for_units(first, model):
    judged = run("detect", model, write("t", f"a,b\n{first}\n10,100\n"))
    assert judged.column("anomaly_status") == ["invalid", "normal"]


def test_a_category_called_total_is_data():
    sample = read_sample([write("t", "cpu,load\none,1.5\ntotal,2.5\n")], Reading(), Settings())
    assert len(sample) == 2 and "line 3 was learned, but looks like totals" in sample.notes[0]


@pytest.mark.parametrize("row", ["10", "10,100,0,7"])
def test_ragged_row(row, model):
    write("t.csv", f"{CLEAN}\n{row}\n10,100,0\n")
    assert "t.csv, line 63" in run("train", "t.csv", "-o", "m", status=2).err
    *_, ragged, after = run("detect", model, "t.csv").out.splitlines()
    assert ragged.replace('"', "").startswith(row) and ",invalid," in ragged and ",normal," in after


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b,a\n1,2,3\n", "duplicate column name a"),
        (bytes(range(256)) * 9, "binary"),
        (gzip.compress(CLEAN.encode())[:-20], "cannot be read"),
        (b"PAR1\x15" + bytes(99), "cannot be read"),
        ('{"a": 1, "b": \n', "cannot be read"),
        ('[\n  {"a": 1, "b": 2}\n]', "JSON array"),
    ],
    ids=["duplicate", "binary", "gzip", "parquet", "json", "array"],
)
def test_broken_file_names_its_cause(content, cause, model):
    for command in (("train", "-o", "m"), ("detect", model)):
        error = run(*command, write("t", content), status=2).err
        assert cause in error and error.count("\n") == 1


@pytest.mark.parametrize("text", ["", "\n\n", "a,b\n", "a,b\n,\n"])
def test_nothing_to_learn_or_judge(text, model):
    assert "no rows" in run("train", write("t", text), "-o", "m", status=2).err
    assert "no row was judged" in run("detect", model, "t").err
    run("detect", model, "t", "--fail-on-anomaly", status=2)
