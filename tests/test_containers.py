"""Workbooks, Parquet and compressed files, as input and as output."""

import base64
import bz2
import gzip
import lzma
import zipfile
from datetime import UTC, date, datetime, time
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from helpers import normal_table, run, run_process, write

from immuno_cli.jobs.detect import packing
from immuno_cli.reading import json_lines

TABLE = normal_table(60)


@pytest.fixture
def model(n_models):
    write("clean", TABLE.write_csv())
    return n_models["clustered"]


@pytest.fixture
def workbook():
    with xlsxwriter.Workbook("t.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        sheet = book.add_worksheet("Week")
        sheet.write("B2", "Pump 7")
        sheet.write_row("B4", ["Date", "Time", "a", "b", "tiny", "code"])
        sheet.write_row("D5", ["°C", "kPa"])
        for row, values in enumerate(TABLE.rows()):
            sheet.write_row(5 + row, 1, [date(2025, 1, 6), time(10, row), *values, 1.25e-12, "007"])
        other = book.add_worksheet("Faults")
        other.write_row(0, 0, ["a", "b"])
        other.write_row(1, 0, [50, 100])
    return "t.xlsx"


def test_a_workbook_gives_the_clean_result(model, workbook):
    judged = run("detect", model, workbook)
    assert judged.column("anomaly_score") == run("detect", model, "clean").column("anomaly_score")
    assert list(judged.rows()[1].values())[1:6] == ["10:01:00", *map(str, TABLE.row(1)), "1.25e-12", "007"]
    assert run_process("detect", model, stdin=Path(workbook).read_bytes()).out == judged.out
    assert "Date (time), Time (time)" in run("train", workbook, "-o", "m.npz").out


def test_numbers_that_a_workbook_holds_as_text(model):
    def read(*rows, status=0):
        with xlsxwriter.Workbook("t.xlsx") as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([("a", "b"), *rows]):
                sheet.write_row(number, 0, row)
        return run("detect", model, "t.xlsx", "--format", "jsonl", status=status)

    found = pl.read_ndjson(read(("1.503,77", 100), ("1.541", 1.234)).out.encode())
    assert found.select("a", "b").rows() == [(1503.77, 100), (1541, 1.234)]
    assert "--decimal" in read(("1,234", 100), status=2).err


def test_another_sheet(model, workbook):
    run("train", write("t", "x\n1\n2\n4\n" + "3\n" * 9), "-o", "x.npz")
    assert "see --sheet) has no column x" in run("detect", "x.npz", workbook, status=2).err
    for sheet in ("faults", 2):
        assert run("detect", model, workbook, "--sheet", sheet).column("anomaly_status") == ["anomaly"]
    assert "Week, Faults" in run("detect", model, workbook, "--sheet", "x", status=2).err
    assert [len(run("detect", model, workbook, "--sheet", 2, "--state", "s").rows()) for _ in "12"] == [1, 0]


@pytest.mark.parametrize(("member", "cause"), [("t.csv", "unpack it"), ("xl/workbook.xml", "as a workbook")])
def test_a_zip_that_is_no_workbook(member, cause, model):
    with zipfile.ZipFile("t", "w") as archive:
        archive.writestr(member, "a,b\n")
    assert cause in run("detect", model, "t", status=2).err
    assert "cannot be read" in run("detect", model, write("t", Path("t").read_bytes()[:40]), status=2).err


def test_parquet_with_an_offset_and_types_that_have_no_text(model):
    TABLE.with_columns(
        time=pl.lit(datetime(2025, 1, 6, tzinfo=UTC)).dt.convert_time_zone("Israel"),
        period=pl.lit(1, pl.Int64).ext.to(pl.Extension("pandas.period", pl.Int64)),
        until=pl.lit(2**31 - 1, pl.Int32).cast(pl.Date),
    ).write_parquet("t")
    # Polars writes no such zone, so it takes the place of a name of its length.
    schema = pl.read_parquet_metadata("t")["ARROW:schema"].encode()
    offset = base64.b64encode(base64.b64decode(schema).replace(b"Israel", b"+05:30"))
    judged = run_process("detect", model, stdin=Path("t").read_bytes().replace(schema, offset))
    assert judged.out.startswith("a,b,time,until,anomaly_score") and judged.err == ""
    assert set(judged.column("time")) == {"2025-01-06T05:30:00+05:30"}


@pytest.mark.parametrize(("suffix", "library"), [("csv.gz", gzip), ("jsonl.bz2", bz2), ("csv.xz", lzma)])
def test_compressed_output(suffix, library, model):
    run("detect", model, "clean", "-o", f"x.{suffix}")
    plain = run("detect", model, "clean", "--format", suffix.split(".")[0]).out
    assert library.decompress(Path(f"x.{suffix}").read_bytes()).decode() == plain


def test_a_form_that_is_not_written_is_not_feigned(model):
    assert ".xlsx is not written" in run("detect", model, "clean", "-o", "x.xlsx", status=2).err


def test_parquet_output(model, monkeypatch):
    monkeypatch.setattr(packing, "_MOST_FRAMES", 1)
    run("detect", model, "clean", "clean", "-o", "x.parquet")
    written, plain = pl.read_parquet("x.parquet"), pl.read_csv(run("detect", model, "clean").out.encode())
    assert written.columns == plain.columns and written["a"].to_list() == 2 * TABLE["a"].to_list()
    assert written["anomaly_score"][60:].to_list() == pytest.approx(plain["anomaly_score"].to_list())
    run("detect", model, write("empty", "a,b\n"), "-o", "x.parquet")
    assert pl.read_parquet("x.parquet").schema == written.schema


@pytest.mark.parametrize("name", ["x.csv.gz", "x.parquet"])
def test_packed_output_of_a_pipe_but_not_of_a_state(name, model):
    run_process("detect", model, "-o", name, stdin=Path("clean").read_bytes())
    assert "grow" in run("detect", model, "clean", "-o", name, "--state", "s", status=2).err
    assert not Path(name).read_bytes().startswith(b"a,b")
    assert run("detect", model, name).out == run("detect", model, "clean").out


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_results_replace_earlier_ones(form, model):
    write("first", run("detect", model, "clean", "--format", form, "--false-alarm-rate", 0.5).out)
    assert (
        run("detect", model, "first", "--format", form).out
        == run("detect", model, "clean", "--format", form).out
    )


@pytest.mark.parametrize("delimiter", ";,")
def test_results_have_the_decimal_mark_of_their_file(delimiter, model):
    TABLE.write_csv("t", separator=delimiter, decimal_comma=True)
    for name in ("anomaly_score", "anomaly_p"):
        plain = [cell.replace(".", ",") for cell in run("detect", model, "clean").column(name)]
        assert run("detect", model, "t").column(name, delimiter) == plain


@pytest.mark.parametrize("space", ["", " "])
@pytest.mark.parametrize("value", ["1.50", "-1E+3", "null", "true", '"null"', '"{a}: é"', '"{"', '""'])
def test_json_lines_that_are_alike_read_as_the_others_do(value, space):
    line = f'{{"a":{space}{value},{space}"b":{space}{value}}}'
    layout = json_lines.layout_of(["a", "b"])
    one_by_one = json_lines.convert(pl.Series([line, "torn"]), layout, ())[0]
    assert json_lines._keys_of_all(pl.Series([line]), layout.names)
    assert json_lines.convert(pl.Series([line]), layout, ())[0].to_list() == [one_by_one[0]]
