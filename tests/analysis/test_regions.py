"""Exact results past one point: regions over several parameters, and formulas in θ*."""

import numpy as np
import pytest
import regions
import sympy as sp

import symbandit as sb


@pytest.mark.parametrize("seed", range(8))
def test_regions_agree_with_at_and_with_a_scan(seed):
    pairs, *faults = regions.faults(regions.random_problem(seed), points=4)
    assert pairs and faults == [0, 0, 0]


def test_linear_regions_are_exact_to_their_edges():
    problem = sb.Problem(
        ["x + y", "2*y", "1 - x"], {"x": (-1, 1), "y": (-1, 1)}, 1, constraints="x < 0 or y < 0"
    )
    analysis, hair = sb.analyze(problem), sp.Rational(1, 10**30)
    region = analysis.competitive["arm1"]  # where arm1 is best, the mean of arm3 is at most 1/2
    assert analysis.exact and region.contains((0.5, -1)) and not region.contains((0.5, 0.5))
    assert not region.contains((sp.S.Half - hair, -1))
    assert analysis.bounded.contains((0.25, -1)) and not analysis.bounded.contains((0, -1))


def test_the_three_arm_bound_is_a_formula(three_arm):
    analysis, theta = sb.analyze(three_arm), sp.Symbol("theta")
    assert [analysis.lower_bound.subs(theta, sp.S(x) / 10) for x in (5, 15, 26)] == [0, 16, 40]
    assert analysis.unsolved is sp.EmptySet


@pytest.mark.parametrize("model", ["three-arm", "informative", "jumps", "global", "periodic"])
def test_formulas_agree_with_at(model):
    analysis = sb.analyze(problem := sb.load(model))
    (symbol,), (whole,) = problem.given_symbols, problem.params.values()
    for share in np.linspace(0, 60, 61)[1:-1].astype(int).tolist():
        x = whole.inf + (whole.sup - whole.inf) * sp.Rational(share, 60)
        if analysis.unsolved.contains(x):
            continue
        point = analysis.at(x)
        found = [own.subs(symbol, x) for own in (analysis.lower_bound, *analysis.epsilon.values())]
        wanted = [point.lower_bound().constant, *point.epsilon.values()]
        assert [*map(float, found)] == pytest.approx([*map(float, wanted)], rel=1e-5, abs=1e-12)


def test_formulas_need_one_parameter():
    with pytest.raises(sb.InputError, match="one continuous parameter"):
        _ = sb.analyze(sb.load("linear")).lower_bound


@pytest.mark.parametrize("end", [0.3, sp.Rational(1, 3)])
@pytest.mark.parametrize(("first", "rules"), [("x", "x <= y"), ("(x + y)/2", None)])
def test_independent_groups_meet_at_exact_levels(first, rules, end):
    ranges = {"x": (0, end), "y": (0, end), "z": (0, 1)}
    analysis = sb.analyze(sb.Problem([first, "y", "z"], ranges, 1, constraints=rules))
    assert len(analysis.at([0, 0, end]).competitive) == 3 and analysis.exact
    assert not analysis.bounded.contains((0, 0, end)) and analysis.bounded.contains((0, 0, 0.34))
    ranges = {"x": "(1, 2]", "y": "(1, 2]", "z": (0, 1)}
    problem = sb.Problem([first, "y", "z"], ranges, 1, constraints=rules)
    assert "Never best: arm3" in repr(sb.analyze(problem))


def test_formulas_hold_at_ties_and_ends_and_keep_the_noise_apart():
    theta = sp.Symbol("theta")
    found = sb.analyze(sb.Problem(["1", "theta"], {"theta": (0, 3)}, family="poisson")).lower_bound
    assert [found.subs({theta: x, "dispersion": 1}) for x in (0, 1)] == [1, 0]
    found = sb.analyze(sb.Problem(["1", "sigma"], {"sigma": (0, 2)})).lower_bound
    assert found.subs({"sigma": sp.S.Half, "sigma_noise": 1}) == 4
    hidden = sb.Problem(["1", "0"], {"theta": (0, 2)}, 1, utility=["mean", "theta"])
    assert sb.analyze(hidden).unsolved.contains(sp.S.Half)
