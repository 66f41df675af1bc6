"""Files that a release wrote. They must open in every later one, so never write them anew."""

import json
from pathlib import Path

import pytest
import xarray as xr
from exp3 import EXP3

import symbandit as sb

FILES = Path(__file__).parents[1] / "formats"


def test_an_agent_of_format_1(three_arm):
    agent = sb.Agent.load(FILES / "agent-1.json")
    assert agent.problem.arms == three_arm.arms and agent.policy == sb.InformationDirected()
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
    assert problem.names == ("6", "12", "24", "48", "96") and problem.family == "bernoulli"


@pytest.mark.parametrize(
    ("name", "policy"),
    [("totals", "ucb-c"), ("partition", "identify"), ("own", None)],
)
def test_format_1_is_migrated_whole(name, policy, tmp_path):
    path, own = FILES / f"agent-1-{name}.json", EXP3() if name == "own" else None
    old, agent = json.loads(path.read_text()), sb.Agent.load(path, policy=own)
    agent.save(tmp_path / "a.json")
    new = json.loads((tmp_path / "a.json").read_text())
    assert new["format"] == 3 and new["random"]["seed"] == old["random"]["seed"]
    assert new["random"]["has_chosen"] == old["random"]["has_chosen"]
    assert (
        new["problem"] == old["problem"]
        and agent.policy.name == sb.Agent(agent.problem, policy).policy.name
    )
    for arm, row in old["arms"].items():
        assert all(
            new["arms"][arm][key] == row[key] for key in ("count", "sum", "pending", "min_share")
        )
        assert agent.tally.squares.get(arm) == row["squares"] or not row["count"]
    assert agent.choose(20) == sb.Agent.load(tmp_path / "a.json").choose(20)


def test_the_state_of_a_policy_of_ones_own_is_migrated(tmp_path):
    old = json.loads((FILES / "agent-1-own.json").read_text())
    old |= {"policy": old["policy"]["policy"], "state": old["state"]["fields"]["inner"]}
    (path := tmp_path / "a.json").write_text(json.dumps(old))  # the same without its guard
    sb.Agent.load(path, policy=EXP3()).save(path)
    new = json.loads(path.read_text())
    assert new["random"] == old["random"] and "losses" in str(new["state"])
    assert new["state"]["fields"]["inner"] == old["state"]["fields"]["inner"]


def test_format_2_holds_no_cache_and_opens(tmp_path):
    agent = sb.Agent.load(FILES / "agent-2.json")
    assert (agent.tally.counts["0.1"], agent.tally.dof, agent.tally.pending) == (
        900,
        {"0.1": 1},
        {"0.2": 1},
    )
    agent.choose(3)
    agent.save(tmp_path / "a.json")
    assert len(json.dumps(json.loads((tmp_path / "a.json").read_text())["state"])) < 1500


def test_a_default_agent_on_rival_formulas_opens():
    agent = sb.Agent.load(FILES / "agent-2-rivals.json")
    assert agent.policy == sb.RobustThompson() and [*agent.problem.rivals] == ["line", "bump"]
    assert agent.tally.counts["2"] == 900 and agent.probabilities()["2"] > 0.99
