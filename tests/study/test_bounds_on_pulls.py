"""Simulated pulls against the exact analysis."""

import pytest

import symbandit as sb
from symbandit.problem.catalogue import built_ins

TRUTHS = {
    "three-arm": 0.5,
    "global": 0.1,
    "pricing": 0.9,
    "jumps": 3.5,
    "periodic": 1.8,
    "ages": 24,
    "informative": -0.5,
    "linear": [0.9, -0.3],
    "logistic": [2.5, 0.02],
    "regional": [0.1, 0.4, 0.7, 1],
    "classic": [0.7, 0.45, 0.43, 0.4],
    "emax": [0.9, 1.45, 0.1],
}


@pytest.mark.parametrize("name", sorted(built_ins().keys() - {"clicks", "revenue", "crm"}))
def test_simulation_agrees_with_analysis(name):
    """On the models that have the σ which the paper's bounds need, and no rules."""
    problem = sb.load(name)
    point = sb.analyze(problem).at(TRUTHS[name])
    pulls = sb.simulate(problem, TRUTHS[name], "ucb-c", 60_000, 8, checkpoints=2)["pulls"][0]
    bound = point.pull_bound(60_000)
    for arm in problem.names:
        half, whole = pulls.sel(arm=arm).values.T
        assert whole.mean() <= bound[arm]
        if arm not in point.competitive:
            assert (half == whole).all()
