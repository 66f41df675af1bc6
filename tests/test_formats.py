"""Files that a release wrote. They must open in every later one, so never write them anew."""

from pathlib import Path

import pytest
import xarray as xr

import symbandit as sb

FILES = Path(__file__).parent / "formats"


def test_an_agent_of_format_1(three_arm):
    agent = sb.Agent.load(FILES / "agent-1.json")
    assert agent.problem.arms == three_arm.arms and agent.policy == sb.Guarded()
    assert agent.tally.means == {"arm1": 2.5, "arm2": 3.5, "arm3": 2.75}
    assert agent.tally.pending == {"arm1": 1, "arm2": 1}
    agent.observe(sb.Tally({"arm1": 10**4, "arm2": 10**4}, {"arm1": 2, "arm2": 3.5}))
    assert agent.probabilities(["arm1", "arm2"]) == pytest.approx(
        {"arm1": 0.1, "arm2": 0.9, "arm3": 0}
    )


def test_results_of_format_1():
    result = xr.load_dataset(FILES / "results-1.nc")
    regret = (result["pulls"][0, :, -1] @ result["gap"]).item() / 2
    assert sb.summary(result)["regret"].item() == regret > 0


def test_a_model_of_format_1():
    problem = sb.load(FILES / "model-1.toml")
    assert problem.names == ("6", "12", "24", "48", "96") and problem.is_bernoulli
