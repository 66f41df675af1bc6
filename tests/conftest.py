import gc
import os
import tempfile

import jax
import matplotlib
import matplotlib.pyplot as plt
import postgres
import pytest

import symbandit as sb
from symbandit.cli.main import main

matplotlib.use("Agg")


def pytest_configure(config):
    """All the processes of one run of the tests share a cache, which starts empty."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="symbandit-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["SYMBANDIT_CACHE"] = folder.name


@pytest.fixture(scope="session")
def three_arm():
    return sb.load("three-arm")


@pytest.fixture
def x64():
    """For tests that call the engine themselves."""
    with jax.enable_x64(True):
        yield


@pytest.fixture
def cli(capsys):
    """Runs a command, checks its exit status, and returns what it printed."""

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return err if status else out

    return run


def needs(tool, is_there):
    if not is_there:
        is_required = os.environ.get("SYMBANDIT_TEST_TOOLS") == "required"
        (pytest.fail if is_required else pytest.skip)(f"{tool} is not installed")


@pytest.fixture(scope="session")
def server():
    needs("PostgreSQL", postgres.programs())
    with postgres.Server() as found:
        yield found


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """Of an empty database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/test.db"
    return request.getfixturevalue("server").database()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(autouse=True, scope="module")
def free_compiled_code():
    """All the tests' code together would pass Linux's limit on a process's memory maps."""
    yield
    jax.clear_caches()
    gc.collect()
