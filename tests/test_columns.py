"""Which columns become features, and how their cells are read."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import normal_table, run, sensor_log, write

from immuno_cli.columns.frames import FrameTable
from immuno_cli.columns.infer import choose_schema
from immuno_cli.settings import Settings

RNG = np.random.default_rng(0)
ROW = np.arange(500)


def trained(table, *flags):
    table.write_csv("t.csv")
    return json.loads(run("train", "t.csv", "-o", "m.npz", "--format", "json", *flags).out)


def judged(text, model="m.npz"):
    return run("detect", model, write("new.csv", text))


def schema_of(table, **settings):
    return choose_schema(FrameTable(table), Settings(**settings))


def test_columns_are_matched_by_name(n_model):
    found = judged('B,note, a\n100,"x, y",14\n', n_model)
    assert found.out.splitlines()[1].startswith('100,"x, y",14,')
    assert found.column("anomaly_score") == judged("a,b\n14,100\n", n_model).column("anomaly_score")


def test_absent_column_is_named(n_model):
    assert "no column b; found a, c" in run("detect", n_model, write("t", "a,c\n1,2\n"), status=2).err


def test_missing_cells_are_named_and_harm_no_other_row(n_model):
    found = judged("a,b\n,100\nNA,100\n#N/A,100\nERR,100\n,\n,160\n10,100\n", n_model)
    assert found.column("anomaly_status") == [*["normal"] * 4, "invalid", "anomaly", "normal"]
    reasons = found.column("anomaly_reason")
    assert all(reason.startswith("a") for reason in reasons[:4]) and "ERR" in reasons[3]
    assert found.rows()[-1] == judged("a,b\n10,100\n", n_model).rows()[0]


def test_a_few_bad_cells_leave_a_column_numeric():
    table = normal_table()
    model = trained(table.with_columns(table["a"].cast(str).scatter([0, 5, 9], [None, None, "ERR"])))
    assert model["column_kinds"] == {"a": "numeric", "b": "numeric"}
    assert "2 missing cells" in str(model["notes"]) and "1 unreadable cell" in str(model["notes"])


def test_a_late_fraction_is_not_rounded(n_models):
    write("t", "a,b\n" + "10,100\n" * 200 + "10.5,100\n")
    last = run("detect", n_models["clustered"], "t", "--format", "jsonl").out.splitlines()[-1]
    assert json.loads(last)["a"] == 10.5


def test_unseen_category_is_an_anomaly(algorithm):
    table = normal_table().with_columns(mode=np.where(ROW % 3, "run", "idle"), open=ROW % 7 < 3)
    kinds = trained(table, "--algorithm", algorithm, "--window", 1, "--max-detectors", 100)["column_kinds"]
    assert (kinds["mode"], kinds["open"]) == ("categorical", "boolean")
    found = judged("a,b,mode,open\n10,100, RUN \0,Yes\n10,100,fault,true\n")
    assert found.column("anomaly_status") == ["normal", "anomaly"]
    assert found.column("anomaly_reason")[1].startswith("mode")


def test_ids_times_and_text_pass_through():
    extra = {"": ROW, "n": ROW + 1, "time": sensor_log(500)["time"], "note": [f"visit {n}" for n in ROW]}
    left_out = trained(pl.DataFrame(extra).hstack(normal_table()))["left_out"]
    assert left_out == {"column_1": "counter", "n": "counter", "time": "time", "note": "free text"}
    later = judged(",n,time,note,a,b\n9000,9001,2031-01-01 00:00:00,new,10,100\n")
    assert later.column("anomaly_status") == ["normal"]


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("label", ROW % 2, "looks like a label"),
        ("Class", ROW % 2, "looks like a label"),
        ("anomaly", ROW % 2 * 1.0, "looks like a label"),
        ("userId", RNG.permutation(ROW), "id"),
        ("label", np.where(ROW % 9, "normal", "smurf"), "looks like a label"),
        ("order_no", RNG.permutation(ROW) * 1999, "id"),
        ("InvoiceNumber", RNG.permutation(ROW) // 3 + 500_000, "id"),
        ("table", ROW // 200, "id"),
        ("__index_level_0__", RNG.permutation(ROW) // 9, "id"),
        ("Unnamed: 0", RNG.permutation(ROW), "id"),
        ("invoice", RNG.integers(1, 9, 500).cumsum(), "counter"),
        ("left", ROW[::-1], "counter"),
        ("seq", ROW % 100, "counter"),
        ("created_at", 1_700_000_000 + RNG.permutation(ROW), "timestamp"),
        ("remark", ["oiled", "cleaned", *[None] * 498], "free text"),
        ("spare", [""] * 500, "empty"),
        ("anomaly_score", RNG.normal(size=500), "result of detect"),
    ],
)
def test_left_out_until_asked_for(name, values, reason):
    table = normal_table().with_columns(pl.Series(name, values))
    assert schema_of(table).left_out == {name: reason}
    if reason != "empty":
        assert schema_of(table, columns=("a", name)).names == ["a", name]


def test_a_meter_in_a_log_is_a_counter_even_if_it_rests():
    table = sensor_log(500).with_columns(energy=RNG.poisson(0.3, 500).cumsum())
    assert schema_of(table).columns[-1].kind == "counter"


@pytest.mark.parametrize(
    ("name", "values", "timed"),
    [
        ("price", np.sort(RNG.lognormal(12, 0.5, 500).astype(int)), False),
        ("height", np.sort(RNG.normal(170, 9, 500)), False),
        ("level", ROW % 100 * 0.37, True),
        ("hour", ROW % 24, True),
        ("Id", RNG.normal(size=500), True),
        ("target", RNG.normal(size=500), True),
        ("response_time", RNG.exponential(size=500), False),
        ("cycle_time", np.where(ROW < 250, 30, 31), False),
        ("NO", RNG.integers(0, 900, 500), True),
        ("error_num", RNG.poisson(300, 500), True),
        ("table", RNG.integers(50, 65, 500), False),
        ("total", RNG.integers(0, 900, 500), True),
        ("flow", np.where(ROW % 4, "off", RNG.normal(size=500).astype(str)), True),
    ],
)
def test_real_measures_stay_features(name, values, timed):
    table = (sensor_log(500) if timed else normal_table()).with_columns(pl.Series(name, values))
    assert {column.name: column.kind for column in schema_of(table).columns}[name] == "numeric"


def test_flags_override_the_guesses():
    table = sensor_log(500).with_columns(line=ROW % 3, tick=ROW)
    schema = schema_of(table, ignore=("S0",), categorical=("line",), time_column="tick")
    assert schema.left_out == {"time": "timestamp", "s0": "ignored", "tick": "time"}
    assert schema.columns[-1].categories == ("0", "1", "2")
    chosen = schema_of(table, columns=("time", "s1"))
    assert (chosen.names, chosen.time_column) == (["s1"], "time")


@pytest.mark.parametrize(
    ("labels", "flags", "rows"),
    [
        (["0.0", "1.0"], (), 250),
        (["Normal", "leak"], (), 250),
        (["ok", "bad"], ("--normal-label", "OK"), 250),
    ],
)
def test_training_on_the_normal_label(labels, flags, rows):
    assert (
        trained(normal_table().with_columns(y=pl.Series(labels * 250)), "--label-column", "y", *flags)["rows"]
        == rows
    )


def test_unclear_labels_are_listed():
    normal_table().with_columns(y=ROW % 3).write_csv("t")
    error = run("train", "t", "-o", "m", "--label-column", "y", status=2).err
    assert "0, 1, 2" in error and "--normal-label" in error
