"""Rows of a time, a tag and a value."""

import polars as pl
import pytest
from helpers import run, write
from operations import append, live
from series import noise, timed

from immuno_cli import load
from immuno_cli.columns.schema import RESULT_COLUMNS


def plant(seed=0, count=400):
    flow = noise(count, seed)
    return timed(flow=900 + 50 * flow, ph=7 + 0.05 * flow + 0.005 * noise(count, seed + 9))


def long(wide, *keys):
    frame = wide.unpivot(index=["time", *keys], variable_name="tag")
    return frame.sort("time", maintain_order=True)


def judged(model, frame):
    return pl.read_csv(run("detect", model, write("log.csv", frame.write_csv())).out.encode())


def learn(frame, name, *flags):
    run("train", write("past.csv", frame.write_csv()), "-o", name, *flags)
    return name


@pytest.fixture
def model():
    return learn(long(plant()), "m.npz", "--pivot", "tag")


def test_long_rows_are_judged_as_the_wide_ones(model):
    new = plant(1, 60).with_columns(ph=pl.when(pl.row_index() == 30).then(7.1).otherwise("ph"))
    new[30, "flow"] = 800
    verdicts = judged(model, long(new))
    assert verdicts.equals(judged(learn(plant(), "wide.npz"), new))
    assert verdicts["anomaly_status"][30] == "anomaly"


def test_a_silent_tag_is_held_for_a_bounded_time(model):
    new = plant(1, 200)
    shown = judged(model, long(new).filter((pl.col("tag") == "flow") | (pl.row_index() < 20)))["ph"]
    assert len(shown) == 200 and shown[10] == new["ph"][9] and shown[-1] is None


def test_each_group_is_pivoted_by_itself():
    def sites(seed):
        west = plant(seed + 1).with_columns(pl.col("flow") / 2, site=pl.lit("west"))
        return pl.concat([plant(seed).with_columns(site=pl.lit("east")), west]).sort("time", "site")

    pivoted = judged(learn(long(sites(0), "site"), "m.npz", "--pivot", "tag"), long(sites(2), "site"))
    wide = judged(learn(sites(0), "wide.npz"), sites(2))
    assert pivoted.select("site", *RESULT_COLUMNS).equals(wide.select("site", *RESULT_COLUMNS))


def test_a_state_carries_half_a_row(model):
    whole = judged(model, long(plant(1, 20)))
    lines = long(plant(1, 20)).write_csv().splitlines(keepends=True)
    for start in range(0, len(lines), 7):
        append("growing.csv", "".join(lines[start : start + 7]))
        run("detect", model, "growing.csv", "--state", "s", "-o", "out.csv")
    assert pl.read_csv("out.csv").equals(whole)


def test_a_live_row_is_judged_once_its_tags_have_reported(model):
    with live(model) as detect:
        detect.send("time,tag,value\n2025-02-01 00:00:00,flow,900\n2025-02-01 00:00:00,ph,9\n")
        assert detect.line().startswith("time,flow,ph,") and ",anomaly," in detect.line()


def test_a_tag_that_training_did_not_see_is_told_of_once(model):
    def note(rows):
        append("growing.csv", rows)
        return run("detect", model, "growing.csv", "--state", "s").err

    wide = plant(1, 20)
    outcome = run("detect", model, write("more.csv", long(wide.with_columns(salt=1.0)).write_csv()))
    assert outcome.err.count("no tag salt;") == 1
    assert pl.read_csv(outcome.out.encode()).equals(judged(model, long(wide)))
    assert "no tag" not in note(long(wide).write_csv())
    # These complete no wide row.
    assert "no tag salt;" in note("2025-02-01 00:00:00,salt,1\n")
    assert "no tag iron;" in note("2025-02-01 00:05:00,salt,1\n2025-02-01 00:05:00,iron,1\n")
    assert "no tag" not in note("2025-02-01 00:10:00,salt,1\n")


def test_without_a_pivot_each_tag_is_a_group():
    new = long(plant(1, 20))
    new[21, "value"] = 7.5
    assert judged(learn(long(plant()), "m.npz"), new)["anomaly_status"][21] == "anomaly"


@pytest.mark.parametrize("flags", ["--ignore ph", "--columns flow"])
def test_flags_that_name_columns_take_tags(flags):
    assert (
        load(learn(long(plant()), "m.npz", "--pivot", "tag", *flags.split())).model_.schema.columns[-1].name
        == "flow"
    )
