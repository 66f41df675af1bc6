import gc

import jax
import matplotlib
import matplotlib.pyplot as plt
import pytest

import symbandit as sb
from symbandit.cli.main import main

matplotlib.use("Agg")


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
