"""One agent or file, and several threads, processes or programs."""

import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import xarray as xr

import symbandit as sb


def test_threads_lose_no_reward(three_arm):
    agent = sb.Agent(three_arm, "ts-c")

    def serve(_):
        for _ in range(500):
            agent.observe(agent.choose(), 1.0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(serve, range(4)))
    assert agent.tally.t == 2000 and not agent.tally.pending


def test_a_save_over_a_changed_file_is_refused(three_arm, tmp_path):
    path = tmp_path / "agent.json"
    sb.Agent(three_arm, "ts").save(path)
    first, second = sb.Agent.load(path), sb.Agent.load(path)
    for _ in range(2):
        first.observe("arm1", 1)
        first.save(path)
    second.observe("arm2", 2)
    with pytest.raises(sb.InputError, match=r"has changed since.*Load it again"):
        second.save(path)
    assert sb.Agent.load(path).tally == first.tally and second.tally.t == 1


WORKER = """
import sys, symbandit as sb
done = 0
while done < 40:
    agent = sb.Agent.load(sys.argv[1])
    agent.observe("arm1", 1.0)
    try:
        agent.save(sys.argv[1])
        done += 1
    except sb.InputError:
        pass
"""


def test_processes_that_try_again_lose_no_reward(three_arm, tmp_path):
    sb.Agent(three_arm, "ts").save(path := tmp_path / "agent.json")
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, path]) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert sb.Agent.load(path).tally.t == 80


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_choosing_after_a_fork_names_the_remedy():
    code = """
import os, symbandit as sb
agent = sb.Agent(sb.load("three-arm"), "ts")
agent.choose()
if os.fork():
    os.wait()
else:
    try:
        agent.choose()
    except sb.InputError as error:
        print(error, flush=True)
    os._exit(0)
"""
    assert "spawn" in subprocess.check_output([sys.executable, "-c", code], text=True, timeout=300)


def test_an_agent_is_copied_but_not_pickled(three_arm):
    agent = sb.Agent(three_arm, "ts")
    with pytest.raises(sb.InputError, match=r"Use save\(path\)"):
        pickle.dumps(agent)
    assert copy.deepcopy(agent).choose(20) == agent.choose(20)


@pytest.mark.parametrize("command", ["simulate", "fit"])
def test_saving_over_a_file_that_a_notebook_has_open(command, cli, tmp_path):
    (tmp_path / "log.csv").write_text("arm,reward\narm2,3")
    source = ["--truth", 1, "--policy", "ucb", "--horizon", 9]
    source = source if command == "simulate" else [tmp_path / "log.csv"]
    path, group = tmp_path / "out.nc", None if command == "simulate" else "posterior"
    cli(command, "three-arm", *source, "--save", path)
    before = xr.load_dataset(path, group=group)
    with xr.open_dataset(path, group=group) as held:
        cli(command, "three-arm", *source, "--save", path, "--seed", 1)
        assert held.equals(before)
    assert not xr.load_dataset(path, group=group).equals(before)
