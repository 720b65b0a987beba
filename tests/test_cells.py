"""Units, fill values, codes and seldom filled columns."""

import json
import os
import subprocess

import numpy as np
import polars as pl
import pytest
from helpers import IMMUNO, normal_table, run, sensor_log, write

from immuno_cli import AnomalyDetector
from immuno_cli.columns.fill_values import find_fill_values
from immuno_cli.columns.numbers import parse_numbers
from immuno_cli.errors import ImmunoError
from immuno_cli.reading.reader import TableReader
from immuno_cli.settings import Reading

RNG = np.random.default_rng(0)
ROW = np.arange(500)
NOISE = RNG.normal(size=500)


def trained(table, *flags, **form):
    table.write_csv("t.csv", **form)
    return json.loads(run("train", "t.csv", "-o", "m.npz", "--format", "json", *flags).out)


def judged(text, *flags):
    lines = run("detect", "m.npz", write("new.csv", text), "--format", "jsonl", *flags).out.splitlines()
    return pl.DataFrame(map(json.loads, lines)).to_dict(as_series=False)


@pytest.mark.parametrize(
    ("unit", "cells", "numbers"),
    [
        ("MiB", ["17450 MiB", "1.5GiB", "512 KiB", "7", "2 W"], [17450, 1536, 0.5, 7, None]),
        ("ms", ["950 ms", "1.1 s", "2 mins", "1m", "500 µs", "1,5e3"], [950, 1100, 120e3, 60e3, 0.5, 1500]),
        ("kB/s", ["2 MB/s", "500 B/s", "1 MB"], [2000, 0.5, None]),
        ("req/s", ["1.2 K req/s", "1.2K req/s"], [1200, 1200]),
        ("m", ["2 km", "30 cm", "1e3m"], [2000, 0.3, 1000]),
        ("k", ["512B", "1.2M"], [0.512, 1200]),
        ("°C", ["-5 °C", "−5℃", "70 °F"], [-5, -5, None]),
        ("m³/h", ["1,234.5 m3/h"], [1234.5]),
        ("", ["1.2 K", "3 Mil", "5 kg", "5 m", "5%"], [1200, 3e6, None, None, 5]),
    ],
)
def test_units_convert_where_they_measure_the_same(unit, cells, numbers):
    assert pl.Series(parse_numbers(pl.Series(cells), units=[unit]), nan_to_null=True).to_list() == numbers


@pytest.mark.parametrize("name", ["memory", "memory.used [MiB]"])
@pytest.mark.parametrize("mark", ".,")
def test_a_lone_column_of_mixed_units_is_on_one_scale(name, mark):
    cells = [f"{size:.0f} MiB" if size < 1024 else f"{size / 1024:.2f} GiB" for size in 990 + 40 * NOISE]
    write("t", f"{name}\n" + "\n".join(cells).replace(".", mark))
    assert f"{name} in MiB" in run("train", "t", "-o", "m.npz").out
    found = judged(f"{name}\n1{mark}0 GiB\n990 GiB\n1 MiB\n")
    assert found[name] == [1024, 990 * 1024, 1]
    assert found["anomaly_status"] == ["normal", "anomaly", "anomaly"]


def test_units_in_a_data_frame():
    detector = AnomalyDetector().fit(pl.DataFrame({"power": [f"{288 + 5 * z:.2f} W" for z in NOISE]}))
    assert detector.predict(pl.DataFrame({"power": ["0.288 kW", "900 W"]})).tolist() == [1, -1]


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        (["17450 MiB", "17452 MiB"], "numeric"),
        (["45°C", "46°C"], "numeric"),
        (["2xx", "5xx"], "categorical"),
        (["1st", "2nd"], "categorical"),
        (["4G", "5G", "4G", "wifi"], "categorical"),
    ],
)
def test_few_values_with_letters(words, kind):
    assert trained(normal_table(100).with_columns(x=np.resize(words, 100)))["column_kinds"]["x"] == kind


@pytest.mark.parametrize(
    ("readings", "value", "is_fill"),
    [
        (20 + NOISE, -9999, True),
        (20 + NOISE, 999.9, True),
        (20 + NOISE, 65535, True),
        (8 * NOISE, -200, True),
        (RNG.lognormal(5, 0.8, 500), -200, True),
        (50 + NOISE, -1, True),
        (0 * NOISE, -9999, True),
        (50 + NOISE, 0, False),
        (20 + NOISE, 100, False),
        (20 + NOISE, 30000, False),
        (ROW % 2, -1, False),
        (ROW % 9, -1, False),
        ((-70 + 5 * NOISE).round(), -85, False),
        (900 + 30 * NOISE, 999, False),
    ],
)
def test_which_numbers_are_fill_values(readings, value, is_fill):
    for every in (5, 33):
        assert find_fill_values(np.where(ROW % every, readings, value)) == (value,) * is_fill


@pytest.mark.parametrize(("fill", "every"), [(-9999, 30), (-200, 5)])
def test_a_fill_value_is_missing_and_blinds_nothing(fill, every):
    notes = trained(
        normal_table().with_columns(a=pl.when(pl.Series(ROW % every > 0)).then("a").otherwise(fill))
    )
    assert f"fill values count as missing: {fill} in a" in notes["notes"] and "unreadable" not in str(notes)
    found = judged(f"a,b\n{fill},100\n17,100\nERR,100\n")
    assert found["anomaly_status"] == ["normal", "anomaly", "normal"]
    assert found["anomaly_reason"][::2] == ["a missing", "a unreadable (ERR)"]


def test_a_load_test_has_names_codes_and_a_time_that_is_nearly_in_order():
    elapsed = np.where(ROW % 3, 2000, 500) + (100 * NOISE).astype(int)
    requests = {"label": np.where(ROW % 3, "search", "home"), "answer": 200}
    table = pl.DataFrame(
        {"timeStamp": 1_736_150_000_000 + 20 * ROW - elapsed, "elapsed": elapsed, **requests}
    )
    assert trained(table, "--window", 1)["time_column"] == "timeStamp"
    found = judged("elapsed,label,answer\n2000,home,200\n500,home,200\n500,home,Non HTTP response code\n")
    assert found["anomaly_status"] == ["anomaly", "normal", "anomaly"]
    assert trained(table, "--tolerance", "answer=5")["column_kinds"]["answer"] == "numeric"


@pytest.mark.parametrize("event", ["door open", "7.5"])
def test_an_empty_event_cell_is_no_news(event):
    trained(sensor_log(500).with_columns(event=pl.when(pl.Series(ROW % 25 == 0)).then(pl.lit(event))))
    later = sensor_log(300 if event == "door open" else 60, seed=1).with_columns(event=None)
    later[40, "s0"] = 90
    reasons = judged(later.write_csv())["anomaly_reason"]
    assert reasons[40].startswith("s0=90") and not any("event" in reason for reason in filter(None, reasons))


@pytest.mark.parametrize(
    ("cells", "told"),
    [
        ([f"{90 + z:.1f}MiB / 2GiB" for z in NOISE], True),
        ([f"T={z:.3f}" for z in NOISE], True),
        (np.abs(NOISE).cumsum().round().astype(int) + ROW, True),
        ([f"10.0.{row // 250}.{row % 250}" for row in ROW], False),
        ([f"{row * 2654435761:012x}" for row in ROW], False),
        ([f"visit {row}" for row in ROW], False),
        ([f"00:01:{30 + 8 * z:02.0f}" for z in NOISE], True),
        (ROW, False),
    ],
)
def test_train_tells_of_measurements_that_are_not_watched(cells, told):
    notes = trained(normal_table().with_columns(x=pl.Series(cells)))["notes"]
    assert any(note.startswith("x looks like measurements, but is NOT WATCHED") for note in notes) == told


def test_a_point_that_may_part_thousands_needs_the_flag():
    speeds = [f"{speed:,}".replace(",", ".") for speed in RNG.integers(910, 1090, 500)]
    pl.DataFrame({"rpm": speeds, "load": 50 + ROW % 7}).write_csv("t", separator=";")
    assert "--decimal" in run("train", "t", "-o", "m.npz", status=2).err
    run("train", "t", "-o", "m.npz", "--decimal", ",")
    assert "'1.050'" in run("detect", "m.npz", write("t", "rpm;load\n1.050;52\n"), status=2).err
    found = judged("rpm;load\n1.050;52\n1;52\n1.900;52\n", "--decimal", ",")
    assert found["anomaly_status"] == ["normal", "anomaly", "anomaly"]


@pytest.mark.parametrize("cells", [(b"910", b"1.090"), (b"1.090", b"910")])
def test_that_doubt_holds_across_blocks_but_not_across_columns(cells):
    def read(*rows):
        blocks = TableReader("t", Reading()).blocks_of([b"a;b\n" + b"1;2\n" * 100, *rows])
        return [block.numbers([0, 1]).tolist() for block in blocks]

    with pytest.raises(ImmunoError, match="line 103"):
        read(*(cell + b";2\n" for cell in cells))
    assert read(b";".join(cells) + b"\n")[-1] == [list(map(float, cells))]


def test_tiny_numbers_make_a_model_that_loads():
    trained(sensor_log(300).with_columns(s1=(3 + NOISE[:300]) * 1e-315))
    later = sensor_log(20, seed=1).with_columns(s1=np.append([3e-315] * 19, 1))
    assert judged(later.write_csv())["anomaly_status"][-2:] == ["normal", "anomaly"]


def test_a_name_that_the_terminal_cannot_show_is_spelled_out():
    trained(normal_table().rename({"a": "温度"}))
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    shown = subprocess.run([IMMUNO, "inspect", "m.npz"], env=environment, capture_output=True, check=True)
    assert rb"\u6e29\u5ea6, b" in shown.stdout
