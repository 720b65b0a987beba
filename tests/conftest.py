import numpy as np
import polars as pl
import pytest
from helpers import ALGORITHMS, normal_table, run

pl.Config.warn_unstable(True)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def n_models(tmp_path_factory):
    """For each algorithm, a window-1 model of 500 rows of a ~ N(10, 1) and b ~ N(100, 5)."""
    folder = tmp_path_factory.mktemp("n")
    normal_table().write_csv(folder / "n.csv")
    for name in ALGORITHMS:
        run("train", folder / "n.csv", "-o", folder / f"{name}.npz", "--algorithm", name, "--window", 1)
    return {name: folder / f"{name}.npz" for name in ALGORITHMS}


@pytest.fixture(params=ALGORITHMS)
def algorithm(request):
    return request.param


@pytest.fixture
def n_model(n_models, algorithm):
    return n_models[algorithm]
