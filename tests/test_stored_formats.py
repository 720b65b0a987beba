"""Files of every released format version open, and give what they gave when they were written.

Each model has its results on rows.csv beside it. The state beside them was saved after the first 37 of those
rows, during an incident. The one in followed/ has read a rotated log and the start of log.csv; `later` holds
what its next run wrote. That is format 1; write_fixtures.py describes the later ones.
"""

import hashlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import run, write
from operations import events
from polars.testing import assert_frame_equal
from write_fixtures import FIXTURES, STORED_FOLDER, move_state, run_with_state

from immuno_cli import limits, load
from immuno_cli.store.archive import FORMAT_VERSION
from immuno_cli.stored import TAGS

MODELS = [model for model in sorted(FIXTURES.rglob("*.npz")) if model.with_suffix(".csv").exists()]
UPGRADED = [model for model in MODELS if f"format-{FORMAT_VERSION}" not in model.parts]


def assert_results(output, expected, **form):
    assert_frame_equal(
        pl.read_csv(output.encode(), **form).select(expected.columns),
        expected,
        rel_tol=1e-4,
        abs_tol=1e-5,
    )


@pytest.mark.parametrize("model", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_gives_its_stored_results_whatever_the_limits(model, monkeypatch):
    monkeypatch.setattr(limits, "CATEGORIES", 77_777)
    assert_results(
        run("detect", model, model.with_name("rows.csv")).out, pl.read_csv(model.with_suffix(".csv"))
    )


@pytest.mark.parametrize("state", sorted(FIXTURES.glob("*/*.state")), ids=lambda path: path.parent.name)
def test_a_stored_state_goes_on_with_its_window_and_incident(state):
    header, *rows = state.with_name("rows.csv").read_text().splitlines(keepends=True)
    shutil.copy(state, "state")
    rest = write("rest.csv", "".join([header, *rows[37:]]))
    outcome = run("detect", state.with_suffix(".npz"), rest, "--state", "state", "--incidents", "incidents")
    assert_results(outcome.out, pl.read_csv(state.with_suffix(".csv")).tail(-37))
    first = json.loads(Path("incidents").read_text().splitlines()[0])
    assert first["event"] == "close" and first["start_row"] <= 37


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("*/followed")), ids=lambda path: path.parent.name)
def test_a_stored_state_goes_on_from_its_bookmarks_with_its_decimal_mark(folder):
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    move_state("log.state", STORED_FOLDER, Path.cwd().resolve())
    outcome = run(
        "detect", "model.npz", "log.csv.1", "log.csv", "--state", "log.state", "--incidents", "incidents"
    )
    assert_results(outcome.out, pl.read_csv("later.csv"), separator="\t", decimal_comma=True)
    (stored,), closed = events("later.jsonl"), events("incidents")[-1]
    assert {key: closed[key] for key in stored} == stored | {"peak": pytest.approx(stored["peak"], rel=1e-4)}


@pytest.mark.parametrize("state", sorted(FIXTURES.glob("*/*/model.state")), ids=lambda path: path.parent.name)
def test_a_stored_state_gives_the_results_and_events_of_its_next_run(state):
    shutil.copytree(state.parent, ".", dirs_exist_ok=True)
    move_state("model.state", STORED_FOLDER, Path.cwd().resolve())
    output, found = run_with_state(state.parent.name)
    assert_results(output, pl.read_csv("later.csv"))
    assert found and found == events("later.jsonl")


def test_every_part_that_a_file_can_hold_is_in_a_fixture():
    found = set()
    for file in (FIXTURES / f"format-{FORMAT_VERSION}").glob("*/*"):
        if file.suffix in (".npz", ".state"):
            with np.load(file) as stored:
                found |= set(re.findall(r'"type":"([\w-]+)"', str(stored["metadata"].item())))
    # Only a scan has these, and it saves no model.
    assert found == set(TAGS.values()) - {"small-repertoires"}


@pytest.mark.parametrize("model", UPGRADED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_is_whole_when_it_is_saved_again(model):
    load(model).save("again.npz")
    for command in (["inspect", "--format", "json"], ["detect", model.with_name("rows.csv")]):
        assert run(command[0], "again.npz", *command[1:]).out == run(command[0], model, *command[1:]).out


def test_a_format_1_bookmark_in_json_lines_goes_on_at_the_same_row(n_models):
    """It counts the bytes of the CSV that the objects were turned into."""
    objects, text = (
        '{"a":10,"b":100,"m":"x\\ny"}\n{"a":10.5,"b":101}\n',
        b'a,b,m\n10.0,100,"x\ny"\n10.5,101,\n',
    )
    log = Path(write("log", objects + '{"a":11,"b":102}\n{"a":12,"b":"?","new":1}\n')).resolve()
    with np.load(FIXTURES / "format-1/followed/log.state") as stored:
        old = json.loads(stored["metadata"].item())
    place = {"offset": len(text), "line": 5, "fingerprint": hashlib.sha256(text + text).hexdigest()}
    mark = old["bookmarks"][0] | place | {"path": str(log), "inode": log.stat().st_ino}
    state = old | {"model": load(n_models["clustered"]).model_.id, "history": None, "output_layout": None}
    with Path("s").open("wb") as stream:
        np.savez(stream, metadata=json.dumps(state | {"bookmarks": [mark]}))
    assert run("detect", n_models["clustered"], "log", "--state", "s").column("a") == ["11", "12"]
