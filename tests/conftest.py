import gc
import os
import tempfile
from pathlib import Path

import jax
import matplotlib
import matplotlib.pyplot as plt
import postgres
import pytest

import symbandit as sb
from symbandit._jax import programs
from symbandit.cli.main import main

matplotlib.use("Agg")

SHIPPED = programs._options
MOST_MAPS = 30_000


def compile_quickly(is_quick):
    """Most tests spend far longer compiling than running, and unoptimised code compiles in half
    the time. JAX's setting is part of a stored program's key, so the two kinds never mix on disk.
    """

    def quick(_):
        return (soon := SHIPPED("soon")) and soon | {"xla_backend_optimization_level": 0}

    jax.config.update("jax_disable_most_optimizations", is_quick)
    programs._options = quick if is_quick else SHIPPED


def pytest_configure(config):
    """All the processes of one run of the tests share a cache, which starts empty."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="symbandit-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["SYMBANDIT_CACHE"] = folder.name
    compile_quickly(True)


def pytest_collection_finish():
    """Tracing makes so many objects that Python would keep searching every library for cycles."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@pytest.fixture
def optimised():
    """Code compiled as users get it, for tests that run long or compare with other processes."""
    programs.forget()
    compile_quickly(False)
    yield
    compile_quickly(True)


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


@pytest.fixture
def pooled_url(server):
    """Of an empty database behind PgBouncer in transaction mode."""
    needs("PgBouncer", postgres.pgbouncer())
    with server.pooled(server.database()) as found:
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


def maps_run_short():
    """Linux allows a process 65,530 memory maps, and a compiled program takes over a hundred."""
    maps = Path("/proc/self/maps")
    return maps.exists() and maps.read_bytes().count(b"\n") > MOST_MAPS


@pytest.fixture(autouse=True, scope="module")
def free_compiled_code():
    """A collection takes a second, and JAX's caches save much tracing, so each waits for a need."""
    yield
    if maps_run_short():
        gc.collect()
    if maps_run_short():
        programs.forget()
        jax.clear_caches()
        gc.collect()
