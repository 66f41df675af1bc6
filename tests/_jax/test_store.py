import gc
import os
import subprocess
import sys
import weakref

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from exp3 import EXP3

import symbandit as sb
from symbandit._jax import backend, programs, store
from symbandit._jax.forms import USERS_CODE, described
from symbandit._jax.programs import Program
from symbandit.sets import engine


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SYMBANDIT_CACHE", str(tmp_path))
    return tmp_path / "compiled"


def doubled(x):
    return 2 * x


def run_anew():
    return (
        Program(doubled, "soon", False, ())
        .code("shape", (np.arange(3), []))(np.arange(3), [])
        .tolist()
    )


def test_a_second_process_compiles_nothing_and_prints_the_same(home):
    code = """
import jax, numpyro, symbandit as sb
numpyro.set_host_device_count(2)
from symbandit._jax.programs import Program
before, compile, made = dict(jax.config.values), Program._compile, []
Program._compile = lambda *args: made.append(1) or compile(*args)
problem = sb.Problem(sb.each("a*x/(b + x)", x=[1, 2, 4]), {"a": (0, 2), "b": (1, 5)}, 1)
data = sb.Tally({"1": 9, "2": 9, "4": 9}, {"1": 0.4, "2": 0.7, "4": 1})
print(len(made), sb.check(problem, data), len(made), before == jax.config.values)
"""
    first, second = (subprocess.check_output([sys.executable, "-c", code]).split() for _ in "12")
    assert first[-2:] == [b"1", b"True"] and second[-2:] == [b"0", b"True"]
    assert first[:-2] == second[:-2]


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-9], lambda x: x[:99] + x[100:]])
def test_a_damaged_file_is_made_again(home, damage):
    run_anew()
    (path,) = home.iterdir()
    path.write_bytes(broken := damage(path.read_bytes()))
    assert run_anew() == [0, 2, 4] and path.read_bytes() != broken


def test_work_goes_on_without_a_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    (tmp_path / "shared/compiled").mkdir(parents=True)
    (tmp_path / "shared/compiled").chmod(0o777)
    monkeypatch.chdir(tmp_path)
    for setting in ("off", "file", "shared"):
        monkeypatch.setenv("SYMBANDIT_CACHE", setting)
        assert run_anew() == [0, 2, 4]
    assert {path.name for path in tmp_path.rglob("*")} == {"file", "shared", "compiled"}


def test_nothing_is_kept_once_the_source_has_changed_under_the_process(home, monkeypatch):
    monkeypatch.setattr(sb, "_IMPORTED", 0)
    assert run_anew() == [0, 2, 4] and not [*home.iterdir()]


def test_the_oldest_files_go_first(home, monkeypatch):
    home.mkdir(0o700)
    for age in (1, 2, 3):
        (home / f"old{age}").write_bytes(bytes(10**6))
        os.utime(home / f"old{age}", (10**9 - age,) * 2)
    monkeypatch.setattr(store, "MAX_BYTES", 1_900_000)
    run_anew()
    assert [path.name for path in home.glob("old*")] == ["old1"] and len([*home.iterdir()]) == 2


def test_only_equal_things_are_described_alike_and_users_code_never():
    def problem(mean="x", high=1, sigma=1, **options):
        return sb.Problem({"a": mean, "b": "1 - x"}, {"x": (0, high)}, sigma, **options)

    class Mine(sb.UCB):
        pass

    class Flat(dist.Uniform):
        pass

    others = [problem("x + 1e-30"), problem(high=2), problem(sigma=2), problem(utility="-mean")]
    others += [problem(prior={"x": "Beta(2, 2)"}), problem(retired="a"), problem(sigma=None)]
    others += [sb.UCB(), sb.UCB(2), sb.UCBS(), sb.Competitive("ucb")]
    others += [sb.Competitive("ucb", sb.Bands(slack=0.1)), sb.Competitive("ucb", sb.Likelihood())]
    texts = [*map(described, [problem(), *others])]
    assert USERS_CODE not in str(texts) and len(set(texts)) == len(texts)
    assert described(problem()) == texts[0]
    for own in (Mine(), sb.Competitive(EXP3()), problem(prior={"x": Flat(0, 1)})):
        assert USERS_CODE in described((1, own))


def test_an_engine_goes_with_its_last_agent():
    problem = sb.Problem({"a": "x", "b": "1 - x/3"}, {"x": (0, 1)}, 1)
    agent = sb.Agent(problem)
    agent.choose()
    sb.simulate(problem, 0.5, "ucb-c", 3, 2)
    programs._recent.cache_clear()
    assert engine.engine_of(problem) is agent.engine
    found = weakref.ref(agent.engine)
    del agent
    programs._recent.cache_clear()
    gc.collect()
    assert found() is None


def test_jaxs_own_cache_does_no_harm(tmp_path):
    """The second process finds JAX's cache full and ours empty, and the third follows it."""
    code = "import symbandit as sb; print(sb.Agent(sb.load('three-arm'), 'ucb').choose())"
    settings = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=settings | {"SYMBANDIT_CACHE": str(tmp_path / own)}
        )
        for own in "abb"
    }
    assert len(printed) == 1 and [*(tmp_path / "jax").iterdir()]


def test_a_failed_write_leaves_no_draft(home, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "replace", fail)
    assert run_anew() == [0, 2, 4] and not [*home.iterdir()]


def test_work_stays_on_the_cpu_where_jax_would_take_a_gpu(home, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(backend, "_spare_cpu", backend._spare_cpu.__wrapped__)
    assert backend.in_float64(lambda: jax.default_device.value)().platform == "cpu"
    assert jax.default_device.value is None
    assert [backend.in_float64(run_anew)() for _ in "12"] == [[0, 2, 4]] * 2
    assert len([*home.iterdir()]) == 1
