import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings

import rfgrn
from rfgrn.grn.recipe import RECIPES

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

# These are scripts, which the search for doctests must not import.
collect_ignore_glob = ["*/failing_writes.py", "*/keras/make.py"]


def pytest_configure(config):
    """The processes that run the tests side by side get a thread each."""
    if config.getoption("numprocesses"):
        os.environ["OMP_NUM_THREADS"] = "1"


class DataFolder:
    """`folder / name` is a path. It skips the test if that set is missing, but not if one of its files is."""

    def __init__(self, root):
        self.root = root

    def __truediv__(self, name):
        if not (self.root / (part := Path(name).parts[0])).is_dir():
            pytest.skip(f"RFGRN_DATA has no folder {part}")
        return self.root / name


@pytest.fixture(scope="session")
def shared_data(pytestconfig):
    """The public data in the folder that RFGRN_DATA names; tests that need it skip without it."""
    if not (name := os.environ.get("RFGRN_DATA")):
        pytest.skip("RFGRN_DATA is not set")
    if not (root := pytestconfig.invocation_params.dir / name).is_dir():
        pytest.fail(f"RFGRN_DATA is {name}, which is not a folder")
    return DataFolder(root)


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback. A killed one is replaced."""
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def draw():
    """Short frames of four classes that a few dozen steps can learn."""

    def draw(seed, classes=("BPSK", "CPFSK", "QAM16", "WBFM"), frames=60, snr_db=(-6, 14), length=64):
        return rfgrn.generate_dataset(
            classes, frames_per_cell=frames, snr_db=snr_db, length=length, seed=seed
        )

    return draw


@pytest.fixture(scope="session")
def tiny_recipe():
    return replace(RECIPES["default"], epochs=1, min_steps=60, max_components=3, max_rank=6)


@pytest.fixture(scope="session")
def lessons(draw):
    return draw(1, frames=200)


@pytest.fixture(scope="session")
def grn(lessons, tiny_recipe):
    """Shared, so tests must not change it."""
    return rfgrn.GRN(tiny_recipe, device="cpu").fit(lessons)
