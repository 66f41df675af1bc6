"""Unusual scales, ends and tails, against answers derived by hand."""

import numpy as np
import oracles
import pytest
import sympy as sp

import symbandit as sb
from symbandit.engine.engine import engine_of


def seen(means):
    return sb.Tally(dict.fromkeys(means, 10_000), means)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e5])
def test_linear_answers_do_not_depend_on_units(unit):
    arms = sb.each("a + b*dose + c*dose^2", dose=[unit / 100, unit / 2, unit])
    problem = sb.Problem(arms, {"a": (0, 1), "b": (0, 10 / unit), "c": (-10 / unit**2, 0)}, 1)
    assert (
        sb.confidence_set(problem, seen(problem.by_name([0.51, 0.75, 0.5]))).candidates
        == problem.names[1:2]
    )
    assert sb.analyze(problem).at([0.5, 1 / unit, -1 / unit**2]).competitive == problem.names
    tiny = sb.Problem(["a", "b"], dict.fromkeys("ab", (0, 1e-10)), 1e-11, prior="Normal([0, 0], 1)")
    assert sb.confidence_set(tiny, seen({"arm1": 2e-11, "arm2": 5e-11})).candidates == ("arm2",)


def test_an_open_end_of_a_linear_problem_is_left_out():
    problem = sb.Problem(["a", "a + b"], {"a": "(-inf, inf)", "b": "(0, inf)"}, 1)
    assert sb.analyze(problem).at(a=0, b=1).epsilon["arm1"] == sp.oo


@pytest.mark.parametrize(
    ("formula", "domain"),
    [
        ("(1 - cos(x))/x^2", "(0, 5]"),
        ("1/x - 1/(exp(x) - 1)", "(0, 5]"),
        ("log(1 + exp(100*x))/100", (0, 10)),
    ],
)
def test_floats_that_cancel_or_overflow_do_not_mislead_jax(formula, domain, x64):

    level = float(sp.sympify(formula).subs("x", 9 if "log" in formula else 1))
    problem = sb.Problem({"curve": formula, "flat": level}, {"x": domain}, 0.01)
    for mean, expected in (
        (level + 0.01, [True, False]),
        (level, [True, True]),
        (level - 0.01, [False, True]),
    ):
        edges = oracles.band_edges(seen({"curve": mean}), problem.names, 0.01)
        assert engine_of(problem).possible(*edges).tolist() == expected


def test_a_truth_with_many_digits_is_analysed():
    point = sb.analyze(sb.Problem(["tanh(x)", "1/cosh(x)"], {"x": (-5, 5)}, 1)).at(-4.321)
    assert point.epsilon["arm1"] == 0 and float(
        point.witnesses["arm1"].theta["x"]
    ) == pytest.approx(4.321)


@pytest.mark.parametrize(
    ("arms", "domain", "optimal"),
    [
        (["log(x)", 80], "(0, inf)", sp.Interval(sp.exp(80), sp.oo)),
        ([-100, "log(x)"], "(0, inf)", sp.Interval.Lopen(0, sp.exp(-100))),
        (["asinh(x)", 0], "(-inf, inf)", sp.Interval(0, sp.oo)),
        (["sqrt(x^2 + 1) - x", 0.5], "(0, inf)", sp.Interval.Lopen(0, sp.Rational(3, 4))),
        (["log(1 + exp(x))", "x"], "(-inf, inf)", sp.Reals),
    ],
)
def test_far_tails(arms, domain, optimal):
    assert sb.analyze(sb.Problem(arms, {"x": domain}, 1)).optimal["arm1"] == optimal


@pytest.mark.parametrize(
    ("params", "constant"),
    [
        ({"a": (0, 1), "b": (0, 0.5)}, 0),
        ({"a": {0.5, 0.6}, "b": {0.2, 0.9}}, 0.6 / 0.49),
        ({"a": (0, 1), "b": [(0, 0.3), (0.8, 1)]}, 0.6 / 0.36),
    ],
)
def test_lower_bounds_with_ties_values_and_unions(params, constant):
    bound = sb.analyze(sb.Problem(["a", "b"], params, 1)).at([0.5, 0.2]).lower_bound()
    np.testing.assert_allclose(float(bound), constant, rtol=1e-4)


def test_an_alternative_that_one_reward_rules_out_is_free():
    problem = sb.Problem([0.5, "x"], {"x": {0, 1}}, family="bernoulli")
    assert sb.analyze(problem).at(0).lower_bound().constant == 0
