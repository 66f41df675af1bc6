import numpy as np
import pytest

import symbandit as sb


def emax(doses, ed50=(24, 26), **options):
    arms = sb.each("e0 + emax*dose/(ed50 + dose)", dose=doses)
    return sb.Problem(arms, {"e0": (-1, 1), "emax": (0.9, 1.1), "ed50": ed50}, 1, **options)


def shares(problem, policy, count=6000):
    plan = sb.Agent(problem, policy).choose(count)
    return {float(arm): plan.count(arm) / count for arm in set(plan)}


def test_the_d_optimal_design_of_an_emax_curve():
    """A third each at 0, D·ed50/(D + 2·ed50) and D (Dette, Kiss, Bevanda and Bretz, 2010)."""
    found = shares(emax(np.arange(0, 150.1, 6.25)), "design")
    assert [found[dose] for dose in (0, 18.75, 150)] == pytest.approx([1 / 3] * 3, abs=0.02)


def test_the_d_optimal_design_of_a_logistic_curve():
    """Half each where the logit is ±1.543 (Abdelbasit and Plackett, 1983)."""
    arms = sb.each("expit(a + b*x)", x=[-4, -2.5, -1.543, -0.7, 0, 0.7, 1.543, 2.5, 4])
    problem = sb.Problem(arms, {"a": (-0.01, 0.01), "b": (0.99, 1.01)}, family="bernoulli")
    found = shares(problem, sb.Design())
    assert [found[-1.543], found[1.543]] == pytest.approx([0.5, 0.5], abs=0.02)


def test_the_c_optimal_design_for_extrapolating_a_line(tmp_path):
    """To predict at 2 from [0, 1], the ends get 1/3 and 2/3 (Hoel and Levine, 1964)."""
    arms, ranges = sb.each("a + b*x", x=[0, 0.5, 1]), {"a": (0, 1), "b": (0, 1)}
    problem = sb.Problem(arms, ranges, 1, derived={"Far": "a + 2*b"})
    assert shares(problem, "design:Far") == pytest.approx({0: 1 / 3, 1: 2 / 3}, abs=0.02)
    sb.Agent(problem, sb.Design("Far")).save(tmp_path / "a.json")
    assert sb.Agent.load(tmp_path / "a.json").policy == sb.Design("Far")


def test_rivals_share_the_design_by_their_chances():
    ranges, x = {"a": (0, 1), "b": (0, 1)}, [-1, -0.5, 0, 0.5, 1]
    line = sb.Problem(sb.each("a + b*x", x=x), ranges, 1)
    bend = sb.Problem(sb.each("a + b*x + c*x^2", x=x), ranges | {"c": (0, 1)}, 1)
    found = shares(sb.Problem.either({"line": line, "bend": bend}), "design")
    # With w in the middle, log det is log(1 - w) for the line and log(w (1 - w)²) for the bend.
    assert found == pytest.approx({-1: 3 / 8, 0: 1 / 4, 1: 3 / 8}, abs=0.02)


def test_a_batch_is_mixed_and_follows_the_available_arms(tmp_path):
    agent = sb.Agent(emax([0, 18.75, 75, 150]), "design")
    agent.observe(
        sb.Tally(dict.fromkeys([0, 18.75, 75, 150], 70), {0: 0, 18.75: 0.4, 75: 0.7, 150: 0.9})
    )
    assert agent.probabilities() == pytest.approx(
        {"0": 1 / 3, "18.75": 1 / 3, "75": 0, "150": 1 / 3}, abs=0.04
    )
    agent.choose()
    agent.save(tmp_path / "a.json")
    plan = agent.choose(60, among=[0, 18.75, 75])
    assert "150" not in plan and plan == sb.Agent.load(tmp_path / "a.json").choose(
        60, [0, 18.75, 75]
    )


def test_what_has_no_slope_is_refused():
    with pytest.raises(sb.InputError, match='Did you mean "ed90"'):
        sb.Agent(emax([0, 1], derived={"ed90": "9*ed50"}), sb.Design("ED_90"))
    with pytest.raises(sb.InputError, match="finite set"):
        sb.Agent(sb.Problem(["a", "1 - a"], {"a": {0, 1}}, 1), "design")
