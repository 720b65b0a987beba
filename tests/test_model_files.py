"""Damaged models are refused, and no write leaves a half-written file."""

import json
import resource
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import IMMUNO, normal_table, run, write

from immuno_cli import limits
from immuno_cli.atomic import replacing
from immuno_cli.errors import ImmunoError
from immuno_cli.store.archive import FORMAT_VERSION
from immuno_cli.store.models import load_model
from immuno_cli.stored import TAGS


@pytest.fixture
def model(n_models):
    return n_models["clustered"]


def members(path):
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def refusal(path):
    error = run("detect", path, write("t.csv", "a,b\n10,100\n"), status=2).err
    assert error.count("\n") == 1 and path in error
    return error


def test_cut_or_foreign_file_is_refused(model):
    whole = model.read_bytes()
    np.savez("other.npz", x=np.zeros(3))
    for content in (b"", whole[:100], whole[:-10], b"a,b\n1,2\n", Path("other.npz").read_bytes()):
        assert "not an immuno model file, or is damaged" in refusal(write("bad.npz", content))


def test_flipped_bit_is_refused_or_changes_nothing(model, rng):
    whole, expected, refused = model.read_bytes(), repr(load_model(model)), 0
    for place in rng.choice(len(whole), 150):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        try:
            assert repr(load_model(write("bad.npz", bytes(damaged)))) == expected
        except ImmunoError:
            refused += 1
    assert refused > 100


def test_every_array_is_needed_and_checked(n_model):
    arrays = members(n_model)
    for key, array in arrays.items():
        others = {name: value for name, value in arrays.items() if name != key}
        for wrong in ({}, {key: np.stack([array, array])}, {key: array.astype(object)}):
            np.savez("bad.npz", **others, **wrong)
            with pytest.raises(ImmunoError, match="damaged"):
                load_model("bad.npz")


def test_values_that_are_not_finite_are_refused(n_model):
    arrays = members(n_model)
    key = max((key for key in arrays if key.startswith("detectors.")), key=lambda key: arrays[key].size)
    np.savez("bad.npz", **arrays | {key: arrays[key] * np.nan})
    assert "damaged" in refusal("bad.npz")


def test_newer_format_asks_for_an_upgrade(model):
    arrays = members(model)
    metadata = json.loads(arrays["metadata"].item()) | {"format_version": FORMAT_VERSION + 1}
    np.savez("new.npz", **arrays | {"metadata": np.array(json.dumps(metadata))})
    assert "upgrade immuno" in refusal("new.npz")


def test_small_file_that_unpacks_too_large_is_refused(model, monkeypatch):
    monkeypatch.setattr(limits, "MODEL_BYTES", 2**20)
    monkeypatch.delattr(zipfile.ZipFile, "testzip")
    np.savez_compressed("bomb.npz", **members(model), zeros=np.zeros(2**22, np.uint8))
    assert Path("bomb.npz").stat().st_size < 2**20
    assert "unpacks to more than the limit" in refusal("bomb.npz")


def test_output_may_not_be_an_input(model):
    data, link = write("t.csv", "a,b\n10,100\n"), Path("link.csv")
    link.symlink_to(data)
    shutil.copy(model, "m.npz")
    for command in (("detect", "m.npz", data), ("train", data), ("accept", "m.npz", data)):
        assert "also an input" in run(*command, "-o", link, status=2).err
    assert "also an input" in run("detect", "m.npz", data, "-o", "m.npz", status=2).err
    assert link.read_text() == "a,b\n10,100\n" and Path("m.npz").read_bytes() == model.read_bytes()


@pytest.mark.parametrize("command", ["detect", "accept"])
def test_failed_write_leaves_the_old_file(command, model):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    normal_table().write_csv("t.csv")
    # Without -B the cap would cut Python's own bytecode files short, and break later runs.
    arguments = [sys.executable, "-B", "-m", "immuno_cli", command, model, "t.csv", "-o", write("out", "old")]
    done = subprocess.run(arguments, capture_output=True, text=True, preexec_fn=small_disk)
    assert done.returncode == 2 and "out: File too large" in done.stderr
    assert Path("out").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["out", "t.csv"]


def test_kill_while_writing_leaves_the_old_file(model):
    with subprocess.Popen(
        [IMMUNO, "detect", model, "-o", write("out", "old")], stdin=subprocess.PIPE
    ) as process:
        process.stdin.write(normal_table().write_csv().encode())
        process.stdin.flush()
        deadline = time.monotonic() + 60
        while not any(draft.stat().st_size for draft in Path().iterdir() if draft.name != "out"):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        process.kill()
    assert Path("out").read_text() == "old"


def test_bad_input_part_way_leaves_the_old_file(model):
    paths = write("1.csv", "a,b\n10,100\n"), write("2.csv", "a\n10\n")
    run("detect", model, *paths, "-o", write("out", "old"), status=2)
    assert Path("out").read_text() == "old"


def test_replacing_keeps_links_and_permissions():
    Path(write("real", "old")).chmod(0o600)
    Path("link").symlink_to("real")
    with replacing("link") as stream:
        stream.write(b"new")
    assert Path("link").is_symlink() and Path("real").read_text() == "new"
    assert Path("real").stat().st_mode & 0o777 == 0o600


def rewritten(model, change):
    arrays = members(model)
    metadata = json.loads(arrays["metadata"].item())
    change(metadata)
    np.savez("changed.npz", **arrays | {"metadata": np.array(json.dumps(metadata))})
    return "changed.npz"


@pytest.mark.parametrize("record", [{}, {"window": "soon", "a_later_setting": 1}])
def test_settings_and_facts_are_only_a_record(model, record):
    changed = rewritten(model, lambda metadata: metadata.update(settings=record, facts={}))
    rows = write("t.csv", "a,b\n10,100\n20,100\n")
    assert run("detect", changed, rows).out == run("detect", model, rows).out
    assert "Detectors" in run("inspect", changed).out


def test_a_part_that_this_release_does_not_know_is_not_passed_over(model):
    assert "telepathy, which only a newer" in refusal(
        rewritten(model, lambda parts: parts.update(telepathy=1))
    )


def test_stored_names_are_not_those_of_classes(model):
    assert len(set(TAGS.values())) == len(TAGS)
    metadata = members(model)["metadata"].item()
    assert [kind for kind in TAGS if f'"{kind.__name__}"' in metadata] == []
