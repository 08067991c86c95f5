import os
import subprocess
from pathlib import Path

import pytest

import forks
from geocog.planners import selection
from geocog.runtime.backends.registry import gpu_name
from geocog.runtime.bundle import save_bundle
from support import random_geocot, random_wcog

# These go first, so that no worker is left alone with one of them at the end.
SLOW = "backends training_stages training packaging shipped backbones faults endurance navsim"


def pytest_collection_modifyitems(items):
    ranks = {f"test_{name}.py": rank for rank, name in enumerate(SLOW.split())}
    items.sort(key=lambda item: ranks.get(item.path.name, len(ranks)))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu_name():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Compiled stages are shared by the tests, and never with the user."""
    own = tmp_path_factory.getbasetemp()
    (folder := (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache").mkdir(
        exist_ok=True
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GEOCOG_CACHE", str(folder))
        yield folder


@pytest.fixture(scope="session", autouse=True)
def forked_checks(tmp_path_factory):
    """Only for this process: the nodes of other tests start the checker as they do for users."""

    def check(*arguments):
        log = tmp_path_factory.mktemp("check") / "log"
        code = forks.status(forks.start(selection._CHECKER, *arguments, log=log))
        return subprocess.CompletedProcess(arguments, code, "", log.read_text())

    with pytest.MonkeyPatch.context() as patch:
        if not gpu_name():
            patch.setattr(selection, "_check_apart", check)
        yield


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("GEOCOG_TEST_DATA")):
        pytest.skip("needs real recordings: set GEOCOG_TEST_DATA")
    return Path(folder)


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return save_bundle(random_geocot(), tmp_path_factory.mktemp("geocot") / "bundle")


@pytest.fixture(scope="session")
def wcog(tmp_path_factory):
    return save_bundle(random_wcog(), tmp_path_factory.mktemp("wcog") / "bundle")


@pytest.fixture(scope="session")
def bag(tmp_path_factory):
    """Eight drawn frames, half a second apart."""
    from bags import write_bag
    from support import street

    return write_bag(tmp_path_factory.mktemp("bag") / "street", street(8, period_s=0.5))


@pytest.fixture
def geocog(capfd):
    """Runs the command line in this process: status, output and errors."""
    from geocog.cli import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capfd.readouterr()

    return run
