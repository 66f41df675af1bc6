"""Thompson sampling on the working model, under right formulas and wrong ones."""

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from oracles import tally_of

import symbandit as sb

X = np.linspace(-1, 1, 5)


@pytest.mark.usefixtures("optimised")
def test_it_gains_from_right_formulas(three_arm):
    lifted = sb.Means({"arm1": 4.5, "arm2": 3.5, "arm3": 3})
    result = sb.simulate(three_arm, [0.5, lifted], ["ts-robust", "ts", "ts-theta"], 3000, 300)
    (right, wrong), (plain, plain_wrong), (_, stuck) = result["regret"][..., -1].median("run")
    assert right < 0.9 * plain and wrong < 2 * plain_wrong and wrong < 0.3 * stuck
    assert (result["recommended"][0, 1] == "arm1").mean() > 0.95


def test_a_dose_trial_does_not_leap_to_toxic_doses():
    problem = sb.Problem(
        sb.each("p0**exp(b)", p0=[0.06, 0.12, 0.2, 0.3, 0.4, 0.5]),
        {"b": sp.Reals},
        family="bernoulli",
        prior={"b": "Normal(0, 1.16)"},
        utility="-Abs(mean - 0.3)",
    )
    agent = sb.Agent(problem)
    agent.observe(pd.DataFrame({"arm": [0.06, 0.12, 0.2], "count": [3, 21, 21], "sum": [0, 5, 10]}))
    assert sum([*agent.probabilities().values()][3:]) < 0.05
    assert (
        sb.posterior(problem, agent.tally, robust=True)["constant_data"]["p_best"][3:].sum() < 0.05
    )
    agent.choose(30)
    assert agent.reasons == {"policy": 30}


KINDS = {
    "no prior": lambda: sb.Problem(sb.each("a + b*x", x=X), {"a": sp.Reals, "b": sp.Reals}),
    "vague counts": lambda: sb.Problem(
        sb.each("exp(a + b*x)", x=X), {"a": (-20, 20), "b": (-20, 20)}, family="poisson"
    ),
    "a formula of 0": lambda: sb.Problem(
        sb.each("Max(0, a*x)", x=X), {"a": (0, 9)}, family="tweedie"
    ),
    "narrow table": lambda: sb.Problem.from_table(np.array([X, 2 * X]) / 100, sigma=0.5),
    "groups": lambda: sb.Problem(["a", "2*a", "b", "b + 1", "1"], {"a": (0, 2), "b": {0, 1, 2}}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_finds_an_arm_that_no_formula_favours(kind):
    problem, truth = KINDS[kind](), sb.Means([1, 3, 1.4, 1.6, 1.8])
    dispersion = None if problem.noise.sigmas else 1
    result = sb.simulate(problem, truth, "ts-robust", 1500, 8, batch=10, dispersion=dispersion)
    assert (result["recommended"] == problem.names[1]).sum() >= 7
    assert result["regret"][..., -1].median() < 200


def test_a_utility_may_name_a_parameter():
    problem = sb.Problem(["c", "2*c"], {"c": (0, 4)}, sigma=1, utility=["mean", "mean - c^2"])
    agent = sb.Agent(problem)
    agent.observe(tally_of(problem, 500, [2, 4]))
    assert agent.probabilities()[problem.names[0]] > 0.8


def test_an_endless_range_gets_a_prior_and_says_so():
    agent = sb.Agent(sb.Problem(["theta", "-theta"], {"theta": sp.Reals}, sigma=1))
    agent.observe(tally_of(agent.problem, 50, [-3000, 3000]))
    assert agent.choose() == agent.problem.names[1]
    assert "theta has an endless range and no prior, so Cauchy(0" in repr(agent.status())
