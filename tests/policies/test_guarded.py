"""The guard, which drops formulas that fail the check."""

import symbandit as sb


def test_the_guard_finds_an_arm_that_lies_above_its_formula(three_arm):
    wrong = sb.Means({"arm1": 4.5, "arm2": 3.5, "arm3": 3})
    result = sb.simulate(three_arm, [wrong, 0.5], ["guarded", "ts-theta-c"], 3000, 60)
    found = (result["recommended"][:, 0] == "arm1").mean("run")
    assert found[0] > 0.85 and found[1] < found[0] - 0.2
    guarded, bare = result["regret"][:, 1, :, -1].median("run")
    assert guarded < bare + 40


def test_the_agent_says_when_it_drops_the_formulas(three_arm):
    agent = sb.Agent(three_arm, "guarded")
    agent.observe(
        sb.Tally({"arm1": 300, "arm2": 3000, "arm3": 300}, {"arm1": 4.5, "arm2": 3.5, "arm3": 3})
    )
    assert "without the formulas" in repr(agent.status()) and agent.choose() == "arm1"
